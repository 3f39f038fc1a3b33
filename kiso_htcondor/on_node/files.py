"""Reading and writing a node's files."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Entry(NamedTuple):
    name: str
    kind: str  # file, folder or link
    size: int
    modified: int  # ns
    mode: int
    target: str
    changed: int  # ns; no program can set it
    source: str  # its path on the node

    @property
    def version(self) -> tuple[int, int, int]:
        return self.size, self.modified, self.changed


def kind_of(status: os.stat_result) -> str | None:
    return _KINDS.get(stat.S_IFMT(status.st_mode))


def entry_of(name: str, path: str, status: os.stat_result) -> Entry | None:
    """None for a socket, pipe or device."""
    kind, mode = kind_of(status), status.st_mode & 0o777
    size, modified = (status.st_size, status.st_mtime_ns) if kind == "file" else (0, 0)
    target = os.readlink(path) if kind == "link" else ""
    return (
        Entry(name, kind, size, modified, mode, target, status.st_ctime_ns, path) if kind else None
    )


def walk(
    folder: str, skip: Container[str] = (), only_readable: bool = False
) -> Iterator[tuple[str, os.stat_result]]:
    """A subfolder that cannot be read is an error, unless `only_readable`.

    The paths in `skip` are not even looked at, as a mount whose server is down would hang.
    """
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            with os.scandir(Path(folder, prefix)) as listing:
                entries = [entry for entry in listing if entry.path not in skip]
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            is_gone = not isinstance(error, PermissionError)  # running jobs remove files
            if not prefix or not (is_gone or only_readable):
                raise
            continue
        for entry in entries:
            try:
                yield prefix + entry.name, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if entry.is_dir(follow_symlinks=False):
                prefixes.append(f"{prefix}{entry.name}/")


def digest_of(path: str | Path, size: int | None = None) -> str:
    """The SHA-256 of the file, or of its first `size` bytes."""
    digest = hashlib.sha256()
    length = Path(path).stat().st_size if size is None else size
    with Path(path).open("rb") as file:
        for start in range(0, length, 1 << 20):
            digest.update(file.read(min(length - start, 1 << 20)))
    return digest.hexdigest()


def tail_of(path: str | Path, size: int) -> bytes:
    """It is only evidence, so a file that cannot be read has none. A pipe would never end."""
    with contextlib.suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                file.seek(max(0, Path(path).stat().st_size - size))
                return file.read(size)
    return b""


def atomic_write(path: Path, text: str) -> None:
    """A reader finds all of the old file, or all of the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_json(path: Path, document: dict[str, Any]) -> None:
    atomic_write(path, json.dumps({**document, "format": 1}))


@contextlib.contextmanager
def acting_as(uid: int) -> Iterator[None]:
    """For root, among paths that a user chose. NFS may not trust root, either."""
    before = os.geteuid()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(before)
