"""Writing a file on this machine, so that a reader finds all of the old one or all of the new."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TextIO


@contextlib.contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[TextIO]:
    """Yield a UTF-8 draft that replaces `path` unless the block raises. The umask limits `mode`."""
    create = partial(os.open, mode=mode)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(
            draft, "x", encoding="utf-8", errors="replace", newline="", opener=create
        ) as file:
            yield file
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
