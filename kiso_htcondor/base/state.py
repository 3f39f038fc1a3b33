"""The little that is kept on the user's machine: logs, and which machines we made or were given.

It lies outside the experiment's folder, because Kiso copies that folder to every node.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import dacite

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.files import atomic_write

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FORMAT = 1

Record = TypeVar("Record")


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "kiso-htcondor")


def state_folder(experiment_file: Path, *, local: bool = False) -> Path:
    """Return the experiment's folder, which may not exist yet. A rehearsal has its own."""
    digest = hashlib.sha256(os.fsencode(_as_on_disk(experiment_file.resolve()))).hexdigest()[:12]
    return state_home() / ("local" if local else "real") / digest


def _as_on_disk(path: Path) -> Path:
    """macOS opens a file by its name in any case, and `resolve` keeps what was typed."""
    if path == path.parent:
        return path
    folder = _as_on_disk(path.parent)
    with contextlib.suppress(OSError):
        if path.exists() and path.name not in (names := [item.name for item in folder.iterdir()]):
            same = (name for name in names if name.casefold() == path.name.casefold())
            return folder / next(same, path.name)
    return folder / path.name


def parse_state(text: str, where: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(text)
        stored_format = int(document["format"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise _damaged(where, repr(error)) from error
    if stored_format > FORMAT:
        raise StepError(
            f"{where} has format {stored_format}, and this release reads up to {FORMAT}",
            "Upgrade kiso-htcondor.",
            code="stored_state_unreadable",
        )
    return document


def parse_record(shape: type[Record], text: str, where: str) -> Record:
    """Return the dataclass `shape`, whose fields are JSON's types or dataclasses of those.

    A field may be absent only if it has a default or may be None. Unknown keys are skipped.
    """
    document = parse_state(text, where)
    try:
        return dacite.from_dict(shape, document)
    except (dacite.DaciteError, TypeError, ValueError) as error:
        raise _damaged(where, str(error)[:200]) from error


def format_record(record: DataclassInstance) -> str:
    return json.dumps({**asdict(record), "format": FORMAT}, indent=1, sort_keys=True) + "\n"


def read_record(shape: type[Record], path: Path) -> Record | None:
    try:
        return parse_record(shape, path.read_text(encoding="utf-8", errors="replace"), str(path))
    except FileNotFoundError:
        return None


def write_record(path: Path, record: DataclassInstance) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with atomic_write(path) as file:
        file.write(format_record(record))


def _damaged(where: str, evidence: str) -> StepError:
    fix = "Restore the file, or move it away and run `kiso-htcondor up`."
    return StepError(f"{where} is damaged", fix, evidence, code="stored_state_unreadable")
