"""Files on a node that are not ours, and that would shadow or weaken what is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath

from kiso_htcondor.condor.closed_queue import CLOSED_FILE
from kiso_htcondor.load.statements import parse
from kiso_htcondor.model import node_files
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.digests import text_digest
from kiso_htcondor.plan.overrides import holds_the_pool_together

_MARKERS = ("zz-draining", CLOSED_FILE)
_BY_KISO = re.compile(r"01-kiso|kiso-.*-config-file")
_KISO_SECRETS = (f"{node_files.KEY_FOLDER}/POOL", f"{node_files.TOKEN_FOLDER}/POOL.token")
_NOT_READ = re.compile(r"[.#].*|.*(~|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))")


def harmful_config(observation: Observation, config: Mapping[str, str]) -> list[str]:
    """Ours is read last, so another file does harm only by a vital setting that we do not make."""

    def harms(path: str, text: str) -> bool:
        name = PurePosixPath(path).name
        return not _NOT_READ.fullmatch(name) and (
            bool(_BY_KISO.fullmatch(name))
            or bool(_vital_names(text).difference(*map(_vital_names, config.values())))
        )

    return sorted(path for path, text in observation.other_config.items() if harms(path, text))


@lru_cache(maxsize=64)
def _vital_names(text: str) -> frozenset[str]:
    return frozenset(s.name for s in parse(text) if holds_the_pool_together(s))


def hand_edits(observation: Observation, config: Mapping[str, str]) -> list[str]:
    """Return the files in our folder that someone else wrote, and that `up` would lose."""
    written = observation.node_record.config if observation.node_record else {}
    return sorted(
        f"{node_files.CONFIG_FOLDER}/{name}"
        for name, text in observation.config.items()
        if text != config.get(name)
        and text_digest(text) != written.get(name)
        and name not in _MARKERS
    )


def shared_secrets(observation: Observation) -> list[str]:
    """Kiso's installer copies one key to every node, and keeps the original on the laptop."""
    if _KISO_SECRETS[1] in observation.other_secrets:
        return [path for path in _KISO_SECRETS if path in observation.other_secrets]
    return []


def other_keys(observation: Observation) -> list[str]:
    """Daemons honour any key in their folder, so whoever has a copy could mint any identity."""
    return [
        path
        for path in observation.other_secrets
        if str(PurePosixPath(path).parent) == node_files.KEY_FOLDER
        and not _NOT_READ.fullmatch(PurePosixPath(path).name)
        and path not in shared_secrets(observation)
    ]
