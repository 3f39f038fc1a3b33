"""Reads the experiments of `kind: htcondor`. Their own files are read when they are checked."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place
from kiso_htcondor.load import grids, limits
from kiso_htcondor.load.config import read_settings
from kiso_htcondor.load.document import Map, Seq
from kiso_htcondor.load.report import Report, line_of, quoted
from kiso_htcondor.load.text import locate
from kiso_htcondor.model.study import NODES, SETTING, Study
from kiso_htcondor.model.sweep import Resources, Sweep

_OF_A_SWEEP = ("grid", "table", "cpus", "memory", "disk", "gpus")
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


def read_studies(document: Map, folder: Path, report: Report) -> Iterator[Study]:
    taken = {"env": Place("")}  # Kiso's own file in the results' folder
    for item, place in document.children("experiments"):
        if item.get("kind") == "htcondor" and "name" in item:
            try:
                yield _study(item, place, document.child("variables"), folder, report, taken)
            except InputError as error:
                for problem in error.problems:
                    report.error(problem.place, problem.message, problem.fix)


def _study(
    item: Map, place: Place, shared: Map, folder: Path, report: Report, taken: dict[str, Place]
) -> Study:
    name = _name(item, taken)
    if ("main" in item.lines or "main" in item) == ("command" in item.lines or "command" in item):
        fix = "write `main:` with a submit file or a DAG, or `command:` with a command"
        raise grids.mistake(place, "this experiment needs exactly one of `main` and `command`", fix)
    for key in (key for key in _OF_A_SWEEP if key in item and "main" in item):
        fix = "write that in the submit file, or use `command` instead of `main`"
        report.error(item.place(key), f"`{key}` goes only with `command`", fix)
    own, varied = item.child("variables"), item.child("vary")
    vary = {key: _varied(varied, key, report) for key in varied}
    if (runs := item.get("count", 1) * math.prod(map(len, vary.values()))) > limits.STUDY_RUNS:
        message = f"it makes {runs:,} runs, which is past the limit of {limits.STUDY_RUNS:,}"
        raise grids.mistake(place, message, "lower `count`, or move a name from `vary` to `grid`")
    variables = {
        key: _text(each, key)
        for each in (shared, own)
        for key, value in each.items()
        if key not in vary and not isinstance(value, Map | Seq)
    }
    places = {key: item.place(key) for key in item} | {f"vary.{k}": varied.place(k) for k in vary}
    return Study(
        *(name, place, locate(item["main"], folder) if "main" in item else None, _command(item)),
        sweep=_sweep(item, folder) if "command" in item else None,
        count=item.get("count", 1),
        vary=vary,
        variables=variables,
        submit_node_labels=tuple(label for label, _ in item.listed("submit_node_labels")),
        timeout=item.get("timeout"),
        places=places,
    )


def _name(item: Map, taken: dict[str, Place]) -> str:
    name, place = _text(item, "name"), item.place("name")
    if not re.fullmatch(r"[^./\\][^/\\]{0,99}", name) or not name.isprintable():
        fix = "use up to 100 characters, with no slash and no dot at the start"
        raise grids.mistake(place, f"{quoted(name)} cannot be the name of its results' folder", fix)
    if other := taken.get(name.casefold()):
        owner = f"the experiment at {line_of(other)}" if other.file else "a file of Kiso's"
        raise grids.mistake(place, f"{owner} has the name {quoted(name)} too", "choose another")
    taken[name.casefold()] = place
    return name


def _text(holder: Map | Seq, key: str | int) -> str:
    """As it was typed, so that 1.10 and `no` stay what they are."""
    value = holder[key]  # type: ignore[index]
    if isinstance(value, Map | Seq):
        fix = 'put it in quotes if it has braces or brackets, as in "{seed}"'
        raise grids.mistake(holder.place(key), "this must be one value", fix)
    return holder.typed.get(key) or ("" if value is None else str(value))


def _values(holder: Map, name: str) -> list[str]:
    listed = holder[name]
    if not isinstance(listed, Seq):
        return grids.grid_values(_text(holder, name), holder.place(name))
    return [_text(listed, n) for n in range(len(listed))] or grids.grid_values(
        "", holder.place(name)
    )


def _typed(grid: Map, name: str) -> str:
    values = _values(grid, name)
    return grids.as_typed(values) if isinstance(grid[name], Seq) else _text(grid, name)


def _varied(varied: Map, name: str, report: Report) -> tuple[str, ...]:
    values, place = _values(varied, name), varied.place(name)
    if len(set(values)) < len(values):
        report.error(place, f"`{name}` has a value twice", "use `count` for repetitions")
    if name == NODES and not all(re.fullmatch(r"[1-9]\d{0,5}", value) for value in values):
        report.error(place, "`nodes` counts execute nodes", "write, for example, `[1, 2, 4]`")
    elif name.startswith(SETTING):
        for value in values[: limits.STUDY_RUNS]:
            setting = Map(place.file, place.line)
            setting[name.removeprefix(SETTING)] = value
            read_settings(setting, report)
    elif not _VARIABLE.fullmatch(name):
        fix = "use letters, digits and underscores"
        report.error(place, f"{quoted(name)} cannot be the name of a variable", fix)
    return tuple(values)


def _command(item: Map) -> tuple[str, ...]:
    words, place = item.get("command", ()), item.place("command")
    if isinstance(words, Seq):
        return tuple(_text(words, number) for number in range(len(words)))
    try:
        split = shlex.split(words) if words else []
    except ValueError as error:
        raise grids.mistake(
            place, f"`command` has {str(error).lower()}", "mend its quotes"
        ) from error
    lexer = shlex.shlex(words or "", punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if operator := next((w for w in lexer if w in split and not w.strip("|&;<>")), None):
        fix = "put that in a script. What a task prints is kept in any case"
        raise grids.mistake(
            place, f"no shell reads `command`, so its {operator} would be a word", fix
        )
    return tuple(split)


def _sweep(item: Map, folder: Path) -> Sweep:
    grid = item.child("grid")
    memory, disk = (
        grids.megabytes(item[key], item.place(key)) if key in item else None
        for key in ("memory", "disk")
    )
    return Sweep(
        {name: _typed(grid, name) for name in grid},
        str(locate(item["table"], folder)) if "table" in item else None,
        Resources(item.get("cpus"), memory, disk, item.get("gpus")),
    )
