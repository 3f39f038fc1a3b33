"""Why jobs did not succeed, in words, and which of them share a cause."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from kiso_htcondor.logbook.jobs import Job

# Linux's numbers, which are not those of a laptop with macOS.
_SIGNALS = {
    1: "HUP",
    2: "INT",
    3: "QUIT",
    4: "ILL",
    6: "ABRT",
    7: "BUS",
    8: "FPE",
    9: "KILL",
    11: "SEGV",
    13: "PIPE",
    14: "ALRM",
    15: "TERM",
    24: "XCPU",
    25: "XFSZ",
}
_PARTICULARS = re.compile(r"\b(?:slot|probe)[\d_]+@\S+|\d+")


def ending(exit_code: int | None, signal: int | None) -> str:
    if signal is None:
        return f"exit code {exit_code}"
    return f"signal {signal}" + (f" (SIG{_SIGNALS[signal]})" if signal in _SIGNALS else "")


def group_by_cause(jobs: Iterable[Job]) -> list[list[Job]]:
    """Return the jobs that have a cause, the largest group first."""
    groups: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        if job.cause:
            # HTCondor's own reasons name the slot, the scratch folder and the job.
            kind = job.cause if job.state == "failed" else _PARTICULARS.sub("", job.cause)
            groups[job.state, kind].append(job)
    return sorted(groups.values(), key=len, reverse=True)
