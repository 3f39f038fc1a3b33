"""Taking turns with this computer's other commands."""

from __future__ import annotations

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def locked(
    path: Path, kind: int = fcntl.LOCK_EX, *, on_wait: Callable[[], None] = lambda: None
) -> Iterator[IO[str]]:
    """A process that inherits the file holds the lock too."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with path.open("a+") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, kind)
        yield file
