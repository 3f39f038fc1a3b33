"""Collects everything that is wrong with a file, so that the user hears it all at once."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from kiso_htcondor.base.errors import InputError, Place, Problem


class Report:
    def __init__(self) -> None:
        self._errors: list[Problem] = []
        self._notices: dict[tuple[str, str], set[Place]] = {}

    def error(self, place: Place, message: str, fix: str) -> None:
        self._errors.append(Problem(place, message, fix))

    def notice(self, place: Place, message: str, fix: str) -> None:
        self._notices.setdefault((message, fix), set()).add(place)

    def stop(self, place: Place, message: str, fix: str) -> InputError:
        """Return the error to raise when reading cannot go on."""
        self.error(place, message, fix)
        return InputError(self._errors)

    def finish(self) -> tuple[Problem, ...]:
        """Raise the errors, or return the notices, each once however many lines it concerns."""
        if self._errors:
            raise InputError(self._errors)
        notices = []
        for (message, fix), places in self._notices.items():
            first, *others = sorted(places)
            also = f" (also at {listed(map(line_of, others))})" if others else ""
            notices.append(Problem(first, message + also, fix))
        return tuple(sorted(notices))


def line_of(place: Place) -> str:
    return f"line {place.line}" if place.line else "another place"


def quoted(text: str) -> str:
    """Show the user's text on one short line, with invisible characters spelled out."""
    return repr(text if len(text) <= 120 else text[:117] + "...")


def listed(names: Iterable[str], most: int = 5) -> str:
    remaining = iter(names)
    shown = ", ".join(islice(remaining, most))
    hidden = sum(1 for _ in remaining)
    return f"{shown} and {hidden} more" if hidden else shown


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower()[:100], by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None
