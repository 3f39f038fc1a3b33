"""The submit commands with which `resume` passes over the jobs that have succeeded."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any

from kiso_htcondor.runs.store.run import as_macro

_LEAST_RANGE = 10
# HTCondor 25.14 runs a job whatever its `noop_job`, so such jobs also match nothing, and go.
_NEVER_RUN = (
    "requirements = ($(requirements:true)) && !MY.IsNoopJob",
    "periodic_remove = MY.IsNoopJob || ($(periodic_remove:false))",
)


def skipping(jobs: list[list[Any]], succeeded: Collection[int]) -> tuple[list[str], list[int]]:
    """Return the lines that set `noop_job`, and the places that they skip.

    Clusters have no number yet, but HTCondor starts a new one only for another executable.
    """
    several = jobs[0][0] != jobs[-1][0]
    keys = [(command if several else "", process) for _, process, command, *_ in jobs]
    again: defaultdict[str, set[int]] = defaultdict(set)
    for place, (command, process) in enumerate(keys):
        if place not in succeeded:
            again[command].add(process)
    tests = [
        f"((KisoCmd ?: Cmd) =?= {_text(command)} && {_among(processes)})"
        if several
        else _among(processes)
        for command, processes in again.items()
    ]
    skipped = [n for n, (command, process) in enumerate(keys) if process not in again[command]]
    # Each line is one argument of condor_submit, and Linux takes none over 128 kB.
    parts = re.findall(
        r".{1,50000}(?:,(?=\d)|\|\|(?= \()|$)", f"!({' || '.join(tests) or 'false'})"
    )
    lines = [f"kiso_skip_{number} = {part}" for number, part in enumerate(parts)]
    lines.append("noop_job = " + "".join(f"$(kiso_skip_{n})" for n in range(len(parts))))
    return ([*lines, *_NEVER_RUN] if skipped else []), skipped


def _among(processes: Iterable[int]) -> str:
    """condor_submit parses this for every job, so stretches are written as ranges."""
    singles, ranges = [], []
    for _, pairs in groupby(enumerate(sorted(processes)), lambda pair: pair[1] - pair[0]):
        stretch = [process for _, process in pairs]
        if len(stretch) < _LEAST_RANGE:
            singles += stretch
        else:
            ranges.append(f" || (ProcId >= {stretch[0]} && ProcId <= {stretch[-1]})")
    return f"(member(ProcId, {{{','.join(map(str, singles))}}}){''.join(ranges)})"


def _text(value: str) -> str:
    return as_macro(json.dumps(value, ensure_ascii=False))
