"""Reads OpenStack's credential scripts without running them, since one may prompt."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from kiso_htcondor.base.errors import StepError

NEW_CREDENTIAL = (
    "Create an application credential in the site's dashboard (Identity > Application "
    "Credentials), and save its openrc file as {}."
)
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(OS_\w+)=(.*)")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_MOST_CHARACTERS = 2**16


def read_rc_file(rc_file: Path) -> dict[str, str]:
    """Return the OS_ variables that have a value."""
    variables: dict[str, str] = {}
    for where, name, written in _assignments(rc_file):
        value = _first_word(where, name, written)
        if not written.startswith("'") and (other := _VARIABLE.fullmatch(value)):
            # A script that prompts for a password has exported it, if the user sourced it.
            value = variables.get(other[1]) or os.environ.get(other[1]) or os.environ.get(name, "")
            if not value:
                raise StepError(
                    f"{where}: {name} comes from ${other[1]}, which is not set",
                    f"Source the file first. Or: {NEW_CREDENTIAL.format(rc_file)}",
                    code="site_credentials",
                )
        variables[name] = value
    return {name: value for name, value in variables.items() if value}


def region_in(rc_file: Path) -> str | None:
    """Return the region that the file itself spells out, if it can be read."""
    try:
        lines = _assignments(rc_file) if rc_file.is_file() else []
        values = [_first_word(*line) for line in lines if line[1] == "OS_REGION_NAME"]
    except (OSError, StepError):
        return None
    regions = [re.split(r"[\s$;]", value)[0] for value in values]
    return next(filter(None, reversed(regions)), None)


def _assignments(rc_file: Path) -> list[tuple[str, str, str]]:
    """Return each one's place, name and unparsed value."""
    try:
        with rc_file.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_MOST_CHARACTERS).splitlines()
    except OSError as error:
        raise StepError(
            f"cannot read the rc_file {rc_file}: {error.strerror}",
            NEW_CREDENTIAL.format(rc_file),
            code="site_credentials",
        ) from error
    return [
        (f"{rc_file}:{number}", assignment[1], assignment[2])
        for number, line in enumerate(lines, start=1)
        if (assignment := _ASSIGNMENT.fullmatch(line))
    ]


def _first_word(where: str, name: str, written: str) -> str:
    try:
        return next(iter(shlex.split(written)), "")
    except ValueError:
        raise StepError(
            f"{where}: the value of {name} is not closed",
            "Correct its quotes.",
            code="site_credentials",
        ) from None
