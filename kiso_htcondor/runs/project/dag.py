"""A DAG's nodes, as far as the checks before a run need them. DAGMan is the real parser."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

NODE_LINE = re.compile(
    r"(?im)^[ \t]*(?P<word>JOB|NODE|FINAL|SERVICE|PROVISIONER|SPLICE|SUBDAG[ \t]+EXTERNAL)"
    r"[ \t]+(?P<node>[^\s=:]\S*)[ \t]+(?P<file>[^\s=]\S*)(?:.*[ \t]DIR[ \t]+(?P<dir>\S+))?"
)
SCRIPT_LINE = re.compile(
    r"(?i)\s*SCRIPT\s+(?:DEFER\s+\S+\s+\S+\s+|DEBUG\s+\S+\s+\S+\s+)*"
    r"(?P<when>PRE|POST|HOLD)\s+(?P<node>\S+)\s+(?P<file>\S+)"
)
_DESCRIPTION = re.compile(r"(?i)SUBMIT-DESCRIPTION\s+(\S+)")
_OPENS_BLOCK = re.compile(
    r"(?i)(?:JOB|NODE|FINAL|SERVICE|PROVISIONER|SUBMIT-D)\S*\s+\S+\s+(\{|@=\S+)"
)
_VARS = re.compile(r"(?i)VARS\s+(\S+)\s+(?:(PREPEND|APPEND)\s+)?(.*)")
_VARIABLE = re.compile(r'([+\w.]+)\s*=\s*"((?:[^"\\]|\\.)*)"')
_CHILDREN = re.compile(r"(?i)(?:PARENT\s.*?\sCHILD|CONNECT\s+\S+)\s(.*)")
_INCLUDE = re.compile(r"(?i)INCLUDE\s+(\S+)")


@dataclass(frozen=True)
class Script:
    when: str  # PRE, POST or HOLD
    written: str
    dag: str
    line: int


@dataclass
class Node:
    kind: str  # the line's first word
    name: str
    folder: str  # from the job's folder
    file: str
    dag: str  # the file that has its line
    line: int
    description: str | None = None  # if the DAG holds it, and no file
    runs: bool = True
    is_first: bool = False  # nothing of the run comes before it
    variables: list[tuple[str, str, bool]] = field(default_factory=list)  # and whether appended
    scripts: list[Script] = field(default_factory=list)
    name_of: Callable[[str], str] = field(default=posixpath.normpath, repr=False)

    @property
    def path(self) -> str:
        return self.locate(self.file)

    @property
    def is_dag(self) -> bool:
        return self.kind in ("SPLICE", "SUBDAG")

    @property
    def submits_at_once(self) -> bool:
        """So whatever it reads must be there from the start."""
        return self.is_first and all(script.when != "PRE" for script in self.scripts)

    def locate(self, written: str) -> str:
        return self.name_of(posixpath.join(self.folder, written))


def is_dag(name: str, text: str) -> bool:
    has_nodes = NODE_LINE.search(text) and not re.search(r"(?im)^\s*queue\b", text)
    return name.lower().endswith(".dag") or bool(has_nodes)


def read_nodes(
    name: str, text_of: Callable[[str], str], name_of: Callable[[str], str] = posixpath.normpath
) -> list[Node]:
    """With those of its splices and sub-DAGs. `text_of` is empty for a file that is not there.

    `name_of` gives a path's name among the uploaded files.
    """
    nodes = list(_nodes(text_of, [name], "", "", is_first=True))
    for node in nodes:
        node.name_of = name_of
    return nodes


def _nodes(
    text_of: Callable[[str], str], within: list[str], start: str, scope: str, *, is_first: bool
) -> Iterator[Node]:
    """DAGMan puts a splice's name, the `scope`, before those of its nodes."""
    lines = list(_lines(text_of, within, start))
    nodes, descriptions, children = {}, {}, set[str]()
    for dag, number, line, block in lines:
        if found := NODE_LINE.match(line):
            folder = posixpath.join(start, found["dir"] or "")
            kind = found["word"].split()[0].upper()
            node = Node(kind, found["node"], folder, found["file"], dag, number, block)
            node.runs = not {"NOOP", "DONE"} & set(line[found.end("file") :].upper().split())
            nodes[node.name] = node
        elif found := _DESCRIPTION.match(line):
            descriptions[found[1]] = block
        elif found := _CHILDREN.match(line):
            children.update(found[1].split())
    for dag, number, line, _ in lines:
        _apply(nodes, dag, number, line)
    is_first &= all(node.kind != "PROVISIONER" for node in nodes.values())
    for node in nodes.values():
        node.description = descriptions.get(node.file, node.description)
        waits = node.name in children or node.kind in ("FINAL", "SERVICE")
        node.is_first = is_first and node.runs and not waits
        node.name = scope + node.name
        yield node
        if node.is_dag and node.runs and node.path not in within:
            inner = [*within, node.path]
            own = f"{node.name}+" if node.kind == "SPLICE" else ""
            yield from _nodes(text_of, inner, node.folder, own, is_first=node.submits_at_once)


def _apply(nodes: dict[str, Node], dag: str, number: int, line: str) -> None:
    def named(name: str) -> list[Node]:
        if name.upper() == "ALL_NODES":
            return [node for node in nodes.values() if node.kind in ("JOB", "NODE", "SUBDAG")]
        return [nodes[name]] if name in nodes else []

    if found := SCRIPT_LINE.match(line):
        script = Script(found["when"].upper(), found["file"], dag, number)
        for node in named(found["node"]):
            node.scripts = [*(s for s in node.scripts if s.when != script.when), script]
    elif found := _VARS.match(line):
        appended = (found[2] or "").upper() == "APPEND"
        for node in named(found[1]):
            for key, value in _VARIABLE.findall(found[3]):
                node.variables.append((key, re.sub(r'\\(["\\])', r"\1", value), appended))
    elif (words := line.split())[0].upper() == "DONE":
        for node in named(words[-1]):
            node.runs = False


def _lines(
    text_of: Callable[[str], str], within: list[str], start: str
) -> Iterator[tuple[str, int, str, str | None]]:
    """Yield each command's file, number and text, and the submit description that it opens."""
    lines = enumerate(map(str.strip, text_of(within[-1]).split("\n")), 1)
    for number, first in lines:
        if not first or first.startswith("#"):
            continue
        line, block = first, None
        while line.endswith("\\"):
            line = line[:-1] + next(lines, (0, ""))[1]
        if opened := _OPENS_BLOCK.match(line):
            block, end = "", "}" if opened[1] == "{" else f"@{opened[1][2:]}"
            for _, inner in lines:
                if inner.split()[:1] == [end]:
                    line += inner[len(end) :]
                    break
                block += f"{inner}\n"
        if found := _INCLUDE.fullmatch(line):
            if (name := posixpath.normpath(posixpath.join(start, found[1]))) not in within:
                yield from _lines(text_of, [*within, name], start)
        elif line.strip():
            yield within[-1], number, line, block
