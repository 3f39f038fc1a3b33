"""The little that is kept on the user's machine: logs, and which machines we made or were given.

It lies outside the experiment's folder, because Kiso copies that folder to every node.
"""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from kiso_htcondor.errors import StepError

FORMAT = 1


def state_folder(experiment_file: Path, *, local: bool = False) -> Path:
    """Return the experiment's folder, which may not exist yet. A rehearsal has its own."""
    root = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    digest = hashlib.sha256(os.fsencode(experiment_file.resolve())).hexdigest()[:12]
    return root / "kiso-htcondor" / ("local" if local else "real") / digest


def parse_state(text: str, where: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(text)
        stored_format = int(document["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise StepError(
            f"{where} is damaged", "Restore the file, or move it away and run `up`.", repr(error)
        ) from error
    if stored_format > FORMAT:
        raise StepError(
            f"{where} has format {stored_format}, and this release reads up to {FORMAT}",
            "Upgrade kiso-htcondor.",
        )
    return document


def format_state(document: dict[str, Any]) -> str:
    return json.dumps({**document, "format": FORMAT}, indent=1, sort_keys=True) + "\n"


def read_state(path: Path) -> dict[str, Any] | None:
    try:
        return parse_state(path.read_text(encoding="utf-8", errors="replace"), str(path))
    except FileNotFoundError:
        return None


def write_state(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(format_state(document), encoding="utf-8")
    draft.replace(path)
