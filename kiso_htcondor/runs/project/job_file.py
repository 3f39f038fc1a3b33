"""The submit file or DAG on the laptop. HTCondor parses it; this only finds lines and names."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.runs.project.dag import NODE_LINE, SCRIPT_LINE, is_dag, read_nodes
from kiso_htcondor.runs.project.folder import Folder
from kiso_htcondor.runs.project.ignore_file import IGNORE_FILE
from kiso_htcondor.runs.project.old_dag_files import old_dag_files
from kiso_htcondor.runs.project.unicode_names import spell_as_written

_INCLUDE = re.compile(r"(?im)^[ \t]*include(?:[ \t]*:[ \t]*|[ \t]+)([^\s:|]+)[ \t\r]*$")
_USES = {
    **dict.fromkeys(("initialdir", "initial_dir"), "enters"),
    **dict.fromkeys(("input", "transfer_input_files", "transfer_common_input"), "reads"),
    **dict.fromkeys(("output", "error", "log"), "writes"),
    **dict.fromkeys(("executable", "container_image"), "uses"),
}


@dataclass(frozen=True)
class Line:
    place: Place
    text: str
    start: str  # the folder that its relative paths start from

    @property
    def key(self) -> str:
        return self.text.partition("=")[0].strip().lower()

    @property
    def value(self) -> str:
        return self.text.partition("=")[2].strip()


class JobFile:
    """With the files that it names in turn: a DAG's submit files, and what they include."""

    def __init__(self, path: Path, folder: Folder, arguments: Sequence[str] = ()) -> None:
        """The folder's inputs become those that this job is to get."""
        name = folder.name_of_local(path.parent.resolve() / path.name)
        self.folder = folder
        self._shown = path.parent if name == path.name else Path(os.path.relpath(folder.path))
        self.name = spell_as_written(folder, name, arguments)
        if reason := folder.why_left_out(self.name):
            fix = f"Take it out of {IGNORE_FILE}, or any credential out of it."
            raise InputError([Problem(self.place(), f"it is left out ({reason})", fix)])
        self.is_dag = is_dag(self.name, self.text_of(self.name))
        self.reread(arguments)
        if self.is_dag:
            inner = {node.path for node in self.nodes if node.is_dag}
            files = [name for name, given in folder.inputs.items() if given.kind != "folder"]
            folder.leave_out(dict(old_dag_files(files, self.name, inner, arguments)))

    def reread(self, arguments: Sequence[str]) -> None:
        """Once the folder has other texts for it."""
        self.arguments = list(arguments)
        self._texts: dict[str, tuple[str, str]] = {}
        self._read(self.name, "")
        text_of, name_of = cache(self.text_of), self.folder.name_of
        self.nodes = read_nodes(self.name, text_of, name_of) if self.is_dag else []
        for name, start in dict.fromkeys((node.path, node.folder) for node in self.nodes):
            self._read(name, start)

    @classmethod
    def elsewhere(cls, name: str, arguments: Sequence[str]) -> JobFile:
        """One that only the submit node has, so that no line of it can be found."""
        return cls(Path(name), Folder(Path.cwd()), arguments)

    def place(self, name: str | None = None, line: int = 0) -> Place:
        return Place(os.path.normpath(self._shown / self.folder.name_of(name or self.name)), line)

    def lines(self) -> Iterator[Line]:
        for name, (text, start) in self._texts.items():
            for number, line in enumerate(text.split("\n"), 1):
                if line.strip() and not line.lstrip().startswith("#"):
                    yield Line(self.place(name, number), line.strip(), start)

    def is_conditional(self, line: Line) -> bool:
        before = (n.text.lower() for n in self.lines() if n.place < line.place)
        words = Counter(text.split()[0] for text in before)
        return words["if"] > words["endif"]

    def find(self, *words: str) -> Place:
        """The first line that has the first of the words that any has."""
        for word in filter(None, words):
            pattern = re.compile(rf"(?<![\w.-]){re.escape(word)}(?![\w.-])")
            for line in self.lines():
                if pattern.search(line.text):
                    return line.place
        return self.place()

    def find_path(self, path: str, use: str) -> Place:
        """A macro may hold any part of it."""
        parents = [str(parent) for parent in Path(path).parents if parent.name]
        if (place := self.find(path, *parents, posixpath.basename(path))).line:
            return place
        made = (line for line in self.lines() if _USES.get(line.key) == use and "$" in line.text)
        return next((line.place for line in made), place)

    def text_of(self, name: str) -> str:
        return self.folder.text(self.folder.name_of(name))

    def written_paths(self) -> Iterator[tuple[str, str, str]]:
        """For a DAG, whose jobs cannot be tried: each use, path, and path from the job's folder."""
        for line in self.lines():
            named = []
            if node := NODE_LINE.match(line.text):
                named = [("enters", node["dir"] or "."), ("reads", node["file"])]
            elif script := SCRIPT_LINE.match(line.text):
                named = [("reads", script["file"])]
            elif use := _USES.get(line.key):
                named = [(use, path.strip()) for path in line.value.split(",")]
            for use, path in named:
                fixed = path.rpartition("/")[0] if "$" in path else path
                if fixed and "$" not in fixed and "://" not in path:
                    start = node["dir"] if node and node["dir"] and use == "reads" else ""
                    found = posixpath.join(line.start, start, fixed)
                    yield ("enters" if fixed != path else use), fixed, found

    def _read(self, name: str, start: str) -> None:
        name = self.folder.name_of(name)
        if name in self._texts or name not in self.folder.inputs:
            return
        text = self.folder.text(name)
        self._texts[name] = text, start
        for included in _INCLUDE.findall(text):
            self._read(posixpath.join(start, included), start)
