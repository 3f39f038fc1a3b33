"""Which files of a project go to the pool."""

from __future__ import annotations

import hashlib
import io
import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from kiso_htcondor.load.report import listed
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.on_node.run_folders import name_from, top_folder
from kiso_htcondor.runs.project.ignore_file import Rules

BROKEN_LINK, ENVIRONMENT, WHOLE_HOME = "broken links", "virtual environments", "a whole home folder"
MOST_TEXT_BYTES = 1 << 26


@dataclass(frozen=True)
class Input:
    kind: str  # file, folder or link
    mode: int
    size: int = 0
    modified: float = 0
    target: str = ""
    version: str = ""  # differs once the file has changed; empty if that cannot be relied on


@dataclass
class Folder:
    """The one that a job is submitted from. A name that starts with `..` lies beyond it."""

    path: Path
    inputs: dict[str, Input] = field(default_factory=dict)  # by relative path
    left_out: dict[str, str] = field(default_factory=dict)  # to the reason
    scripts: list[str] = field(default_factory=list)
    windows_scripts: list[str] = field(default_factory=list)
    has_machine_code: bool = False
    on_disk: dict[str, str] = field(default_factory=dict)  # of inputs that go by another name
    ignore_rules: Rules = field(default_factory=list)
    contents: dict[str, bytes] = field(default_factory=dict)  # that differ from the disk's
    originals: dict[str, str] = field(default_factory=dict)  # the hashes that those have here
    digests: dict[str, str] = field(default_factory=dict)  # by version, or else by name
    on_node: str = ""  # its path there, once that is known
    guarded: set[tuple[int, int]] = field(default_factory=set)  # credentials, whatever their names
    listings: dict[str, dict[str, os.DirEntry[str]]] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        return [name for name, given in self.inputs.items() if given.kind == "file"]

    def guard(self, credentials: Collection[Path]) -> None:
        found = (file.stat() for file in filter(os.path.exists, credentials))
        self.guarded |= {(status.st_dev, status.st_ino) for status in found}

    def name_of_local(self, path: Path) -> str:
        return name_from(str(self.path), os.path.normpath(path))

    def name_of(self, written: str) -> str:
        """An absolute path that is not in the project stays as it is."""
        path = posixpath.normpath(written)
        if self.on_node and f"{path}/".startswith(f"{top_folder(self.on_node)}/"):
            return name_from(self.on_node, path)
        if not self.on_node and f"{path}/".startswith(f"{self.path}/"):
            return name_from(str(self.path), path)
        return path

    def source(self, name: str) -> Path:
        return self.path / self.on_disk.get(name, name)

    def open(self, name: str) -> IO[bytes]:
        if name in self.contents:
            return io.BytesIO(self.contents[name])
        return self.source(name).open("rb", buffering=0)

    def text(self, name: str) -> str:
        """Empty for what is no file of the upload. Any bytes come back the same from `rewrite`."""
        name = self.target_of(name) if self.is_link(name) else name
        if name not in self.inputs or self.inputs[name].kind != "file":
            return ""
        with self.open(name) as file:
            return file.read(min(self.inputs[name].size, MOST_TEXT_BYTES)).decode(
                errors="surrogateescape"
            )

    def add_text(self, name: str, text: str, *, executable: bool = False) -> None:
        self.inputs[name] = Input("file", 0o755 if executable else 0o644, modified=time.time())
        self.scripts += [name] * executable
        self._set(name, text)

    def rewrite(self, name: str, text: str) -> None:
        self.originals[name] = self.original_digest(name)
        self._set(name, text)

    def _set(self, name: str, text: str) -> None:
        self.contents[name] = text.encode(errors="surrogateescape")
        self.inputs[name] = replace(self.inputs[name], size=len(self.contents[name]), version="")

    def digest(self, name: str) -> str:
        if name in self.contents:
            return hashlib.sha256(self.contents[name]).hexdigest()
        given = self.inputs[name]
        if (key := given.version or f"./{name}") not in self.digests:
            self.digests[key] = digest_of(self.source(name), given.size)
        return self.digests[key]

    def original_digest(self, name: str) -> str:
        return self.originals.get(name) or self.digest(name)

    def is_link(self, name: str) -> bool:
        return name in self.inputs and self.inputs[name].kind == "link"

    def target_of(self, link: str) -> str:
        return self.name_of_local(self.path / link / ".." / self.inputs[link].target)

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
        above = (str(each) for each in Path(name).parents if each.name != "..")
        return next(filter(None, map(self.left_out.get, (name, *above))), None)

    def omissions(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for name, reason in sorted(self.left_out.items()):
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            yield f"left out ({reason}): {listed(names)}"
