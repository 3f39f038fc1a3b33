"""Making the laptop's paths in a job's files point to the pool. Only the pool's copies change."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from kiso_htcondor.runs.project.folder import ENVIRONMENT, Folder
from kiso_htcondor.runs.project.layout import Layout
from kiso_htcondor.runs.project.scan import is_environment

_START = r"(?<![\w.$)}/~-])"
_FROM_A_SLASH = re.compile(_START + r"(?=(/.{0,4096}))")
_BOUNDARY = re.compile(r"""[/\s"',;=:)|&<>`$]|$""")
_WITH_PROGRAMS = re.compile(r"""(?<![^\s"'=:,;!(|&`])[^\s"'=:,;!(|&`]{1,4096}(?=/bin/)""")
_HOME = re.compile(r"~|\$HOME|\$\{HOME\}|\$ENV\(HOME\)")
_BARE_EXECUTABLE = re.compile(r"(?im)^([ \t]*executable[ \t]*=[ \t]*)([\w.+-]+)(?=[ \t\r]*$)")
_BARE_SCRIPT = re.compile(
    r"(?im)^([ \t]*SCRIPT[ \t]+(?:PRE|POST|HOLD)[ \t]+\S+[ \t]+)([\w.+-]+)(?!\S)"
)


def laptop_environments(folder: Folder, texts: Iterable[str], paths: Iterable[str]) -> set[str]:
    """Each way in which the texts and the named paths spell a virtual environment."""
    spellings = {found for text in texts for found in _WITH_PROGRAMS.findall(text)}
    spellings |= {path.rpartition("/bin/")[0] for path in paths if "/bin/" in path}
    spellings |= {str(folder.path / n) for n, why in folder.left_out.items() if why == ENVIRONMENT}
    home = str(Path.home())
    return {
        s for s in spellings if s and is_environment(folder.path / _HOME.sub(lambda _: home, s))
    }


def bare_programs(text: str) -> set[str]:
    """Those that a submit file or DAG names without a folder."""
    return {name for form in (_BARE_EXECUTABLE, _BARE_SCRIPT) for _, name in form.findall(text)}


class Relocation:
    def __init__(self, layout: Layout, texts: Iterable[str]) -> None:
        moved = self._trees = layout.moved
        self._folder, self._staying = layout.folder, layout.pools_own
        # A macro may hold the rest of a path, so the longest start of it that is written moves.
        written = {start for text in texts for start in self._starts_in(text)} if moved else set()
        self._starts: set[str] = set()
        for path in (
            path for path, name in moved.items() if name.strip("./") and path not in written
        ):
            starts = (path[:end] for end in range(len(path) - 1, 1, -1))
            self._starts.update(next(([start] for start in starts if start in written), ()))
        self._elsewhere: dict[str, str] = {}
        self._programs: dict[str, str] = {}

    def replace_with(self, path: str, spellings: Iterable[str]) -> None:
        self._elsewhere |= dict.fromkeys(spellings, path)

    def find_in(self, folder: str, programs: Collection[str]) -> None:
        self._programs |= {p: f"{folder}/{p}" for p in programs if p not in self._folder.inputs}

    def of(self, text: str) -> str:
        if self._elsewhere:
            longest_first = map(re.escape, sorted(self._elsewhere, key=len, reverse=True))
            pattern = rf"{_START}(?:{'|'.join(longest_first)})(?![\w.-])"
            text = re.sub(pattern, lambda found: self._elsewhere[found[0]], text)
        pieces, done = list[str](), 0
        for found in _FROM_A_SLASH.finditer(text) if self._trees else ():
            if found.start() >= done and (path := self._moved_start(found[1])):
                pieces += text[done : found.start()], self._on_node(path)
                done = found.start() + len(path)
        return "".join(pieces) + text[done:]

    def of_description(self, text: str) -> str:
        """HTCondor and DAGMan do not look for a program on the PATH."""
        text = self.of(text)
        for form in (_BARE_EXECUTABLE, _BARE_SCRIPT):
            text = form.sub(lambda found: found[1] + self._programs.get(found[2], found[2]), text)
        return text

    def _moved_start(self, rest: str) -> str | None:
        for end in reversed([boundary.start() for boundary in _BOUNDARY.finditer(rest)]):
            path, after = rest[:end], rest[end : end + 2]
            if path in self._staying and not after.startswith("/"):
                return None
            if path in self._trees or (path in self._starts and not re.match(r"/[^$]", after)):
                return path
        return None

    def _on_node(self, path: str) -> str:
        name = self._trees.get(path) or os.path.relpath(path, self._folder.path)
        return posixpath.normpath(f"{self._folder.on_node}/{name}") + "/" * path.endswith("/")

    @staticmethod
    def _starts_in(text: str) -> set[str]:
        return {
            rest[: end.start()]
            for rest in set(_FROM_A_SLASH.findall(text))
            for end in _BOUNDARY.finditer(rest)
            if re.match(r'/?\$|"|\s*$', rest[end.start() :])
        }
