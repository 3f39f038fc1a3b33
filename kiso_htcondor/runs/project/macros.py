"""As much of the submit language's macros and conditions as it takes to work out a path."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

Macros = Mapping[str, str]  # by their names in lower case

_MACRO = re.compile(r"(?<!\$)\$\(([\w.]+)(?::([^()]*))?\)")
_FUNCTION = re.compile(r"(?<!\$)\$(INT|F[pnxq]+)\(([\w.]+)(?:,\s*(%\d*d))?\)")
_SUM = re.compile(r"(\d+)(?:\s*([-+*])\s*(\d+))?")
_CONDITION = re.compile(r"(?i)(if|elif|else|endif)\b(?!\s*=)\s*(!?)\s*(.*)")


def assign(macros: dict[str, str], line: str) -> None:
    key, equals, value = (part.strip() for part in line.partition("="))
    key = key.lower()

    def earlier(found: re.Match[str]) -> str:
        return macros.get(key, found[2] or "") if found[1].lower() == key else found[0]

    if equals:
        macros[key] = _MACRO.sub(earlier, value)


def expanded(text: str, macros: Macros, depth: int = 10) -> str:
    """A macro that only HTCondor knows, such as `$(Cluster)`, stays."""

    def value(found: re.Match[str]) -> str:
        own = macros.get(found[1].lower(), found[2])
        return found[0] if own is None else expanded(own, macros, depth - 1)

    def result(found: re.Match[str]) -> str:
        own = expanded(macros.get(found[2].lower(), "$"), macros, depth - 1)
        if found[1] == "INT":
            return found[0] if (number := integer(own)) is None else (found[3] or "%d") % number
        folder, slash, name = own.rpartition("/")
        parts = dict(zip("pnx", (folder + slash, *posixpath.splitext(name)), strict=True))
        return found[0] if "$" in own else "".join(v for k, v in parts.items() if k in found[1])

    if "$" not in text or not depth or len(text) > 1 << 16:
        return text
    return _FUNCTION.sub(result, _MACRO.sub(value, text))


def integer(text: str) -> int | None:
    """Of a number, or of one step of arithmetic."""
    if not (found := _SUM.fullmatch(text.strip())):
        return None
    left, right = int(found[1]), int(found[3] or 0)
    return {"-": left - right, "*": left * right}.get(found[2], left + right)


class Conditions:
    """A branch counts unless it is known not to be taken."""

    def __init__(self) -> None:
        self._open: list[tuple[bool, bool]] = []  # whether it counts, and whether one was taken

    @property
    def hold(self) -> bool:
        return all(counts for counts, _ in self._open)

    def follow(self, line: str, macros: Macros) -> bool:
        """Return whether the line was one of theirs."""
        if not (found := _CONDITION.fullmatch(line)):
            return False
        word, is_negated, test = found[1].lower(), bool(found[2]), found[3].lower()
        was_taken = word != "if" and bool(self._open) and self._open.pop()[1]
        truths = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
        truth = True if word == "else" else truths.get(expanded(test, macros).lower())
        if test.startswith("defined "):
            truth = bool(macros.get(test.split()[1]))
        truth = truth if truth is None else truth != is_negated
        if word != "endif":
            self._open.append((truth is not False and not was_taken, was_taken or bool(truth)))
        return True
