"""In a job that names paths in its run's folder, which is on another node: a copy of those paths.

What the job writes in the copy goes back, and never over what another job has written meanwhile.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import sys
from pathlib import Path

from kiso_htcondor.on_node.chirp import Chirp, RemoteStatus
from kiso_htcondor.on_node.files import digest_of, walk

_PATH_END = re.compile(r"""[\s"',;:=)|&<>`\]]|$""")
_COMPUTED = re.compile(r"[$*?{%]")


class Mirror:
    def __init__(self, chirp: Chirp, top: str, copy: Path, job: str, queued: float) -> None:
        """`queued` is when the job was submitted, by the submit node's clock."""
        self._job = job
        self._brought: dict[str, tuple[RemoteStatus, str]] = {}  # by name, with the hash
        self._chirp, self._top, self._copy, self._queued = chirp, top, copy, queued
        self._before: dict[str, tuple[int, int]] = {}

    def bring(self, texts: list[str]) -> None:
        mention = re.compile(re.escape(self._top) + r"(?![\w.-])(?=(.*))")
        shutil.rmtree(self._copy, ignore_errors=True)  # from before a checkpoint, and sent by then
        self._copy.mkdir()
        for rest in {rest for text in texts for rest in mention.findall(text)}:
            self._follow(rest)
        self._before = self._versions()

    def send_changes(self) -> None:
        for name, version in sorted(self._versions().items()):
            path = self._copy / name
            if self._before.get(name) == version:
                continue
            if path.is_file():
                self._send(f"/{name}", path)
            elif path.is_dir() and not path.is_symlink():
                self._chirp.make_folder(f"{self._top}/{name}")

    def _send(self, name: str, path: Path) -> None:
        before, digest = self._brought.get(name, (None, ""))
        flags, start = "x", 0
        if before and path.stat().st_size >= before.size and digest_of(path, before.size) == digest:
            flags, start = "a", before.size
        elif before and self._status(name) in (before, None):
            flags = "t"
        with path.open("rb") as file:
            file.seek(start)
            mode, blocks = path.stat().st_mode & 0o777, iter(lambda: file.read(1 << 20), b"")
            try:
                self._chirp.write(self._top + name, flags, mode, blocks)
            except FileExistsError:
                self._chirp.write(f"{self._top}{name}.{self._job}", "t", mode, blocks)
                said = (
                    f"another job wrote {path.name} too, so this one's is {path.name}.{self._job}"
                )
                print(f"kiso-htcondor: {said}", file=sys.stderr)

    def _follow(self, rest: str) -> None:
        """A path may hold spaces, so only what exists can tell where it ends."""
        folder = ""
        while rest.startswith("/"):
            part, slash, more = rest[1:].partition("/")
            status = self._status(f"{folder}/{part}") if slash else None
            if not (status and stat.S_ISDIR(status.mode)):
                names = [part[: end.start()] for end in _PATH_END.finditer(part[:255])]
                for name in filter(None, reversed(names)):
                    if self._bring(f"{folder}/{name}", is_named=True):
                        return
                if names[0] and not _COMPUTED.search(names[0]):
                    return  # the job is to make it
                break
            folder, rest = f"{folder}/{part}", slash + more
            Path(f"{self._copy}{folder}").mkdir(status.mode & 0o777 | 0o700, exist_ok=True)
        self._bring(folder, is_named=True)

    def _bring(self, name: str, *, is_named: bool, above: tuple[object, ...] = ()) -> bool:
        """Return whether it exists. A link may lead to a folder that is `above` it."""
        status, path = self._status(name), Path(f"{self._copy}{name}")
        if not status:
            return False
        if status.identity in above:
            return True
        if stat.S_ISDIR(status.mode):
            path.mkdir(status.mode & 0o777 | 0o700, exist_ok=True)
            for inner in self._chirp.names_in(self._top + name):
                self._bring(f"{name}/{inner}", is_named=False, above=(*above, status.identity))
        # Or each job would get what the jobs beside it have put in a common folder for outputs.
        elif not path.exists() and (is_named or status.changed <= self._queued):
            with path.open("wb") as file:
                file.writelines(self._chirp.read(self._top + name))
            path.chmod(status.mode & 0o777 | 0o600)
            self._brought[name] = status._replace(size=path.stat().st_size), digest_of(path)
        return True

    def _status(self, name: str) -> RemoteStatus | None:
        with contextlib.suppress(OSError):
            if f"{os.path.normpath(self._top + name)}/".startswith(f"{self._top}/"):
                return self._chirp.status(self._top + name)
        return None

    def _versions(self) -> dict[str, tuple[int, int]]:
        return {
            name: (0, 0) if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns)
            for name, status in walk(str(self._copy))
        }
