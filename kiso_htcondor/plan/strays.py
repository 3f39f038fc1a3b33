"""Files on a node that are not ours, and that would shadow or weaken what is."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from kiso_htcondor import node_files
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.overrides import holds_the_pool_together
from kiso_htcondor.plan.statements import parse

_BY_KISO = re.compile(r"01-kiso|kiso-.*-config-file")
_KISO_SECRETS = (f"{node_files.KEY_FOLDER}/POOL", f"{node_files.TOKEN_FOLDER}/POOL.token")
_NOT_READ = re.compile(r"[.#].*|.*(~|\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def harmful_config(observation: Observation, config: Mapping[str, str]) -> list[str]:
    """Ours is read last, so another file does harm only by a vital setting that we do not make."""
    ours = {statement.name for text in config.values() for statement in parse(text)}

    def harms(path: str, text: str) -> bool:
        name = PurePosixPath(path).name
        return not _NOT_READ.fullmatch(name) and (
            bool(_BY_KISO.fullmatch(name))
            or any(holds_the_pool_together(s) and s.name not in ours for s in parse(text))
        )

    return sorted(path for path, text in observation.other_config.items() if harms(path, text))


def hand_edits(observation: Observation, config: Mapping[str, str]) -> list[str]:
    """Return the files in our folder that someone else wrote, and that `up` would lose."""
    written = observation.node_record.get("config", {})
    return sorted(
        f"{node_files.CONFIG_FOLDER}/{name}"
        for name, text in observation.config.items()
        if text != config.get(name) and digest(text) != written.get(name) and name != "zz-draining"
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
