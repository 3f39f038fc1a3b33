"""A sweep's grid and resources as people type them, and its command's placeholders."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Sequence

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load import limits
from kiso_htcondor.load.report import listed, nearest, quoted
from kiso_htcondor.model.sweep import Factor, Parameters

_RANGE = re.compile(r"(-?\d{1,18}) *\.\. *(-?\d{1,18})(?: *\.\. *(\d{1,18}))?", re.ASCII)
_LIKE_A_RANGE = re.compile(r"-?\d[\d.e+-]* *(\.\.+|\u2026) *[\d.e+-]*")
_SIZE = re.compile(r"(?i)(\d{1,9}(?:\.\d+)?) *(?:([kmgt])i?b?)?")
_FEWER = "Use fewer values, or split it into several sweeps."


def mistake(place: Place, message: str, fix: str) -> InputError:
    return InputError([Problem(place, message, fix)])


def split_grid(word: str) -> tuple[str, str]:
    """Of `--grid NAME=VALUES`."""
    name, is_split, values = word.partition("=")
    if not (is_split and name.strip()):
        fix = "Write it as in `--grid lr=0.1,0.01` or `--grid seed=1..50`."
        raise mistake(Place("--grid"), f"{quoted(word)} is not NAME=VALUES", fix)
    return name.strip(), values


def grid_values(text: str, place: Place) -> list[str]:
    """Commas part them, and double quotes keep a comma or a range as it is."""
    values: list[str] = []
    for item in re.findall(r'(?s)((?:"[^"]*"|[^,])*)(?:,|\Z)', text):
        if re.fullmatch(r'"(?:[^"]|"")*"', item.strip()):
            values.append(item.strip()[1:-1].replace('""', '"'))
        elif item.strip():
            values += _expanded(item.strip(), place, limits.TASKS - len(values))
    if not values:
        raise mistake(place, "it has no value", "Write values such as 0.1,0.01 or 1..50.")
    return values


def as_typed(values: Iterable[object]) -> str:
    """What `grid_values` reads as these."""
    if isinstance(values, range) and values and values.step > 0:
        return f"{values[0]}..{values[-1]}..{values.step}"
    return ",".join('"{}"'.format(str(value).replace('"', '""')) for value in values)


def _expanded(item: str, place: Place, room: int) -> list[str]:
    found = _RANGE.fullmatch(item)
    if not (found and int(found[3] or 1)):
        if found or _LIKE_A_RANGE.fullmatch(item):
            fix = "Write FIRST..LAST or FIRST..LAST..STEP, or list the values with commas."
            raise mistake(place, f"{quoted(item)} is not a range of whole numbers", fix)
        return [item]
    first, last, step = int(found[1]), int(found[2]), int(found[3] or 1)
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    if len(numbers) > room:
        raise mistake(place, f"it has more values than the limit of {limits.TASKS:,}", _FEWER)
    padded = (len(end) for end in found.groups()[:2] if re.match(r"-?0\d", end))
    width = max(padded, default=0)
    return [str(number).zfill(width) for number in numbers]


def grid_factor(name: str, values: Iterable[str], place: Place) -> Factor:
    return Factor((name,), tuple((value,) for value in values), place)


def multiplied(factors: Sequence[Factor]) -> Parameters:
    taken: dict[str, Place] = {}
    for factor in factors:
        for name in factor.names:
            if name in taken:
                where = "twice" if taken[name] == factor.place else f"at {taken[name]} too"
                message = f"the parameter {quoted(name)} is given {where}"
                raise mistake(factor.place, message, "Rename or remove one of the two.")
            if not name.isprintable() or {"{", "}"} & set(name):
                message = f"the name {quoted(name)} has a brace, or a character that cannot be seen"
                raise mistake(factor.place, message, "Rename it.")
            taken[name] = factor.place
    parameters = Parameters(tuple(factors))
    if parameters.count > limits.TASKS:
        sizes = " x ".join(f"{len(factor.rows):,}" for factor in factors)
        message = f"it makes {sizes} tasks, which is past the limit of {limits.TASKS:,}"
        raise mistake(factors[-1].place, message, _FEWER)
    per_task = sum(sum(len(v) + 3 for row in f.rows for v in row) / len(f.rows) for f in factors)
    if per_task * parameters.count > limits.TASK_CHARACTERS:
        message = f"its tasks' values pass the limit of {limits.TASK_CHARACTERS:,} characters"
        raise mistake(factors[-1].place, message, _FEWER)
    return parameters


def check_placeholders(
    found: Iterable[re.Match[str]], names: Collection[str], place: Place
) -> None:
    braces = "For a brace itself, write {{ or }}."
    for each in found:
        if each[0] in ("{", "}"):
            raise mistake(place, f"{quoted(each.string)} has a {each[0]} without a partner", braces)
        if each[1] is not None and each[1] not in names:
            known = f"The parameters are {listed(names, 10)}." if names else "Give it a grid."
            fix = f"Did you mean {{{near}}}?" if (near := nearest(each[1], names)) else known
            raise mistake(place, f"no parameter is called {quoted(each[1])}", f"{fix} {braces}")


def megabytes(size: str | int, place: Place) -> int:
    """A bare number is in MB, and a GB is 1024 of them, as HTCondor has it."""
    found = _SIZE.fullmatch(str(size).strip())
    if not (found and float(found[1])):
        raise mistake(place, f"{quoted(str(size))} is not a size", "Write it as 500MB or 4GB.")
    return math.ceil(float(found[1]) * 1024.0 ** ("kmgt".index((found[2] or "m").lower()) - 1))
