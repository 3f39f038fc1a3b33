"""A run's output folder on the laptop. No name or link that a job made leads a write out of it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import io
import itertools
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.base.state import read_record, write_record
from kiso_htcondor.on_node.files import tail_of
from kiso_htcondor.runs.store.ledger import Ledger, signature
from kiso_htcondor.runs.transfer import BLOCK_BYTES

NOTES, STUDY_NOTES = ".kiso-run", ".kiso-study"
RECORD_FILES = ("jobs.csv", "attempts.csv", "run.json", "report.html")
JOBS = "jobs"  # in `files`, for outputs that several jobs wrote under one name
SET_ASIDE = "set-aside"
OUR_NAMES = frozenset({NOTES, "files", SET_ASIDE, *RECORD_FILES})
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ANOTHER = "Name another folder with --output."


@dataclass(frozen=True)
class _Owner:
    run: str


def run_in(path: Path) -> str | None:
    """The run whose results a folder is for."""
    owner = read_record(_Owner, path / NOTES / "owner.json")
    return owner.run if owner else None


def check_output(path: Path, run: str | None) -> None:
    """Refuse a folder in which the results of `run`, or of a new one, would replace anything."""
    nearest = next(filter(os.path.lexists, (path, *path.parents)))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        message = "results cannot go there, as it is not a folder that you can write to"
        raise InputError([Problem(Place(str(nearest)), message, _ANOTHER)])
    if owner := run_in(path):
        if owner != run:
            message = f"it holds the results of run {owner}"
            raise InputError([Problem(Place(str(path)), message, _ANOTHER)])
    elif taken := sorted(name for name in OUR_NAMES - {NOTES} if os.path.lexists(path / name)):
        message = f"the results would replace its {', '.join(taken)}"
        raise InputError([Problem(Place(str(path)), message, _ANOTHER)])


@contextlib.contextmanager
def reserved(path: Path) -> Iterator[None]:
    """Keep a folder for a run that is being submitted, which may yet be refused."""
    check_output(path, None)
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            problem = Problem(Place(str(path)), "another run is about to use it", _ANOTHER)
            raise InputError([problem]) from error
        check_output(path, None)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                for folder in made:
                    folder.rmdir()
    finally:
        os.close(lock)


class Output:
    def __init__(self, path: Path, run: str) -> None:
        check_output(path, run)
        self.path, self.files, self.notes = path, path / "files", path / NOTES
        self.ledger = Ledger(self.notes / "ledger.jsonl")
        self.put_aside: list[str] = []  # by this command
        self._real_folders: set[str] = set()
        with self.writing():
            for folder in ("logs", "partial"):
                (self.notes / folder).mkdir(parents=True, exist_ok=True)
            if not (self.notes / "owner.json").exists():
                write_record(self.notes / "owner.json", _Owner(run))
            self.files.mkdir(exist_ok=True)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in DISK_FULL:
                cause = f"this computer's disk is too full for the results in {self.path}"
                fix = f"Free some space. Or: {_ANOTHER}"
                raise StepError(cause, fix, error.strerror or "", code="disk_full") from error
            cause = f"{self.path} cannot be written"
            raise StepError(cause, _ANOTHER, str(error), code="local_file_unusable") from error

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """A `fetch` may work here while `run` does."""
        with self.writing(), (self.notes / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._real_folders.clear()
            with self.ledger.opened():
                yield

    def set_aside(self, path: Path) -> None:
        """Instead of replacing or deleting what may be the only copy."""
        name = path.relative_to(self.files if path.is_relative_to(self.files) else self.path)
        places = (self.path / SET_ASIDE / str(number) / name for number in itertools.count(1))
        for place in itertools.filterfalse(os.path.lexists, places):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                if not any(above.is_symlink() for above in place.parents[: len(name.parts)]):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    path.rename(place)
                    self.put_aside.append(str(place.relative_to(self.path)))
                    return

    def prune(self, is_wanted: Callable[[str], bool]) -> None:
        """Set aside what was fetched, and is no longer among the results."""
        for name in sorted(itertools.filterfalse(is_wanted, self.ledger.noted), reverse=True):
            path = self.files / name
            if path.parent.resolve() == self.files.resolve() / posixpath.dirname(name):
                self._retire(path)
                with contextlib.suppress(OSError):  # at the first that holds anything
                    for above in map(str, Path(name).parents[:-1]):
                        if not is_wanted(above):
                            (self.files / above).rmdir()
            self.ledger.forget(name)

    def _retire(self, path: Path) -> None:
        if path.is_symlink():
            path.unlink()
        elif path.is_file():
            self.set_aside(path)
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()

    def partial(self, name: str) -> str:
        return f"{self.notes}/partial/{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}"

    def place(self, name: str) -> str:
        """Return where a result goes, having made real folders of all that is above it."""
        parent, _, last = name.rpartition("/")
        if last in ("", ".", "..") or name.startswith("/"):
            raise OSError(errno.EINVAL, "it is not a name inside the run's folder")
        if parent:
            self.make_folder(parent)
        return f"{self.files}/{name}"

    def write(self, name: str, content: bytes, mode: int, modified_ns: int) -> None:
        """A small result, in few system calls. One that a kill cuts short lacks its time."""
        path, flags = self.place(name), os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            file = os.open(path, flags, mode)
        except FileExistsError:
            self.make_way(name, io.BytesIO(content))
            file = os.open(path, flags, mode)
        try:
            while content:
                content = content[os.write(file, content) :]
            os.utime(file, ns=(modified_ns, modified_ns))
        except OSError:
            Path(path).unlink()
            raise
        finally:
            os.close(file)

    def is_edited(self, name: str, here: os.stat_result) -> bool | None:
        """None for a file that the ledger does not know."""
        noted = self.ledger.get(name)
        return None if noted is None else noted.here != signature(here)

    def make_way(self, name: str, new: IO[bytes] | None = None) -> None:
        """Clear a result's place. A file there goes only if nothing is lost with it."""
        path, here = Path(self.place(name)), self.status(name)
        edited = here and self.is_edited(name, here)
        # One that the ledger lacks may be the start of the new one, which a kill cut short.
        if here and edited is not False and not (new and _starts(path, new, whole=bool(edited))):
            self.set_aside(path)
        else:
            path.unlink(missing_ok=True)

    def make_folder(self, name: str) -> None:
        if name not in self._real_folders:
            path = Path(self.place(name))
            if path.is_symlink() or path.is_file():
                self.make_way(name)
            path.mkdir(exist_ok=True)
            self._real_folders.add(name)

    def make_link(self, name: str, target: str) -> bool:
        """Return False for one that points out of the results."""
        # In a normal path `..` comes only first, where no other link can turn it elsewhere.
        target = posixpath.normpath(target)
        if target.startswith("/") or target.split("/").count("..") > name.count("/"):
            return False
        path = Path(self.place(name))
        if not (path.is_symlink() and str(path.readlink()) == target):
            self.make_way(name)
            path.symlink_to(target)
        return True

    def status(self, name: str) -> os.stat_result | None:
        """Of a result that is here as a plain file."""
        try:
            status = os.lstat(self.place(name))
        except FileNotFoundError:
            return None
        return status if stat.S_ISREG(status.st_mode) else None

    def of_job(self, name: str, job: str) -> str | None:
        """The path from this folder of a result, or of the job's own copy of it, if it is here."""
        names = (each for each in (f"{JOBS}/{job}/{name}", name) if each in self.ledger.noted)
        return next((f"{self.files.name}/{each}" for each in names), None)

    def tail(self, name: str, size: int, job: str = "") -> str:
        """Of a file by its name from the run's folder, or of the `job`'s own copy of it."""
        if job and (self.files / JOBS / job / name).exists():
            name = f"{JOBS}/{job}/{name}"
        path = Path(os.path.realpath(self.files / name))
        is_inside = path.is_relative_to(os.path.realpath(self.files))
        return tail_of(path, size).decode(errors="replace") if is_inside else ""


def _starts(path: Path, new: IO[bytes], *, whole: bool) -> bool:
    with path.open("rb") as old:
        while block := old.read(BLOCK_BYTES):
            if new.read(len(block)) != block:
                return False
    return not (whole and new.read(1))
