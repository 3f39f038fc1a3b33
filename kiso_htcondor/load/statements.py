"""Enough of HTCondor's configuration language to see which settings a file touches.

It judges nothing: HTCondor's own parser does that, on the node.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load import templates
from kiso_htcondor.model.experiment import ConfigFile, Setting, Statement

_ASSIGNMENT = re.compile(r"((?:[\w.]|\$\([\w.:]+\))+)\s*(@?)=\s*(.*)", re.DOTALL)
_AUTO_USE = re.compile(r"AUTO_USE_([A-Z]+)_(\w+)")


def entry_statements(file: ConfigFile | None, config: tuple[Setting, ...]) -> tuple[Statement, ...]:
    written = (Statement(s.name.upper(), s.value.strip(), s.place) for s in config)
    return (*(parse(file.text, file.name) if file else ()), *_with_templates(written))


@lru_cache(maxsize=64)  # a pool's nodes hold the same few texts
def parse(text: str, file: str = "") -> tuple[Statement, ...]:
    return tuple(_with_templates(_written(text, file)))


def _written(text: str, file: str) -> Iterator[Statement]:
    conditions: list[str] = []
    lines = _logical_lines(text)
    for number, line in lines:
        place = Place(file, number)
        keyword, rest = re.findall(r"(\w*)\s*(.*)", line)[0]
        if assignment := _ASSIGNMENT.fullmatch(line):
            name, multi_line, value = assignment.groups()
            if multi_line:
                value = "\n".join(takewhile(f"@{value}".__ne__, (body for _, body in lines)))
            yield Statement(name.upper(), value, place, tuple(conditions))
        elif keyword.lower() in ("use", "include"):
            yield Statement(keyword.upper(), rest, place, tuple(conditions))
        elif keyword.lower() == "if":
            conditions.append(line)
        elif keyword.lower() in ("elif", "else") and conditions:
            conditions[-1] += f"; {line}"
        elif keyword.lower() == "endif" and conditions:
            conditions.pop()


def _with_templates(statements: Iterator[Statement]) -> Iterator[Statement]:
    """Follow each use of a template with the settings that it stands for."""
    for statement in statements:
        yield statement
        use = statement.value if statement.name == "USE" else ""
        automatic = _AUTO_USE.fullmatch(statement.name)
        if automatic and statement.value.lower() != "false":
            use = ":".join(automatic.groups())
        for template, name, value in templates.touched(use):
            yield replace(statement, name=name, value=value, template=template)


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
