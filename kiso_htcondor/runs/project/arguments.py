"""What follows `--`, for condor_submit or condor_submit_dag."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from kiso_htcondor.base.errors import InputError, Place, Problem

# By option: the fewest letters that HTCondor takes for it.
_ELSEWHERE = {"remote": 1, "name": 1, "pool": 2, "address": 2}
_QUEUES_NOTHING = {"dry-run": 3, "dump": 2, "interactive": 1}
_ELSEWHERE_FOR_DAGS = {"remote": 1, "schedd-daemon-ad-file": 8, "schedd-address-file": 8}
_RESCUE_FROM = re.compile(r"(?i)--?dores\w*")
_STARTS_FROM = re.compile(r"(?i)--?(dores|load|rescuef)\w*")  # each takes a value


def for_submit(words: Sequence[str], *, is_dag: bool) -> list[str]:
    """`-spool` goes: the files are on the submit node already, and results would stay spooled."""
    for word in words:
        if _is_one_of(word, _ELSEWHERE_FOR_DAGS if is_dag else _ELSEWHERE):
            message = "it would queue the jobs elsewhere, where the run cannot follow them"
            fix = "Leave it out. --on chooses the submit node."
        elif _is_one_of(word, {"no_submit": 4} if is_dag else _QUEUES_NOTHING):
            message, fix = "it queues no job that has results", "Leave it out."
        else:
            continue
        raise InputError([Problem(Place(word), message, fix)])
    return [word for word in words if is_dag or not _is_one_of(word, {"spool": 1})]


def for_resumed_dag(words: Sequence[str]) -> list[str]:
    """DAGMan is to go on from its latest rescue file.

    -force would put that aside, and from a starting point of the user's it would repeat what it
    has done since.
    """
    words = [word for word in words if not re.fullmatch("--?f(o|or|orc|orce)?", word)]
    starts = {n for n, word in enumerate(words) if _STARTS_FROM.fullmatch(word)}
    return ["-update_submit", *(w for n, w in enumerate(words) if starts.isdisjoint({n, n - 1}))]


def assignments(words: Sequence[str]) -> dict[str, str]:
    """Those that come before the submit file's own lines. The names are in lower case."""
    given = (word for before, word in pairwise(["", *words]) if not _is_append(before))
    pairs = (re.fullmatch(r"(?s)([+\w.]+)\s*=(.*)", word) for word in given)
    return {pair[1].lower(): pair[2].strip() for pair in pairs if pair}


def appended_lines(words: Sequence[str]) -> list[str]:
    return [word for before, word in pairwise(words) if _is_append(before)]


def _is_append(word: str) -> bool:
    return _is_one_of(word, {"append": 1})


def starts_midway(words: Sequence[str]) -> bool:
    return any(map(_STARTS_FROM.fullmatch, words))


def rescue_numbers(words: Sequence[str]) -> list[int]:
    """Of the rescue files that are asked for."""
    return [int(n) for word, n in pairwise(words) if _RESCUE_FROM.fullmatch(word) and n.isdecimal()]


def _is_one_of(word: str, options: dict[str, int]) -> bool:
    typed = word.lstrip("-").partition(":")[0]
    return word.startswith("-") and any(
        len(typed) >= least and option.startswith(typed) for option, least in options.items()
    )
