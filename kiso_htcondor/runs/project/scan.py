"""Reading the laptop's files into a `Folder`, and leaving out what must not go."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.on_node.run_folders import name_from
from kiso_htcondor.runs.project.credentials import SECRET_NAMES, holds_secret
from kiso_htcondor.runs.project.folder import BROKEN_LINK, ENVIRONMENT, WHOLE_HOME, Folder, Input
from kiso_htcondor.runs.project.ignore_file import IGNORE_FILE, Rules, is_ignored, read_rules
from kiso_htcondor.runs.store.output import NOTES, OUR_NAMES, STUDY_NOTES

MOST_FILES = 500_000
_HEAD_BYTES = 16384
_SETTLED_SECONDS = 2  # a file that changed more lately may change again, and keep its times
_SECRET = "credentials"
_BY_NAME = {
    **dict.fromkeys((".git", ".hg", ".svn"), "version control"),
    **dict.fromkeys(("__pycache__", ".ipynb_checkpoints", ".DS_Store"), "caches"),
    **dict.fromkeys(SECRET_NAMES, _SECRET),
}
_OF_A_STUDY = re.compile(
    r"\.kiso-study|\.DS_Store|study\.(csv|html)|figures|set-aside|(instance-)?\d+"
)
_SCRIPT_SUFFIXES = (".sh", ".py")


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"it cannot be read: {error.strerror}"
        fix = f"Mend that, or name it in {IGNORE_FILE}."
        raise InputError([Problem(Place(str(error.filename)), message, fix)]) from error


def holds_home(path: Path) -> bool:
    """Under sudo there are two homes."""
    homes = (os.path.expanduser(f"~{user}") for user in ("", os.environ.get("SUDO_USER", "")))  # noqa: PTH111
    real = Path(os.path.realpath(path))
    is_others = str(real.parent) in ("/home", "/Users") and real.is_dir()
    return is_others or any(Path(os.path.realpath(home)).is_relative_to(real) for home in homes)


def is_environment(path: str | Path) -> bool:
    return any(os.path.exists(f"{path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def read_folder(path: Path, credentials: Collection[Path], root: Path | None = None) -> Folder:
    """With all of `root`, if that is given."""
    folder = Folder(path)
    folder.guard(credentials)
    _read_tree(folder, str(root or path))
    if root and root != path:
        _add_way_to(folder, "..")
    folder.leave_out({})
    return folder


@_readable()
def add_named(folder: Folder, name: str, *, with_content: bool) -> None:
    """Add what a job names. Without its content, a folder is only made."""
    path = Path(os.path.normpath(folder.path / name))
    if folder.why_left_out(name) or (name in folder.inputs and not path.is_dir()):
        return
    secret = next((each for each in (path, *path.parents) if each.name in SECRET_NAMES), None)
    if secret and not folder.path.is_relative_to(secret):
        folder.left_out[name] = _SECRET
    elif with_content and holds_home(path):
        folder.left_out[name] = WHOLE_HOME
    elif any(map(is_environment, (path, *path.parents[:3]))):
        folder.left_out[name] = ENVIRONMENT
    elif path.is_dir():
        _add_way_to(folder, name)
        if with_content and str(path) not in folder.listings:
            folder.listings[str(path)] = {}
            _read_tree(folder, str(path))
    else:
        _add_way_to(folder, folder.name_of_local(path.parent))
        if (parent := f"{path.parent}/") not in folder.listings:
            folder.listings[parent] = _listing(parent)
        entry = folder.listings[parent].get(path.name)
        if entry and (reason := _add(folder, entry, name)):
            folder.left_out[name] = reason


def _add_way_to(folder: Folder, name: str) -> None:
    """A folder and those above it. Those that hold the project's own are only there on the pool."""
    path = Path(os.path.normpath(folder.path / name))
    reaches_out = f"{name}/".startswith("../")
    for each in (path, *path.parents, *(folder.path.parents if reaches_out else ())):
        own = folder.name_of_local(each)
        if own != "." and each != each.parent and (reaches_out or not own.startswith("..")):
            folder.inputs.setdefault(own, Input("folder", 0o755))


def _read_tree(folder: Folder, top: str) -> None:
    waiting = [(top.rstrip("/") + "/", Rules())]
    with _readable():
        while waiting:
            waiting += _read_one(folder, *waiting.pop())


def _listing(path: str) -> dict[str, os.DirEntry[str]]:
    with os.scandir(path) as listing:
        return {entry.name: entry for entry in listing}


def _read_one(folder: Folder, path: str, rules: Rules) -> Iterator[tuple[str, Rules]]:
    """Yield the subfolders that are yet to be read."""
    entries, base = _listing(path), str(folder.path)
    if IGNORE_FILE in entries:
        rules = [(path, read_rules(Path(path, IGNORE_FILE))), *rules]
        if path.startswith(f"{base}/"):
            folder.ignore_rules.append((path[len(base) + 1 :], rules[0][1]))
    for entry in entries.values():
        name = name_from(base, entry.path)
        if name == "." or posixpath.basename(name) == "..":
            yield f"{entry.path}/", rules
        elif (NOTES in entries and entry.name in OUR_NAMES) or (
            STUDY_NOTES in entries and _OF_A_STUDY.fullmatch(entry.name)
        ):
            folder.left_out[name] = "earlier results"
        elif reason := _unwanted(entry, rules) or _add(folder, entry, name):
            folder.left_out[name] = reason
        elif folder.inputs[name].kind == "folder":
            yield f"{entry.path}/", rules
    if len(folder.inputs) > MOST_FILES:
        message = f"the project has over {MOST_FILES:,} files"
        fix = f"Give the job a folder of its own, or name what it does not need in {IGNORE_FILE}."
        raise InputError([Problem(Place(str(folder.path)), message, fix)])


def _add(folder: Folder, entry: os.DirEntry[str], name: str) -> str | None:
    """Return why it cannot go. A link that leaves the folder goes as what it points to."""
    if entry.is_symlink():
        target, here = Path(os.path.realpath(entry)), Path(entry.path).parent
        if not os.path.exists(target):  # noqa: PTH110 (Path's raises for a loop)
            return BROKEN_LINK
        if target.is_relative_to(real := folder.path.resolve()) and not holds_home(real):
            relative = os.path.relpath(target, os.path.normpath(real / name / ".."))
            folder.inputs[name] = Input("link", 0o777, target=relative)
            return None
        if any(above.resolve().is_relative_to(target) for above in (here, *here.parents)):
            return "links to a folder above them"
        if holds_home(target):
            return WHOLE_HOME
        if not SECRET_NAMES.isdisjoint(target.parts):
            return _SECRET
    status = entry.stat()
    if stat.S_ISDIR(status.st_mode):
        folder.inputs[name] = Input("folder", status.st_mode & 0o777)
        return None
    if not stat.S_ISREG(status.st_mode):
        return "sockets, pipes and devices"
    return _add_file(folder, entry.path, name, status)


def _add_file(folder: Folder, path: str, name: str, status: os.stat_result) -> str | None:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (quicker, for many files)
        head = file.read(_HEAD_BYTES)
    if holds_secret(head) or (status.st_dev, status.st_ino) in folder.guarded:
        return _SECRET
    if re.match(rb"#![^\n]*\r\n", head):
        folder.windows_scripts.append(name)
    if head.startswith(b"#!") or name.endswith(_SCRIPT_SUFFIXES):
        folder.scripts.append(name)
    folder.has_machine_code |= head.startswith(b"\x7fELF")
    is_settled = time.time() - status.st_ctime > _SETTLED_SECONDS
    version = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    mode, size = status.st_mode & 0o777, status.st_size
    folder.inputs[name] = Input("file", mode, size, status.st_mtime, "", version * is_settled)
    return None


def _unwanted(entry: os.DirEntry[str], rules: Rules) -> str | None:
    if reason := _BY_NAME.get(entry.name):
        return reason
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
    if is_ignored(rules, entry.path, is_folder):
        return IGNORE_FILE
    if is_folder:
        names = {path.name for path in Path(entry.path).iterdir()}
        if not names.isdisjoint(("pyvenv.cfg", "conda-meta")):
            return ENVIRONMENT
        if NOTES in names and names - {".DS_Store"} <= OUR_NAMES:
            return "earlier results"
        if STUDY_NOTES in names and all(map(_OF_A_STUDY.fullmatch, names)):
            return "earlier results"
    return None
