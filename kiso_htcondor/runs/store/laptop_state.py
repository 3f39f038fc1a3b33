"""What this computer remembers of runs. Without it, only defaults differ."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.base.files import atomic_write
from kiso_htcondor.base.state import FORMAT, read_record, write_record


@dataclass(frozen=True)
class _Folder:
    path: str


@dataclass(frozen=True)
class _Draft:
    run: str


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


class LaptopState:
    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "runs"

    def folder(self, run: str, role: Literal["source", "output"]) -> Path | None:
        note = read_record(_Folder, self._folder / f"{run}.{role}.json")
        return Path(note.path) if note else None

    def keep_folder(self, run: str, role: Literal["source", "output"], path: Path) -> None:
        write_record(self._folder / f"{run}.{role}.json", _Folder(str(path)))

    @contextlib.contextmanager
    def draft(self, source: Path) -> Iterator[str]:
        """Yield the id for a folder's next run. It stays until a job is submitted under it.

        So an upload that was cut short, or whose job was refused, is not made again.
        """
        name = f"draft-{_digest(os.fsencode(source))}"
        path = self._folder / f"{name}.json"
        with self._lock(name):
            draft = read_record(_Draft, path) or _Draft(new_id())
            write_record(path, draft)
            yield draft.run
            path.unlink()

    def unconfirmed(self, job: Path, arguments: Sequence[str]) -> str | None:
        """The run whose submission this very command began, and never heard the end of."""
        note = read_record(_Draft, self._unconfirmed(job, arguments))
        return note.run if note else None

    @contextlib.contextmanager
    def submitting(self, run: str, job: Path, arguments: Sequence[str]) -> Iterator[None]:
        write_record(self._unconfirmed(job, arguments), _Draft(run))
        yield
        self._unconfirmed(job, arguments).unlink()

    def _unconfirmed(self, job: Path, arguments: Sequence[str]) -> Path:
        command = json.dumps([str(job), *arguments]).encode()
        return self._folder / f"unconfirmed-{_digest(command)}.json"

    def resuming(self, run: str, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
        return self._lock(f"{run}.resume", on_wait)

    @contextlib.contextmanager
    def digests(
        self, source: Path, known: dict[str, str], versions: Collection[str]
    ) -> Iterator[None]:
        """Fill in the hashes of a project's files from last time, by version, and keep the new."""
        path = self._folder / f"digests-{_digest(os.fsencode(source))}.json"
        before: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError, KeyError):  # then each file is read
            before = json.loads(path.read_bytes())["digests"]
        known.update(before)
        try:
            yield
        finally:
            kept = {version: known[version] for version in versions if version in known}
            if kept != before:
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                with atomic_write(path) as file:
                    json.dump({"format": FORMAT, "digests": kept}, file)

    @contextlib.contextmanager
    def _lock(self, name: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        self._folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.mkdir(exist_ok=True)
        with locked(self._folder / f"{name}.lock", on_wait=on_wait):
            yield


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
