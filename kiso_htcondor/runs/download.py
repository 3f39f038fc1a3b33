"""Bringing results back: one tar stream, and the rest of any file whose start is here already.

A file is up to date if it has the size and the time that it has on the submit node.
"""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import shlex
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from kiso_htcondor.progress import Progress
from kiso_htcondor.remote.pipe import Pipe
from kiso_htcondor.runs.output import DISK_FULL, NOTES, Output
from kiso_htcondor.runs.stored import StoredRun
from kiso_htcondor.runs.transfer import BLOCK_BYTES, Meter, digest_of, loads

_WORTH_CONTINUING = 1 << 18  # the rest of a file costs two commands of its own
_PACK = "tar -cf - --format=gnu --no-recursion --hard-dereference --ignore-failed-read --null -T -"
_SECONDS = 3600


class Entry(NamedTuple):
    name: str
    kind: str  # file, folder or link
    size: int
    modified: int  # ns
    mode: int
    target: str


class Download:
    """One round of fetching. What went wrong with single files is kept, and stops no other."""

    def __init__(self, run: StoredRun, output: Output, progress: Progress) -> None:
        self._run, self._output, self._progress = run, output, progress
        self._most = run.host.bytes_per_pipe
        self._meter = Meter(progress, "fetched", 0)
        self.missing: dict[str, str] = {}  # to the reason
        self.outward_links: list[str] = []

    def fetch(self, entries: Sequence[Entry]) -> None:
        with self._output.turn():
            entries = self._without_twins(entries)
            wanted = self._wanted(entries)
            sizes = {name: entry.size - start for name, (entry, start, _) in wanted.items()}
            self._meter = Meter(self._progress, "fetched", sum(sizes.values()))
            whole = {
                n: size for n, size in sizes.items() if not wanted[n][1] and size <= self._most
            }
            for names in loads(whole, self._most):
                self._unpack({name: wanted[name][0] for name in names})
            for name in sizes.keys() - whole.keys():
                with self._attempt(name):
                    self._continue(*wanted[name])
            for entry in entries:
                if entry.kind == "link":
                    self._link(entry)

    def _without_twins(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """macOS takes `a` and `A` for one name, so one result would replace the other."""
        if not (self._output.path / NOTES.upper()).exists():
            return entries
        spellings = Counter(e.name.casefold() for e in entries if e.kind != "folder")
        for entry in entries:
            if spellings[entry.name.casefold()] > 1:
                self.missing[entry.name] = "this disk cannot tell it from a name in another case"
        return [entry for entry in entries if entry.name not in self.missing]

    def _wanted(self, entries: Iterable[Entry]) -> dict[str, tuple[Entry, int, str]]:
        """Return each stale file, how many of its bytes are here, and in which file."""
        wanted = {}
        partials = {str(path) for path in (self._output.notes / "partial").iterdir()}
        for entry in entries:
            with self._attempt(entry.name):
                if entry.kind == "folder":
                    self._output.make_folder(entry.name)
                elif entry.kind == "file":
                    here = self._output.status(entry.name)
                    if here and _is_current(here, entry):
                        continue
                    wanted[entry.name] = entry, 0, ""
                    if entry.size >= _WORTH_CONTINUING:
                        partial = self._output.partial(entry.name)
                        starts = [partial] if partial in partials else []
                        starts += [self._output.place(entry.name)] if here else []
                        wanted[entry.name] = entry, *(self._begun(entry, starts) or (0, partial))
        return wanted

    def _begun(self, entry: Entry, paths: list[str]) -> tuple[int, str] | None:
        for path in map(Path, paths):
            if _WORTH_CONTINUING <= (size := path.stat().st_size) <= entry.size:
                command = self._in_folder(f"head -c {size} {_quoted(entry)} | sha256sum")
                theirs = self._run.host.run(command, user=self._run.owner, timeout=_SECONDS)
                if theirs.text.startswith(digest_of(path, size)):
                    return size, str(path)
        return None

    def _unpack(self, entries: dict[str, Entry]) -> None:
        with self._run.host.pipe(self._in_folder(_PACK), user=self._run.owner) as pipe:
            pipe.write(b"".join(os.fsencode(f"./{name}\0") for name in entries))
            stream = io.BufferedReader(_Forward(pipe), BLOCK_BYTES // 4)
            with contextlib.suppress(tarfile.ReadError), tarfile.TarFile(fileobj=stream) as tar:
                for member in tar:
                    if member.isreg() and (entry := entries.get(member.name.removeprefix("./"))):
                        with self._attempt(entry.name):
                            self._receive(entry, stream, member.size)
                        del entries[entry.name]
            said = pipe.finish(_SECONDS).stderr.decode(errors="replace").splitlines()
        for name in entries:
            about = (line for line in said[:1000] if f"./{name}:" in line)
            self.missing[name] = next(about, said[0] if said else "it went away")

    def _receive(self, entry: Entry, stream: IO[bytes], size: int) -> None:
        if size < _WORTH_CONTINUING:
            if len(content := stream.read(size)) < size:
                raise tarfile.ReadError
            self._output.write(entry.name, content, _mode(entry), entry.modified)
            self._meter.add(size)
            return
        partial = self._output.partial(entry.name)
        with Path(partial).open("wb") as file:
            while size:
                if not (block := stream.read(min(size, BLOCK_BYTES))):
                    raise tarfile.ReadError
                size -= file.write(block)
                self._meter.add(len(block))
        self._put_in_place(entry, partial)

    def _continue(self, entry: Entry, start: int, path: str) -> None:
        with Path(path).open("ab" if start else "wb") as file:
            for offset in range(start, entry.size, self._most):
                size = min(entry.size - offset, self._most)
                command = self._in_folder(
                    f"tail -c +{offset + 1} {_quoted(entry)} | head -c {size}"
                )
                with self._run.host.pipe(command, user=self._run.owner) as pipe:
                    while block := pipe.read(BLOCK_BYTES):
                        self._meter.add(file.write(block))
                    complaint = pipe.finish(_SECONDS).complaint
                if file.tell() != offset + size:
                    raise OSError(complaint or "it became shorter")
        self._put_in_place(entry, path)

    def _put_in_place(self, entry: Entry, path: str) -> None:
        Path(path).chmod(_mode(entry))
        os.utime(path, ns=(entry.modified, entry.modified))
        Path(path).replace(self._output.place(entry.name))

    def _link(self, entry: Entry) -> None:
        target, folder = entry.target, self._run.record.folder
        if target.startswith(f"{folder}/"):
            target = posixpath.relpath(target, posixpath.dirname(f"{folder}/{entry.name}"))
        with self._attempt(entry.name):
            if not self._output.make_link(entry.name, target):
                self.outward_links.append(entry.name)

    def _in_folder(self, command: str) -> str:
        return f"cd {shlex.quote(self._run.record.folder)} && {command}"

    @contextlib.contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            self.missing[name] = error.strerror or str(error)


def _is_current(here: os.stat_result, entry: Entry) -> bool:
    # Some disks keep no more than microseconds.
    return (here.st_size, here.st_mtime_ns // 1000) == (entry.size, entry.modified // 1000)


def _mode(entry: Entry) -> int:
    return entry.mode & 0o755 | 0o600


def _quoted(entry: Entry) -> str:
    return shlex.quote(f"./{entry.name}")


class _Forward(io.RawIOBase):
    """A pipe as a file that seeks only forward. tarfile's own mode for streams is far slower."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._position = pipe, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        goal = offset if whence == os.SEEK_SET else self._position + offset
        while self._position < goal and self.read(min(goal - self._position, BLOCK_BYTES)):
            pass
        return self._position
