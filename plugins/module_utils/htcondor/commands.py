"""Running programs."""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path


def run(*command: str, stdin: str = "") -> str:
    """Return its output, untranslated. Raises OSError if it fails."""
    answer = subprocess.run(
        command,
        input=stdin,
        env={**os.environ, "LC_ALL": "C"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if answer.returncode:
        raise OSError(f"{' '.join(command)}: {answer.stderr.strip() or answer.stdout.strip()}")
    return answer.stdout


def ask(*command: str, stdin: str = "") -> str:
    """As `run`, but a program that is absent or fails answers nothing."""
    try:
        return run(*command, stdin=stdin)
    except OSError:
        return ""


def say(text: str) -> None:
    """Tell of progress. Ansible drops these lines, but another caller may show them."""
    with contextlib.suppress(OSError):  # nobody may be listening any more
        os.write(2, f"progress: {text}\n".encode())


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()
