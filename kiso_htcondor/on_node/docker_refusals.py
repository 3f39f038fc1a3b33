"""On a submit node: the words, in jobs' output, with which Docker's socket refused them."""

from __future__ import annotations

import contextlib
import pwd
import re

from kiso_htcondor.on_node.files import acting_as, tail_of

# Docker 29 says "docker API", and earlier ones "Docker daemon socket".
REFUSAL = re.compile(
    r"permission denied while trying to connect to the docker [a-z ]+ at unix://[\w./-]+", re.I
)
TAIL_BYTES = 100_000


def main(jobs: list[tuple[str, list[str]]]) -> list[str | None]:
    """Each job is its owner and its files."""
    return [_refusal(owner, files) for owner, files in jobs]


def _refusal(owner: str, files: list[str]) -> str | None:
    with contextlib.suppress(KeyError, OSError), acting_as(pwd.getpwnam(owner).pw_uid):
        # Pegasus renames a first attempt's files to end in .000.
        for path in (file + ending for file in files for ending in ("", ".000")):
            found = REFUSAL.search(tail_of(path, TAIL_BYTES).decode(errors="replace"))
            if found:
                return found[0]
    return None
