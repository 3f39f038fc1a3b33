"""Which files of the job's folder go to the pool."""

from __future__ import annotations

import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.condor.foreign_tokens import HEADING
from kiso_htcondor.load.report import Report, listed
from kiso_htcondor.load.text import UnreadableError, locate, read_text
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.store.output import NOTES, OUR_NAMES

IGNORE_FILE = ".kisoignore"
BROKEN_LINK = "broken links"
MOST_FILES = 500_000
_HEAD_BYTES = 16384
_SECRET = "credentials"
_BY_NAME = {
    **dict.fromkeys((".git", ".hg", ".svn"), "version control"),
    **dict.fromkeys(("__pycache__", ".ipynb_checkpoints", ".DS_Store"), "caches"),
    **dict.fromkeys((".ssh", ".gnupg", ".aws", ".netrc", ".vagrant", ".git-credentials"), _SECRET),
    **dict.fromkeys(("tokens.d", "passwords.d", "fabric_rc", "clouds.yaml"), _SECRET),
}
_JWT = rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
# Each has a plain word, which is quicker to look for than its pattern.
_SECRETS = {
    b"PRIVATE KEY": re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/:-]{4}"),
    b"PuTTY-User": re.compile(rb"\APuTTY-User-Key-File"),
    b"eyJ": re.compile(rb'(?m)(^|token"\s*:\s*")' + _JWT),
    HEADING.encode(): re.compile(rb"eyJ[\w-]{8}"),  # as `invite` wrote it, however it was pasted
    b'"refresh_token"': re.compile(rb'"refresh_token"\s*:\s*"[^"]'),
    b"OS_": re.compile(
        rb"(?m)^\s*(export\s+)?OS_(PASSWORD|TOKEN|APPLICATION_CREDENTIAL_SECRET)=[\"']?[^\s\"'$]"
    ),
}

Rules = list[tuple[str, GitIgnoreSpec]]  # by folder
Identity = tuple[int, int]  # of a file, whatever its name


@dataclass(frozen=True)
class Input:
    kind: str  # file, folder or link
    mode: int
    size: int = 0
    modified: float = 0
    target: str = ""


@dataclass
class Folder:
    path: Path
    inputs: dict[str, Input] = field(default_factory=dict)  # by relative path
    left_out: dict[str, str] = field(default_factory=dict)  # to the reason
    windows_scripts: list[str] = field(default_factory=list)
    on_disk: dict[str, str] = field(default_factory=dict)  # of inputs that go by another name
    ignore_rules: Rules = field(default_factory=list)

    def source(self, name: str) -> Path:
        return self.path / self.on_disk.get(name, name)

    def target_of(self, link: str) -> str:
        return posixpath.normpath(posixpath.join(link, "..", self.inputs[link].target))

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        """The links to what is left out go too, since they would lead nowhere on the pool."""
        for name, reason in reasons.items():
            del self.inputs[name]
            self.left_out[name] = reason
        for name in [name for name, given in self.inputs.items() if given.kind == "link"]:
            if why := self.why_left_out(self.target_of(name)):
                del self.inputs[name]
                self.left_out[name] = why

    def why_left_out(self, name: str) -> str | None:
        names = (name, *map(str, Path(name).parents))
        return next(filter(None, map(self.left_out.get, names)), None)

    def omissions(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for name, reason in sorted(self.left_out.items()):
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            yield f"left out ({reason}): {listed(names)}"


def credential_files(experiment: Experiment) -> set[Path]:
    """Those that the file names, whatever they hold, and those that FABRIC's names in turn."""
    written = {node.settings.get(key) for node in experiment.nodes for key in ("rc_file", "key")}
    files = {locate(name, experiment.path.parent) for name in written if isinstance(name, str)}
    for file in list(filter(os.path.isfile, files)):
        if os.access(file, os.R_OK):
            text = file.read_text(errors="replace")
            for name in re.findall(r"FABRIC_\w*(?:LOCATION|KEY_FILE)=[\"']?([^\"'\n]+)", text):
                files.add(locate(os.path.expandvars(name.strip()), file.parent))
    return files | experiment.token_files


def read_folder(path: Path, credentials: Collection[Path]) -> Folder:
    folder, waiting = Folder(path), [("", Rules())]
    secret = {_identity(file.stat()) for file in filter(os.path.exists, credentials)}
    try:
        while waiting:
            waiting += _read_one(folder, *waiting.pop(), secret)
    except OSError as error:
        message = f"it cannot be read: {error.strerror}"
        fix = f"Mend that, or name it in {IGNORE_FILE}."
        raise InputError([Problem(Place(str(error.filename)), message, fix)]) from error
    folder.leave_out({})
    return folder


def _read_one(
    folder: Folder, prefix: str, rules: Rules, secret: set[Identity]
) -> Iterator[tuple[str, Rules]]:
    """Yield the subfolders that are yet to be read."""
    with os.scandir(folder.path / prefix) as listing:
        entries = {entry.name: entry for entry in listing}
    if IGNORE_FILE in entries:
        rules = [(prefix, _rules(Path(entries[IGNORE_FILE].path))), *rules]
        folder.ignore_rules.append(rules[0])
    for entry in entries.values():
        name = prefix + entry.name
        if NOTES in entries and entry.name in OUR_NAMES:
            folder.left_out[name] = "earlier results"
        elif reason := _unwanted(entry, name, rules) or _add(folder, entry, name, secret):
            folder.left_out[name] = reason
        elif folder.inputs[name].kind == "folder":
            yield f"{name}/", rules
    if len(folder.inputs) > MOST_FILES:
        message = f"the job's folder has over {MOST_FILES:,} files"
        fix = f"Give the job a folder of its own, or name what it does not need in {IGNORE_FILE}."
        raise InputError([Problem(Place(str(folder.path)), message, fix)])


def _add(folder: Folder, entry: os.DirEntry[str], name: str, secret: set[Identity]) -> str | None:
    """Return why it cannot go. A link that leaves the folder goes as what it points to."""
    if entry.is_symlink():
        target, here = Path(os.path.realpath(entry)), Path(entry.path).parent
        if not os.path.exists(target):  # noqa: PTH110 (Path's raises for a loop)
            return BROKEN_LINK
        if target.is_relative_to(real := folder.path.resolve()):
            relative = os.path.relpath(target, (real / name).parent)
            folder.inputs[name] = Input("link", 0o777, target=relative)
            return None
        if any(above.resolve().is_relative_to(target) for above in (here, *here.parents)):
            return "links to a folder above them"
    status = entry.stat()
    if stat.S_ISDIR(status.st_mode):
        folder.inputs[name] = Input("folder", status.st_mode & 0o777)
        return None
    if not stat.S_ISREG(status.st_mode):
        return "sockets, pipes and devices"
    with open(entry.path, "rb", buffering=0) as file:  # noqa: PTH123 (quicker, for many files)
        head = file.read(_HEAD_BYTES)
    holds_secret = any(word in head and pattern.search(head) for word, pattern in _SECRETS.items())
    if holds_secret or _identity(status) in secret:
        return _SECRET
    if re.match(rb"#![^\n]*\r\n", head):
        folder.windows_scripts.append(name)
    mode = status.st_mode & 0o777
    folder.inputs[name] = Input("file", mode, status.st_size, status.st_mtime)
    return None


def _unwanted(entry: os.DirEntry[str], name: str, rules: Rules) -> str | None:
    if reason := _BY_NAME.get(entry.name):
        return reason
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
    for prefix, spec in rules:  # the nearest file decides
        ignored = _is_ignored(spec, name[len(prefix) :], is_folder)
        if ignored:
            return IGNORE_FILE
        if ignored is not None:
            break
    if is_folder:
        names = {path.name for path in Path(entry.path).iterdir()}
        if not names.isdisjoint(("pyvenv.cfg", "conda-meta")):
            return "virtual environments"
        if NOTES in names and names - {".DS_Store"} <= OUR_NAMES:
            return "earlier results"
    return None


def _is_ignored(spec: GitIgnoreSpec, name: str, is_folder: bool) -> bool | None:
    if not is_folder:
        return spec.check_file(name).include
    # `check_file` is for files: it would let `*` win over a later `!*/`.
    patterns = (p for p in reversed(list(spec.patterns)) if p.include is not None)
    for pattern in patterns:
        only_within = str(pattern.pattern).rstrip().endswith("/**")
        if pattern.match_file(name if only_within else f"{name}/"):
            return bool(pattern.include)
    return None


def _rules(file: Path) -> GitIgnoreSpec:
    try:
        lines = read_text(file, str(file), 1 << 20, Report()).split("\n")
    except UnreadableError as error:
        problem = Problem(Place(str(file), error.line), f"cannot read it: {error}", error.fix)
        raise InputError([problem]) from error
    for number, line in enumerate(lines, 1):
        try:
            GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error) as error:
            fix = "Write it as in a .gitignore file."
            problem = Problem(Place(str(file), number), f"{line!r} is not a pattern", fix)
            raise InputError([problem]) from error
    return GitIgnoreSpec.from_lines(lines)


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino
