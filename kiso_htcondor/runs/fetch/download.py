"""Bringing results back: one tar stream, and the rest of any file whose start is here already.

A file is up to date if neither it nor its source has changed since the ledger noted them.
"""

from __future__ import annotations

import contextlib
import io
import os
import shlex
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.files import Entry, digest_of
from kiso_htcondor.remote.host import Host
from kiso_htcondor.remote.pipe import Pipe
from kiso_htcondor.runs.store.ledger import signature
from kiso_htcondor.runs.store.output import DISK_FULL, NOTES, Output
from kiso_htcondor.runs.transfer import BLOCK_BYTES, WORTH_CONTINUING, Meter, loads

_PACK = "tar -cPf - --format=gnu --no-recursion --hard-dereference --ignore-failed-read --null -T -"
_SECONDS = 3600


class Download:
    """One round of fetching. What went wrong with single files is kept, and stops no other."""

    def __init__(self, host: Host, user: str | None, output: Output, progress: Progress) -> None:
        self._host, self._user, self._output, self._progress = host, user, output, progress
        self._most = host.bytes_per_pipe
        self._meter = Meter(progress, "fetched", 0)
        self._missing: dict[str, str] = {}

    def fetch(self, entries: Sequence[Entry]) -> dict[str, str]:
        """Return the names that did not arrive, with the reasons."""
        with self._output.turn():
            entries = self._without_twins(entries)
            wanted = self._wanted(entries)
            sizes = {name: entry.size - start for name, (entry, start, _) in wanted.items()}
            self._meter = Meter(self._progress, "fetched", sum(sizes.values()))
            whole = {
                n: size for n, size in sizes.items() if not wanted[n][1] and size <= self._most
            }
            for names in loads(whole, self._most):
                self._unpack([wanted[name][0] for name in names])
            for name in sizes.keys() - whole.keys():
                with self._attempt(name):
                    self._continue(*wanted[name])
            for link in (entry for entry in entries if entry.kind == "link"):
                with self._attempt(link.name):
                    if not self._output.make_link(link.name, link.target):
                        raise OSError(f"it links to {link.target}, outside the results")
                    self._output.ledger.note(link.name)
        return self._missing

    def _without_twins(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """macOS takes `a` and `A` for one name, so one result would replace the other."""
        if not (self._output.path / NOTES.upper()).exists():
            return entries
        spellings = Counter(e.name.casefold() for e in entries if e.kind != "folder")
        for entry in entries:
            if spellings[entry.name.casefold()] > 1:
                self._missing[entry.name] = "this disk cannot tell it from a name in another case"
        return [entry for entry in entries if entry.name not in self._missing]

    def _wanted(self, entries: Iterable[Entry]) -> dict[str, tuple[Entry, int, str]]:
        """Return each stale file, how many of its bytes are here, and in which file."""
        wanted = {}
        for entry in entries:
            with self._attempt(entry.name):
                if entry.kind == "folder":
                    self._output.make_folder(entry.name)
                    self._output.ledger.note(entry.name)
                elif entry.kind == "file":
                    here = self._output.status(entry.name)
                    if here and self._is_current(here, entry):
                        continue
                    wanted[entry.name] = entry, 0, ""
                    if entry.size >= WORTH_CONTINUING:
                        partial = self._output.partial(entry.name)
                        starts = [partial] if Path(partial).exists() else []
                        cut = here and here.st_size < entry.size
                        if here and not (cut and self._output.is_edited(entry.name, here)):
                            starts.append(self._output.place(entry.name))
                        wanted[entry.name] = entry, *(self._begun(entry, starts) or (0, partial))
        return wanted

    def _is_current(self, here: os.stat_result, entry: Entry) -> bool:
        ledger = self._output.ledger
        if noted := ledger.get(entry.name):
            return noted == (entry.version, signature(here))
        # Some disks keep no more than microseconds.
        if (here.st_size, here.st_mtime_ns // 1000) != (entry.size, entry.modified // 1000):
            return False
        ledger.note(entry.name, entry.version, here)
        return True

    def _begun(self, entry: Entry, paths: list[str]) -> tuple[int, str] | None:
        for path in map(Path, paths):
            if WORTH_CONTINUING <= (size := path.stat().st_size) <= entry.size:
                command = f"head -c {size} {shlex.quote(entry.source)} | sha256sum"
                theirs = self._host.run(command, user=self._user, timeout=_SECONDS)
                if theirs.text.startswith(digest_of(path, size)):
                    return size, str(path)
        return None

    def _unpack(self, entries: Sequence[Entry]) -> None:
        awaited = defaultdict(list)  # one source may have two names here
        for entry in entries:
            awaited[entry.source].append(entry)
        with self._host.pipe(_PACK, user=self._user) as pipe:
            pipe.write(b"".join(os.fsencode(f"{entry.source}\0") for entry in entries))
            stream = io.BufferedReader(_Forward(pipe), BLOCK_BYTES // 4)
            with contextlib.suppress(tarfile.ReadError), tarfile.TarFile(fileobj=stream) as tar:
                for member in tar:
                    if member.isreg() and (alike := awaited.get(member.name)):
                        with self._attempt(alike[-1].name):
                            self._receive(alike[-1], stream, member.size)
                        alike.pop()
            said = pipe.finish(_SECONDS).stderr.decode(errors="replace").splitlines()
        for entry in (entry for alike in awaited.values() for entry in alike):
            about = (line for line in said[:1000] if f"{entry.source}:" in line)
            self._missing[entry.name] = next(about, said[0] if said else "it went away")

    def _receive(self, entry: Entry, stream: IO[bytes], size: int) -> None:
        if size < WORTH_CONTINUING:
            if len(content := stream.read(size)) < size:
                raise tarfile.ReadError
            self._output.write(entry.name, content, _mode(entry), entry.modified)
            self._note(entry)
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
                command = f"tail -c +{offset + 1} {shlex.quote(entry.source)} | head -c {size}"
                with self._host.pipe(command, user=self._user) as pipe:
                    while block := pipe.read(BLOCK_BYTES):
                        self._meter.add(file.write(block))
                    complaint = pipe.finish(_SECONDS).complaint
                if file.tell() != offset + size:
                    raise OSError(complaint or "it became shorter")
        self._put_in_place(entry, path)

    def _put_in_place(self, entry: Entry, path: str) -> None:
        Path(path).chmod(_mode(entry))
        os.utime(path, ns=(entry.modified, entry.modified))
        if path != (place := self._output.place(entry.name)):
            with Path(path).open("rb") as new:
                self._output.make_way(entry.name, new)
            Path(path).replace(place)
        self._note(entry)

    def _note(self, entry: Entry) -> None:
        self._output.ledger.note(entry.name, entry.version, self._output.status(entry.name))

    @contextlib.contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            self._missing[name] = error.strerror or str(error)


def _mode(entry: Entry) -> int:
    return entry.mode & 0o755 | 0o600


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
