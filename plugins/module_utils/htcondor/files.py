"""Writing files whole, and the records in which the roles note what they have added."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from .errors import ModuleError

STATE = Path("/var/lib/kiso-htcondor")
FORMAT = 1


def holds(path: Path, content: bytes, mode: int = 0o644) -> bool:
    if not path.is_file():
        return False
    status = path.stat()
    is_ours = (status.st_uid, status.st_mode & 0o777) == (os.geteuid(), mode)
    return is_ours and path.read_bytes() == content


def write_draft(path: Path, content: bytes, mode: int, *, sync: bool = False) -> Path:
    """HTCondor, apt, dnf and systemd all pass over the draft's name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
        os.fchmod(stream.fileno(), mode)
        stream.write(content)
        if sync:
            stream.flush()
            os.fsync(stream.fileno())
    return draft


def write(path: Path, content: bytes, mode: int = 0o644, *, sync: bool = False) -> None:
    write_draft(path, content, mode, sync=sync).replace(path)


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def record_text(record: dict[str, Any]) -> str:
    """Shell scripts pick lines out of records, so the layout matters."""
    document = {**record, "format": FORMAT}
    return json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def read_record(path: Path, *required: str) -> dict[str, Any]:
    """Only a record that does not exist is empty."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise ModuleError(
                "record_too_new",
                f"{path} has format {record['format']}, and this release reads up to {FORMAT}",
                "Upgrade kiso-htcondor.",
            )
        return {**record, **{key: record[key] for key in required}}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError) as error:
        raise damaged_record(path, error) from error


def damaged_record(path: Path, error: Exception) -> ModuleError:
    fix = "Restore the file, or delete it: what it lists is then never removed."
    return ModuleError("record_damaged", f"{path} is damaged", fix, repr(error))
