"""The environments that a node has installed, and how to ask its installer for one more."""

from __future__ import annotations

import contextlib
import json
import shutil
import socket
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import UnpreparedError

ENVIRONMENTS = "/var/lib/kiso-htcondor/environments"
INSTALLER_SOCKET = ".installer"


def main(ids: list[str]) -> dict[str, Any]:
    """Which of them it lacks, and the room that it has."""
    nearest = next(filter(Path.is_dir, (Path(ENVIRONMENTS), *Path(ENVIRONMENTS).parents)))
    lacking = [each for each in ids if not Path(ENVIRONMENTS, each).is_dir()]
    return {"lacking": lacking, "free": shutil.disk_usage(nearest).free}


def ask_installer(manifest: str, read: Callable[[dict[str, Any]], Iterable[bytes]]) -> None:
    """Raises UnpreparedError where none runs, and OSError with its reason if it fails."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(f"{ENVIRONMENTS}/{INSTALLER_SOCKET}")
        except OSError as error:
            raise UnpreparedError(str(error)) from error
        connection.sendall(json.dumps(manifest).encode() + b"\n")
        for answer in map(json.loads, connection.makefile("rb")):
            if "failure" in answer:
                raise OSError(answer["errno"], answer["failure"])
            if "send" not in answer:
                return
            with contextlib.suppress(BrokenPipeError):  # its next answer says why
                for block in read(answer["send"]):
                    connection.sendall(block)
    raise OSError("the installer was stopped")


def remove_environments(ids: list[str]) -> list[str]:
    """As root. Return those that went. One that a process uses stays."""
    in_use, removed = _ids_in_use(ids), []
    for each in ids:
        folder, going = Path(ENVIRONMENTS, each), Path(ENVIRONMENTS, f".going-{each}")
        if folder.is_dir() and each not in in_use:
            shutil.rmtree(going, ignore_errors=True)
            folder.rename(going)
            shutil.rmtree(going, ignore_errors=True)
            with contextlib.suppress(FileNotFoundError):
                Path(ENVIRONMENTS, f".lock-{each}").unlink()
            removed.append(each)
    return removed


def _ids_in_use(ids: list[str]) -> set[str]:
    used: set[str] = set()
    for process in Path("/proc").glob("[0-9]*") if ids else ():
        with contextlib.suppress(OSError):
            variables = (process / "environ").read_bytes()
            used.update(each for each in ids if each.encode() in variables)
    return used
