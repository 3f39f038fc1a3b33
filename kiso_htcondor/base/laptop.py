"""Running a program on the user's own machine."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import StepError

# Not $TMPDIR: a socket's path holds 104 bytes on macOS, where that folder takes half.
SOCKETS_FOLDER = "/tmp"

# A start takes several descriptors for a moment, and macOS allows 256 in all.
_starting = threading.Lock()


def start(*command: str | Path, shielded: bool = True, **options: Any) -> subprocess.Popen[Any]:
    """A shielded program is away from the terminal: it cannot prompt, and Ctrl-C misses it."""
    try:
        with _starting:
            return subprocess.Popen(command, start_new_session=shielded, **options)
    except FileNotFoundError as error:
        if error.filename != command[0]:
            raise
        raise StepError(
            f"`{command[0]}` is not installed on this machine",
            "Install it, or put it on PATH.",
            code="local_tool_missing",
        ) from error


def run(
    *command: str | Path,
    timeout: float | None,
    name: str = "",
    stdin: str | int = "",  # text, or a file's descriptor
    env: Mapping[str, str] | None = None,
    fix: str = "Run that command yourself to see what is wrong.",
    check: bool = True,
    shielded: bool = False,
) -> subprocess.CompletedProcess[str]:
    """Raise StepError when the program is missing, overdue or, with `check`, fails."""
    name = name or shlex.join(map(str, command[:4]))
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    pipes |= {} if isinstance(stdin, str) else {"stdin": stdin}
    # Not subprocess.run, which would kill even a shielded program on Ctrl-C.
    with start(*command, shielded=shielded, env=env, errors="replace", **pipes) as process:
        try:
            output, complaint = process.communicate(
                stdin if isinstance(stdin, str) else None, timeout
            )
        except subprocess.TimeoutExpired:
            process.kill()
            raise StepError(
                f"`{name}` did not finish within {timeout:g} s on this machine",
                fix,
                code="local_tool_failed",
            ) from None
    if check and process.returncode:
        last_lines = (complaint or output).strip().splitlines()[-15:]
        raise StepError(
            f"`{name}` failed on this machine", fix, "\n".join(last_lines), code="local_tool_failed"
        )
    return subprocess.CompletedProcess(command, process.returncode, output, complaint)


def end(process: subprocess.Popen[Any]) -> None:
    """Kill a shielded program, with all that it started."""
    # macOS refuses a signal to a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
