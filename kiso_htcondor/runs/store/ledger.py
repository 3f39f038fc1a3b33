"""Which version of each result was fetched, and how it then stood on the laptop."""

from __future__ import annotations

import contextlib
import json
import os
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from kiso_htcondor.base.state import FORMAT, parse_state

Version = tuple[int, ...]


class Noted(NamedTuple):
    there: Version
    here: Version  # empty for a folder or a link


def signature(status: os.stat_result) -> Version:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _packed(there: Version, here: Version) -> bytes:
    return array("q", (*there, *here)).tobytes()


class Ledger:
    """A file that is only added to, so that a killed fetch loses few lines. Use it in a turn."""

    def __init__(self, path: Path) -> None:
        self._path, self._read_bytes = path, 0
        self.noted: dict[str, bytes] = {}  # by name; packed, as a sweep has very many
        self._file: IO[bytes] | None = None

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with self._path.open("a+b") as self._file:
            self._file.seek(self._read_bytes)
            for line in self._file:
                self._read(line)
            if not self._file.tell():
                self._write({"format": FORMAT})
            yield
            self._read_bytes = self._file.tell()

    def note(self, name: str, there: Version = (), here: os.stat_result | None = None) -> None:
        noted = Noted(there, signature(here)) if here else Noted((), ())
        if self.noted.get(name) != (packed := _packed(*noted)):
            self.noted[name] = packed
            self._write([name, *noted])

    def get(self, name: str) -> Noted | None:
        if (packed := self.noted.get(name)) is None:
            return None
        numbers = tuple(array("q", packed))
        return Noted(numbers[:-3], numbers[-3:])

    def forget(self, name: str) -> None:
        del self.noted[name]
        self._write([name])

    def _read(self, line: bytes) -> None:
        """A damaged line costs only a look at the file that it was about."""
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            match json.loads(line):
                case {"format": _}:
                    parse_state(line.decode(), str(self._path))
                case [str(name), there, here]:
                    self.noted[name] = _packed(there, here)
                case [str(name)]:
                    self.noted.pop(name, None)

    def _write(self, line: object) -> None:
        """Each starts with its line break, which ends any line that a kill cut short."""
        assert self._file
        self._file.write(b"\n" + json.dumps(line).encode())
