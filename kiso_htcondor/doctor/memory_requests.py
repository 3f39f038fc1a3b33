"""Jobs that asked for far more memory than they used. These are only notes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.records import FinishedJob

_VANILLA = 5
_HEADROOM = 1.3


def wasteful(history: Sequence[FinishedJob]) -> Iterator[tuple[FinishedJob, Finding]]:
    """The first job stands for its cluster."""
    clusters: defaultdict[int, list[FinishedJob]] = defaultdict(list)
    for job in sorted(history, key=lambda job: job.key):
        # What a job used before it crashed says little.
        if job.universe == _VANILLA and not job.failed:
            clusters[job.cluster].append(job)
    for jobs in clusters.values():
        peak = max(job.memory_usage or 0 for job in jobs)
        asked = max(job.request_memory or 0 for job in jobs)
        # A peak of 0 is a job too short to measure; small requests waste nothing worth a word.
        if peak and asked >= 512 and asked >= 4 * peak:
            cause = f"it asked for {asked} MB of memory and used at most {peak} MB"
            fix = f"Next time write `request_memory = {with_headroom(peak)}`, the peak plus 30%."
            evidence = f"{len(jobs)} finished job(s) of this cluster"
            yield jobs[0], Finding(cause, fix, evidence, broken=False, code="memory_overrequested")


def with_headroom(megabytes: int) -> int:
    return math.ceil(round(megabytes * _HEADROOM, 6))
