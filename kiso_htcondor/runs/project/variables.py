"""The laptop's environment variables that a job reads, or is given."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.runs.project.job_file import JobFile

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_MACRO = re.compile(r"(?i)\$ENV\((\w+)(:)?")
_GETENV = re.compile(r"(?i)(?:get_?env\s*=|ENV\s+GET\s)(.*)")
_CREDENTIAL = re.compile(r"(OS|FABRIC|CHI)_\w+")
_OF_THIS_COMPUTER = re.compile(r"PYTHONPATH|(DY)?LD_\w+|_CONDOR_\w+|CONDOR_CONFIG")


class Use(NamedTuple):
    name: str
    place: Place
    needed: bool  # HTCondor would put the word UNDEFINED there


def given_variables(words: Sequence[str]) -> dict[str, str]:
    """From `--env NAME[=VALUE]`."""
    variables = {}
    for word in words:
        name, equals, value = word.partition("=")
        variables[name] = value if equals else os.environ.get(name, "")
        if not _NAME.fullmatch(name):
            message, fix = "this is no variable's name", "Write NAME or NAME=VALUE."
        elif _CREDENTIAL.fullmatch(name) and not equals:
            message, fix = "a testbed's credentials never leave this computer", "Leave it out."
        elif not equals and name not in os.environ:
            message, fix = "it is not set here", f"Set it, or write --env {name}=VALUE."
        elif "\n" in variables[name]:
            message, fix = "HTCondor takes no line break in a value", "Put the text in a file."
        else:
            continue
        raise InputError([Problem(Place(f"--env {name}"), message, fix)])
    return variables


def uses(job: JobFile, arguments: Sequence[str]) -> Iterator[Use]:
    lines = [(line.place, line.text) for line in job.lines()]
    for place, text in (*lines, *((Place("the arguments after --"), word) for word in arguments)):
        yield from (Use(name, place, not colon) for name, colon in _MACRO.findall(text))
        if listing := _GETENV.match(text):
            words = re.split(r"[\s,;]+", listing[1].replace('"', ""))
            for name in filter(_NAME.fullmatch, words):
                if name.lower() not in ("true", "false", "yes", "no"):
                    yield Use(name, place, needed=False)


def values(
    used: Sequence[Use],
    given: Mapping[str, str],
    login: Mapping[str, str],
    earlier: Mapping[str, str],
) -> tuple[dict[str, str], list[str]]:
    """Return what condor_submit is to see, and the names whose value is this computer's.

    `login` has what the submit node's login sets, and `earlier` what the run had before.
    """
    found, sent, problems = {}, [], {}
    for name, place, needed in used:
        stays = _CREDENTIAL.fullmatch(name) or _OF_THIS_COMPUTER.fullmatch(name)
        if name in given or name in login:
            found[name] = given.get(name, login.get(name, ""))
        elif name in os.environ and not stays:
            found[name] = os.environ[name]
            sent.append(name)
        elif name in earlier:
            found[name] = earlier[name]
        elif needed:
            message = f"$ENV({name}) is set neither here nor on the submit node"
            fix = f"Set {name}, or give it a default: $ENV({name}:VALUE)."
            if name in os.environ:
                message = f"$ENV({name}) is not set on the submit node, and yours stays here"
                fix = f"Write the value that the pool needs, or give --env {name}=VALUE."
            problems[name] = Problem(place, message, fix)
    if problems:
        raise InputError(list(problems.values()))
    return found, list(dict.fromkeys(sent))
