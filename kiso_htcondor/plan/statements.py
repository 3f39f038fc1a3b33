"""Enough of HTCondor's configuration language to see which settings a file touches.

It judges nothing: HTCondor's own parser does that, on the node.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kiso_htcondor.errors import Place
from kiso_htcondor.model import Member

_ASSIGNMENT = re.compile(r"([\w.]+)\s*(@?)=\s*(.*)", re.DOTALL)
_MACRO = re.compile(r"\$\w*\(([\w.]+)")


@dataclass(frozen=True)
class Statement:
    """An assignment, or a `use` or `include` line, whose keyword is then the name."""

    name: str  # in upper case, as HTCondor ignores case
    value: str
    place: Place
    conditions: tuple[str, ...] = ()

    @property
    def knob(self) -> str:
        """The name without a daemon's prefix, as in `STARTD.NETWORK_INTERFACE`."""
        return self.name.rpartition(".")[2]

    @property
    def macros(self) -> set[str]:
        texts = (self.value, *self.conditions)
        return {name.upper() for text in texts for name in _MACRO.findall(text)}


def parse(text: str, file: str = "") -> list[Statement]:
    statements = []
    conditions: list[str] = []
    lines = _logical_lines(text)
    for number, line in lines:
        place = Place(file, number)
        keyword, rest = re.findall(r"(\w*)\s*(.*)", line)[0]
        if assignment := _ASSIGNMENT.fullmatch(line):
            name, multi_line, value = assignment.groups()
            if multi_line:
                value = "\n".join(_until(lines, "@" + value))
            statements.append(Statement(name.upper(), value, place, tuple(conditions)))
        elif keyword.lower() in ("use", "include"):
            statements.append(Statement(keyword.upper(), rest, place, tuple(conditions)))
        elif keyword.lower() == "if":
            conditions.append(line)
        elif keyword.lower() in ("elif", "else") and conditions:
            conditions[-1] += f"; {line}"
        elif keyword.lower() == "endif" and conditions:
            conditions.pop()
    return statements


def users_statements(member: Member) -> list[Statement]:
    """Return what the user's `config_file` and `config` say for a node, in reading order."""
    statements = []
    for entry in member.entries:
        if entry.config_file:
            statements += parse(entry.config_file.text, entry.config_file.name)
        statements += [Statement(s.name.upper(), s.value.strip(), s.place) for s in entry.config]
    return statements


def _until(lines: Iterator[tuple[int, str]], end: str) -> Iterator[str]:
    for _, line in lines:
        if line == end:
            return
        yield line


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    first, joined = 0, ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            continue
        first = first or number
        if line.endswith("\\"):
            joined += line[:-1]
            continue
        yield first, joined + line
        first, joined = 0, ""
    if joined:
        yield first, joined
