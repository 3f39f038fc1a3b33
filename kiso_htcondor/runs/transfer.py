"""What the transfers in both directions share."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

from kiso_htcondor.base.progress import Progress

BLOCK_BYTES = 1 << 20
WORTH_CONTINUING = 1 << 18  # the rest of a file costs commands of its own
_TAR_BYTES_PER_FILE = 1024
_SAY_SECONDS = 10


def in_words(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.{0 if size >= 10 or unit == 'bytes' else 1}f} {unit}"


def loads(sizes: Mapping[str, int], most: int) -> Iterator[list[str]]:
    """Split files into archives of about `most` bytes at most."""
    names: list[str] = []
    total = 0
    for name, size in sizes.items():
        if names and total + size > most:
            yield names
            names, total = [], 0
        names.append(name)
        total += size + _TAR_BYTES_PER_FILE
    if names:
        yield names


class Meter:
    """Says now and then how far a long transfer has come."""

    def __init__(self, progress: Progress, verb: str, total: int) -> None:
        self._progress, self._verb, self._total = progress, verb, total
        self._done, self._said = 0, time.monotonic()

    def add(self, size: int) -> None:
        self._done += size
        if time.monotonic() - self._said > _SAY_SECONDS:
            self._said = time.monotonic()
            self._progress.note(f"{self._verb} {in_words(self._done)} of {in_words(self._total)}")
