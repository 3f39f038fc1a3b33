"""On a submit node, as a run's owner: keeping one copy of the inputs that several runs have.

A run that may still write has files of its own, which are clones where the file system can make
them. Once it has ended, its unchanged inputs become read-only links to one shared file.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.files import write_json
from kiso_htcondor.on_node.run_folders import top_folder

_FICLONE = 0x40049409


class InputStore:
    """For each hash, one file that had it, and when that file last changed."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._index = folder, folder / "index.json"
        self._known: dict[str, list[Any]] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):  # then files are sent again
            self._known = json.loads(self._index.read_text())["files"]
        self._as_read = dict(self._known)

    def has(self, digest: str) -> bool:
        """No program can set the time of a file's last change."""
        path, changed = self._known.get(digest, ("", 0))
        try:
            return bool(os.lstat(path).st_ctime_ns == changed)
        except OSError:
            return False

    def note(self, digest: str, path: str) -> None:
        self._known[digest] = [path, os.lstat(path).st_ctime_ns]

    def copy(self, digest: str, path: str) -> bool:
        """Return False if its source has changed meanwhile."""
        with contextlib.suppress(FileNotFoundError):
            clone_file(self._known[digest][0], path)
            if self.has(digest):
                return True
            Path(path).unlink()
        return False

    def shared_file(self, digest: str, path: str) -> str:
        """`path` has that content, and becomes the shared file if there is none."""
        shared = f"{self._folder}/{digest}"
        if not (self.has(digest) and self._known[digest][0] == shared):
            with contextlib.suppress(FileNotFoundError):
                Path(shared).unlink()
            os.link(path, shared)
            os.chmod(shared, os.lstat(shared).st_mode & 0o555)  # noqa: PTH101
            self.note(digest, shared)
        return shared

    @contextlib.contextmanager
    def relinking(self, digests: list[str]) -> Iterator[None]:
        """To gain or lose a link counts as a change, so those that were sound are noted anew."""
        sound = list(filter(self.has, digests))
        yield
        for digest in sound:
            with contextlib.suppress(FileNotFoundError):
                self.note(digest, self._known[digest][0])

    def drop_unused(self) -> None:
        for path in self._folder.glob("[0-9a-f]" * 64):
            if path.stat().st_nlink == 1:
                path.unlink()
        self._known = {digest: self._known[digest] for digest in filter(self.has, self._known)}

    def digests(self) -> list[str]:
        return list(self._known)

    def save(self) -> None:
        if self._known != self._as_read:
            write_json(self._index, {"files": self._known})


@contextlib.contextmanager
def input_store(folder: str) -> Iterator[InputStore]:
    """Of the owner of the run that has this folder. Others wait meanwhile."""
    own = Path(top_folder(folder)).with_name(".inputs")
    own.mkdir(exist_ok=True)
    with (own / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        store = InputStore(own)
        yield store
        store.save()


def clone_file(source: str, path: str) -> None:
    """Replace `path`, whole or not at all."""
    draft = Path(path).with_name(".kiso-copy") if os.path.lexists(path) else Path(path)
    try:
        with Path(source).open("rb", buffering=0) as old, draft.open("wb", buffering=0) as new:
            try:
                fcntl.ioctl(new, _FICLONE, old.fileno())
            except OSError:
                while os.sendfile(new.fileno(), old.fileno(), None, 1 << 30):
                    pass
        if str(draft) != path:
            shutil.move(str(draft), path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def is_shared(status: os.stat_result, given: dict[str, Any]) -> bool:
    """Whether the file is the shared one that took this input's place, and as it then was."""
    return given.get("shared") == [status.st_ino, status.st_size, status.st_mtime_ns]


def share_inputs(record: str, folder: str) -> None:
    """For a run that has ended. Each is on record before it is replaced."""
    path = Path(record, "inputs.json")
    inputs, links = json.loads(path.read_text())["inputs"], {}
    with input_store(folder) as store:
        for name, given in inputs.items():
            own = f"{folder}/{name}"
            with contextlib.suppress(OSError):
                status = os.lstat(own)
                if given.get("changed") == status.st_ctime_ns and status.st_nlink == 1:
                    shared = store.shared_file(given["digest"], own)
                    now = os.lstat(shared)
                    given["shared"] = [now.st_ino, now.st_size, now.st_mtime_ns]
                    links[own] = shared, given["digest"], now.st_ino != status.st_ino
        if links:
            write_json(path, {"inputs": inputs})
        for own, (shared, digest, is_copy) in links.items():
            with contextlib.suppress(OSError):  # as when a file has all the links that it can
                if is_copy:
                    with contextlib.suppress(FileNotFoundError):  # of a command that was killed
                        Path(f"{shared}.new").unlink()
                    os.link(shared, f"{shared}.new")
                    os.replace(f"{shared}.new", own)  # noqa: PTH105
                    store.note(digest, shared)


def unshare_inputs(record: str, folder: str) -> None:
    """Before anything may write in the run's folder again."""
    path = Path(record, "inputs.json")
    inputs = json.loads(path.read_text())["inputs"] if path.exists() else {}
    # A kill may have left a link that is not on record.
    shared = {n: given for n, given in inputs.items() if "shared" in given or _is_linked(folder, n)}
    if not shared:
        return
    with input_store(folder) as store, store.relinking([g.get("digest") for g in shared.values()]):
        for name, given in shared.items():
            own = Path(folder, name)
            if own.is_file() and (is_shared(own.lstat(), given) or _is_linked(folder, name)):
                _make_own(own, given)
            given.pop("shared", None)
    write_json(path, {"inputs": inputs})


def _is_linked(folder: str, name: str) -> bool:
    with contextlib.suppress(OSError):
        status = os.lstat(f"{folder}/{name}")
        return stat.S_ISREG(status.st_mode) and status.st_nlink > 1 and not status.st_mode & 0o222
    return False


def _make_own(path: Path, given: dict[str, Any]) -> None:
    clone_file(str(path), str(path))
    path.chmod(given["mode"])
    os.utime(path, ns=(given["modified"], given["modified"]))
    given["changed"] = path.lstat().st_ctime_ns
