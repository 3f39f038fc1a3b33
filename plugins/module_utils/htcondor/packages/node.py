"""The node's system, and the record on it of what we added."""

from __future__ import annotations

import contextlib
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterable, Iterator, NamedTuple

from .. import pending
from ..errors import ModuleError
from ..files import STATE, damaged_record, read_record, record_text, remove_if_empty, write

RECORD = STATE / "packages.json"
SCRATCH = STATE / "packages"
OS_RELEASE = Path("/etc/os-release")
DEVUAN_BASES = {"chimaera": "bullseye", "daedalus": "bookworm", "excalibur": "trixie"}


class System(NamedTuple):
    family: str  # debian, ubuntu or el
    major: str
    codename: str

    @classmethod
    def read(cls) -> System:
        """The package probe follows the same rules, in the shell."""
        lines = OS_RELEASE.read_text(encoding="utf-8").splitlines()
        pairs = (line.partition("=") for line in lines)
        fields = {name: value.strip("\"'") for name, _equals, value in pairs}
        kin = f"{fields.get('ID')} {fields.get('ID_LIKE', '')}".split()
        major = fields.get("VERSION_ID", "").split(".")[0]
        family: str | None = next((name for name in ("ubuntu", "debian") if name in kin), None)
        if {"rhel", "centos", "ol"}.intersection(kin) and re.fullmatch(r"[7-9]|1\d", major):
            family = "el"
        if family is None:
            raise ModuleError(
                "system_unsupported",
                f"there are no HTCondor packages for {fields.get('PRETTY_NAME', 'this system')}",
                "Use an image of Debian, Ubuntu or Enterprise Linux.",
            )
        codenames = (fields.get(f"{whose}_CODENAME") for whose in ("UBUNTU", "DEBIAN", "VERSION"))
        codename = next(filter(None, codenames), "")
        if fields.get("ID") == "devuan":
            codename = DEVUAN_BASES.get(codename, codename)
        return cls(family, major, codename)


def owe_restart() -> None:
    """On a node that `up` looks after, old daemons would outlive an upgrade that is cut short."""
    if RECORD.with_name("node.json").exists():
        pending.owe("restart")


@dataclass
class PackageRecord:
    """Files are noted before they are written, so that a killed run leaves none unnoted."""

    source: str | None = None
    asked: set[str] = field(default_factory=set)  # those of `packages` that we named
    packages: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    unavailable: set[str] = field(default_factory=set)  # optional, and not to be had

    @classmethod
    def read(cls) -> PackageRecord:
        stored = read_record(RECORD, "source", "asked", "packages", "files")
        lists = ("asked", "packages", "files", "unavailable")
        try:
            return cls(stored.get("source"), *(set(stored.get(key, ())) for key in lists))
        except TypeError as error:
            raise damaged_record(RECORD, error) from error

    def set_source(self, source: str) -> None:
        self.source = source
        self._save()

    @contextlib.contextmanager
    def asking_for(self, names: set[str], present: Callable[[], Iterable[str]]) -> Iterator[None]:
        """What fails to arrive is forgotten again: the user may then install it by hand."""
        self.asked.update(names)
        self.add_packages(names)
        try:
            yield
        except ModuleError:
            missing = names.difference(present())
            self.asked -= missing
            self.packages -= missing
            self._save()
            raise

    def add_packages(self, names: Iterable[str]) -> None:
        self.packages.update(names)
        self._save()

    def set_unavailable(self, names: Iterable[str]) -> None:
        self.unavailable = set(names)
        self._save()

    def write_file(self, path: Path, content: bytes) -> None:
        self.files.add(str(path))
        self._save()
        write(path, content)

    def remove_file(self, path: Path) -> None:
        if str(path) in self.files:
            with contextlib.suppress(FileNotFoundError):
                path.unlink()
            self.files.remove(str(path))
            self._save()

    @contextlib.contextmanager
    def undoing_files_on_failure(self) -> Iterator[None]:
        """A repository that does not work would break the node's every later update."""
        before = {path: path.read_bytes() for path in map(Path, self.files) if path.exists()}
        try:
            yield
        except ModuleError:
            for path in set(map(Path, self.files)) - set(before):
                self.remove_file(path)
            for path, content in before.items():
                self.write_file(path, content)
            raise

    def remove_everything(self) -> None:
        for name in sorted(self.files):
            self.remove_file(Path(name))
        shutil.rmtree(SCRATCH, ignore_errors=True)
        RECORD.unlink()
        remove_if_empty(STATE)

    def _save(self) -> None:
        stored = {
            "source": self.source,
            "asked": sorted(self.asked),
            "packages": sorted(self.packages),
            "files": sorted(self.files),
            "unavailable": sorted(self.unavailable),
        }
        write(RECORD, record_text(stored).encode())
