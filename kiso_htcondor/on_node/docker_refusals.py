"""On a submit node: the words, in jobs' output, with which Docker's socket refused them."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import stat
from pathlib import Path

# Docker 29 says "docker API", and earlier ones "Docker daemon socket".
REFUSAL = re.compile(
    r"permission denied while trying to connect to the docker [a-z ]+ at unix://[\w./-]+", re.I
)
TAIL_BYTES = 100_000


def main(jobs: list[tuple[str, list[str]]]) -> list[str | None]:
    """Each job is its owner and its files."""
    return [_refusal(owner, files) for owner, files in jobs]


def _refusal(owner: str, files: list[str]) -> str | None:
    """Read as the owner: they chose the paths, and NFS may not trust root."""
    with contextlib.suppress(KeyError, OSError):
        try:
            os.seteuid(pwd.getpwnam(owner).pw_uid)
            # Pegasus renames a first attempt's files to end in .000.
            for path in (Path(file + ending) for file in files for ending in ("", ".000")):
                found = REFUSAL.search(_tail(path))
                if found:
                    return found[0]
        finally:
            os.seteuid(os.getuid())
    return None


def _tail(path: Path) -> str:
    with contextlib.suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode):  # a pipe would never end
            with path.open("rb") as file:
                file.seek(max(0, status.st_size - TAIL_BYTES))
                return file.read(TAIL_BYTES).decode(errors="replace")
    return ""
