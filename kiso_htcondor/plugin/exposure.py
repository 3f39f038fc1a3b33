"""Secrets in the experiment's folder, all of which `kiso run` copies to every machine."""

from __future__ import annotations

import os
from pathlib import Path

from kiso_htcondor.base.errors import Place, Problem
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.model.login import SshLogin


def exposed_secrets(experiment: Experiment, folder: Path) -> list[Problem]:
    secrets: dict[tuple[Path, str], Place] = {}
    for node in experiment.nodes:
        if node.testbed == "ssh" and isinstance(node.login, SshLogin) and node.login.key:
            secrets.setdefault((Path(node.login.key), "key"), node.place)
    for entry in experiment.entries:
        for other in entry.external_pools:
            secrets.setdefault((other.token_file, "token_file"), other.place)
    return [
        Problem(
            place,
            f"the {key} {path.name} is in the experiment's folder, which `kiso run` copies to "
            "every machine",
            f"move it out of {folder}, such as to ~/.ssh, and correct `{key}`; "
            "until then `kiso run` is refused",
        )
        for (path, key), place in secrets.items()
        if _is_copied(path, folder)
    ]


def _is_copied(path: Path, folder: Path) -> bool:
    """Kiso copies a link as a link, so what counts is where the file itself is."""
    if not os.path.exists(path):  # noqa: PTH110 (Path's raises where a folder is closed)
        return False
    # macOS opens a folder by its name in any case, so names cannot be compared.
    return any(parent.samefile(folder) for parent in path.resolve().parents)
