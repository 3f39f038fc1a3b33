"""The paths that a job names, worked out on the laptop, so that the upload can bring them.

HTCondor's own dry run has the last word. What this misses, that reports as missing.
"""

from __future__ import annotations

import contextlib
import glob
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from kiso_htcondor.runs.project.arguments import appended_lines, assignments
from kiso_htcondor.runs.project.dag import is_dag, read_nodes
from kiso_htcondor.runs.project.folder import MOST_TEXT_BYTES
from kiso_htcondor.runs.project.macros import Conditions, Macros, assign, expanded, integer

Use = Literal["reads", "writes", "enters"]

_MOST_JOBS = 500_000
_MAY_LEAVE = re.compile(r"""\.\.|(?<![^\s=,"'(;])/""")
_INCLUDE = re.compile(r"(?i)include(?:\s+ifexist)?(?:\s*:\s*|\s+)([^\s:|]+)")
_QUEUE = re.compile(
    r"(?is)queue\b(?!\s*=)(?P<head>.*?)(?:\s(?P<word>in|from|matching)\b\s*(?:files\s|dirs\s)?\s*"
    r"(?:\[(?P<slice>-?\d*:-?\d*(?::[1-9]\d*)?)\])?(?P<items>.*))?"
)
_NAMES = re.compile(r"(?:^|[\s,])([A-Za-z_][\w\s,]*)$")
_DAG_FILE = re.compile(r"(?im)^[ \t]*(?:(CONFIG)|DOT|NODE_STATUS_FILE|JOBSTATE_LOG)[ \t]+(\S+)")
_FROM_INITIALDIR: dict[str, Use] = {
    **dict.fromkeys(("input", "transfer_input_files", "transfer_common_input"), "reads"),
    **dict.fromkeys(("container_image", "jar_files"), "reads"),
    **dict.fromkeys(("output", "error", "log"), "writes"),
}


class NamedPath(NamedTuple):
    use: Use
    path: str  # from the folder that the job is submitted from, or absolute


class NamedPaths:
    def __init__(
        self, folder: Path, job: str, arguments: Sequence[str], *, every: bool = False
    ) -> None:
        """Unless `every`, one job stands for all that can only name paths within the folder."""
        self.folder, self._every = folder, every
        self.paths: dict[NamedPath, None] = {}
        self.texts: dict[str, str] = {}  # of the files that HTCondor reads, by their paths
        if is_dag(job, text := self._text(job)):
            self._read_dag(job)
            return
        given = assignments(arguments)
        if "-queue" in arguments:
            text += "\nqueue " + " ".join(arguments[list(arguments).index("-queue") + 1 :])
        self._read_submit(text, "", given, appended_lines(arguments))

    def _note(self, use: Use, start: str, written: str) -> None:
        if not written or "://" in written or written.startswith("$"):
            return
        path = posixpath.normpath(posixpath.join(start, written))
        folder, name = posixpath.split(path)
        if "$" in folder:
            return
        self.paths[NamedPath("writes" if "$" in name else use, path)] = None

    def _glob(self, pattern: str, start: str = "") -> list[str]:
        return sorted(glob.glob(pattern, root_dir=self.folder / start))  # noqa: PTH207

    def _text(self, path: str) -> str:
        if (path := posixpath.normpath(path)) not in self.texts:
            self._note("reads", "", path)
            self.texts[path] = ""
            with contextlib.suppress(OSError, ValueError):
                if (self.folder / path).is_file():
                    with (self.folder / path).open(encoding="utf-8", errors="replace") as file:
                        self.texts[path] = file.read(MOST_TEXT_BYTES)
        return self.texts[path]

    def _read_dag(self, name: str) -> None:
        nodes, seen = read_nodes(name, self._text), set()
        for dag, start in {name: "", **{n.path: n.folder for n in nodes if n.is_dag}}.items():
            for is_config, written in _DAG_FILE.findall(self._text(dag)):
                self._note("reads" if is_config else "writes", start, written)
        for node in nodes:
            self._note("enters", "", node.folder)
            for script in node.scripts:
                self._note("reads", node.folder, script.written)
            if node.is_dag:
                continue
            text = self._text(node.path) if node.description is None else node.description
            macros = {key.lower(): value for key, value, _ in node.variables}
            values = " ".join(macros.values())
            varies = self._every or _MAY_LEAVE.search(values) or _leaves_by_macro(text)
            if varies or (node.folder, text) not in seen:
                seen.add((node.folder, text))
                appended = [f"{key} = {value}" for key, value, last in node.variables if last]
                macros |= {"job": node.name, "node_name": node.name}
                queue = "" if node.description is None else "\nqueue"
                self._read_submit(text + queue, node.folder, macros, appended)

    def _read_submit(self, text: str, start: str, given: Macros, appended: Sequence[str]) -> None:
        macros, first = dict(given), 0
        for line in self._statements(text, start, macros):
            if not (queue := _QUEUE.fullmatch(line)):
                assign(macros, line)
                continue
            for each in appended:
                assign(macros, each)
            count = integer(expanded(_NAMES.sub("", queue["head"]), macros)) or 1
            items = self._items(queue, start, macros)
            values = chain(macros.values(), *(item.values() for item in items))
            varies = self._every or any(map(_MAY_LEAVE.search, values))
            for number in range(min(len(items) * count, _MOST_JOBS if varies else 1)):
                row, step = divmod(number, count)
                numbers = dict.fromkeys(("process", "procid"), str(first + number))
                numbers |= {"step": str(step), "row": str(row), "itemindex": str(row)}
                self._read_job(start, {**numbers, **macros, **items[row]})
            first += len(items) * count

    def _statements(self, text: str, start: str, macros: Macros, depth: int = 0) -> Iterator[str]:
        lines = map(str.strip, re.sub(r"\\[ \t\r]*\n", " ", text).split("\n"))
        conditions = Conditions()
        for line in lines:
            if conditions.follow(line, macros) or not conditions.hold:
                continue
            if included := _INCLUDE.fullmatch(line):
                path = posixpath.join(start, expanded(included[1], macros))
                if depth < 10:
                    yield from self._statements(self._text(path), start, macros, depth + 1)
            elif _QUEUE.fullmatch(line) and line.count("(") > line.count(")"):
                rows = iter(lambda: next(lines, ")"), ")")
                yield "\n".join([line, *rows, ")"])
            elif line and not line.startswith("#"):
                yield line

    def _items(self, queue: re.Match[str], start: str, macros: Macros) -> list[Macros]:
        word, written = (queue["word"] or "").lower(), (queue["items"] or "").strip()
        names = re.findall(r"\w+", "".join(_NAMES.findall(queue["head"].lower()))) or ["item"]
        written, is_inline = expanded(written, macros), written.startswith("(")
        written = written[1:].removesuffix(")") if is_inline else written
        if not word or written.endswith("|"):
            return [{}]
        if word == "from":
            rows = (written if is_inline else self._text(posixpath.join(start, written))).split(
                "\n"
            )
        else:
            rows = re.split(r"[\s,]+", written)
        if word == "matching":
            rows = list(chain.from_iterable(self._glob(row, start) for row in rows if row))
        rows = [row for row in map(str.strip, rows) if row and not row.startswith("#")]
        chosen = rows[slice(*(int(n) if n else None for n in (queue["slice"] or ":").split(":")))]
        if word == "matching":  # a slice counts from the first match, so those before it go too
            for row in rows[: rows.index(chosen[-1]) + 1] if chosen else ():
                is_folder = (self.folder / start / row).is_dir()
                self._note("enters" if is_folder else "reads", start, row)
        cells = (
            re.split(r"\s*[\s,]\s*", row, maxsplit=len(names) - 1) if len(names) > 1 else [row]
            for row in chosen
        )
        return [dict(zip(names, row, strict=False)) for row in cells] or [{}]

    def _read_job(self, start: str, macros: Macros) -> None:
        def value(key: str) -> str:
            return expanded(macros.get(key, ""), macros).strip()

        home = posixpath.join(start, value("initialdir") or value("initial_dir"))
        self._note("enters", "", home)
        if value("transfer_executable").lower() not in ("false", "no", "f", "0"):
            self._note("reads", start, value("executable"))
        for key in _FROM_INITIALDIR.keys() & macros.keys():
            for path in value(key).strip('"').split(","):
                self._note(_FROM_INITIALDIR[key], home, path.strip())
        for remap in value("transfer_output_remaps").strip('"').split(";"):
            self._note("writes", home, remap.partition("=")[2].strip())


def _leaves_by_macro(text: str) -> bool:
    return "$" in text and bool(_MAY_LEAVE.search(text))
