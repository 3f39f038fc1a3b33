"""Which of the jobs that did not succeed share a cause."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from kiso_htcondor.accounting.jobs import Job

_PARTICULARS = re.compile(r"\b(?:slot|probe)[\d_]+@\S+|\d+")


def group_by_cause(jobs: Iterable[Job]) -> list[list[Job]]:
    """Return the jobs that have a cause, the largest group first."""
    groups: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        if job.cause:
            # HTCondor's own reasons name the slot, the scratch folder and the job.
            kind = job.cause if job.state == "failed" else _PARTICULARS.sub("", job.cause)
            groups[job.state, kind].append(job)
    return sorted(groups.values(), key=len, reverse=True)


def group_by_last_words(jobs: Iterable[Job]) -> list[list[Job]]:
    """Most programs exit with 1 whatever went wrong, and only their last line tells."""
    kinds = defaultdict(list)
    for job in jobs:
        kinds[re.sub(r"\d+", "", (job.last_words or "").strip().rpartition("\n")[2])].append(job)
    return list(kinds.values())
