"""Where a job is submitted from, and what goes along from beyond that folder."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.runs.project.folder import WHOLE_HOME, Folder
from kiso_htcondor.runs.project.named_paths import NamedPath, NamedPaths
from kiso_htcondor.runs.project.scan import add_named, holds_home, is_environment, read_folder

_ABSOLUTE = re.compile(r"""(?<![\w.$)}/~-])/[^\s"',;=:$]+""")
_INTERPRETER = re.compile(r"/.*/bin/python[0-9.]*")
_SYSTEM = re.compile(
    r"/(usr|s?bin|lib\w*|opt/homebrew|Library|Applications|System)/"
)  # no node runs it
_MOST_SPELLINGS = 1000


def submit_folder(job: Path, arguments: Sequence[str]) -> Path:
    """The job's own, unless the paths that it names are there only from the current folder."""
    own, current = job.parent.resolve(), Path.cwd()
    if own == current:
        return own

    def found_from(folder: Path) -> set[NamedPath]:
        name = os.path.relpath(own / job.name, folder)
        named = NamedPaths(folder, name, arguments).paths
        relative = (each for each in named if each.path != name and each.path[0] != "/")
        return {n for n in relative if _needed(n) not in ("", ".") and _exists(folder, _needed(n))}

    return current if found_from(current) > found_from(own) else own


class Layout:
    """Its `folder` lacks the absolute paths beyond it until `take_absolute`."""

    def __init__(
        self,
        path: Path,
        job: str | None,
        arguments: Sequence[str],
        root: Path | None,
        credentials: Collection[Path],
    ) -> None:
        """`path` is the folder that the `job` is submitted from. A command has no job."""
        self.only_named = holds_home(path) and job is not None and not root
        if holds_home(root or path) and not self.only_named:
            fix = "Give the project a folder of its own."
            raise InputError(
                [Problem(Place(str(root or path)), f"it would bring {WHOLE_HOME}", fix)]
            )
        self.folder = Folder(path) if self.only_named else read_folder(path, credentials, root)
        self.folder.guard(credentials)
        named = NamedPaths(path, job, arguments, every=self.only_named) if job else None
        self.texts = named.texts if named else {}
        self.named = list(named.paths) if named else []
        self.top = root or path
        self.reaches_out = self.top != path
        self.moved: dict[str, str] = {}  # absolute paths that mean the upload, to their names in it
        self.pools_own: set[str] = set()  # and those that mean the submit node's
        self.interpreters: set[str] = set()  # the laptop's, which no node can run
        self._spellings = {str(self.top): self.folder.name_of_local(self.top), str(path): "."}
        self.learn_spellings([*self.texts.values(), *arguments])
        for each in self.named:
            if not each.path.startswith("/"):
                self.reaches_out |= f"{each.path}/".startswith("../")
                self._take(each, self.folder.name_of_local(path / each.path))

    def learn_spellings(self, texts: Sequence[str]) -> None:
        """Through a link, as macOS's /tmp is, a folder has other paths than its real one."""
        mentions = {found for text in texts for found in _ABSOLUTE.findall(text)}
        mentions |= {each.path for each in self.named if each.path.startswith("/")}
        folders = sorted({above for mention in mentions for above in _upwards(mention)}, key=len)
        real = dict(self._spellings)
        for folder in folders[:_MOST_SPELLINGS]:
            if "\0" not in folder and (name := real.get(os.path.realpath(folder))):
                self._spellings[folder] = name

    def was_at(self, path: str, root: str | None) -> None:
        """For a project that has since moved, or is another computer's copy."""
        self._spellings.setdefault(path, ".")
        if root:
            self._spellings.setdefault(posixpath.normpath(f"{path}/{root}"), root)

    @property
    def doubtful(self) -> list[str]:
        """The absolute paths that mean the pool's own, if its submit node has them."""
        named = (self._anchor(each) for each in self.named if each.path.startswith("/"))
        return sorted({*self._spellings, *filter(None, named)})

    def take_absolute(self, on_node: Collection[str]) -> None:
        self.moved = {path: name for path, name in self._spellings.items() if path not in on_node}
        for each in self.named:
            anchor = self._anchor(each) if each.path.startswith("/") else None
            if anchor == each.path and anchor in on_node:
                self.pools_own.add(anchor)
            if not anchor or anchor in on_node:
                continue
            within = next(filter(self._spellings.get, _upwards(each.path)), None)
            if _INTERPRETER.fullmatch(anchor):
                self.interpreters.add(anchor)
            elif within:
                self.moved[within] = self._spellings[within]
                self._take(each, posixpath.normpath(self.moved[within] + each.path[len(within) :]))
            elif not _SYSTEM.match(each.path):
                self.reaches_out = True
                self.moved[each.path] = self.folder.name_of_local(Path(each.path))
                self._take(each, self.moved[each.path])

    def folder_on_node(self, top: str) -> str:
        """Beneath the run's folder, every path is as it is on the laptop."""
        return f"{top}{self.folder.path}" if self.reaches_out else top

    def _anchor(self, named: NamedPath) -> str | None:
        """What of it is there now: itself, or the folder that it is to be made in."""
        if any(map(is_environment, _upwards(named.path))):
            return None
        wanted = (_needed(named), posixpath.dirname(named.path))
        return next((path for path in wanted if path != "/" and _exists(Path(), path)), None)

    def _take(self, named: NamedPath, name: str) -> None:
        if not (self.only_named or f"{name}/".startswith("../")):
            return
        is_there = named.use != "writes" and _exists(self.folder.path, name)
        name = name if is_there else posixpath.normpath(posixpath.join(name, ".."))
        if _exists(self.folder.path, name):
            add_named(self.folder, name, with_content=is_there and named.use == "reads")


def _needed(named: NamedPath) -> str:
    return posixpath.dirname(named.path) if named.use == "writes" else named.path


def _exists(folder: Path, name: str) -> bool:
    return os.path.exists(folder / name)  # noqa: PTH110 (Path's raises for a name that is too long)


def _upwards(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = posixpath.dirname(path)
