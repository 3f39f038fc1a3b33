"""How fast a run's jobs end, and whether the lease will last."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from kiso_htcondor.base.progress import JobCounts, Progress, duration
from kiso_htcondor.sites.base import Lease

_SAMPLES = 200
_LAST_CALL = timedelta(minutes=10)


class Throughput:
    def __init__(self, progress: Progress, first_end: Callable[[], Lease | None]) -> None:
        self._progress, self._first_end = progress, first_end
        self._samples: deque[tuple[float, int]] = deque(maxlen=_SAMPLES)  # time, and jobs ended
        self._warned_of: datetime | None = None
        self.seconds_left: float | None = None

    def show(self, counts: JobCounts) -> None:
        now = time.monotonic()
        if not self._samples or counts.ended != self._samples[-1][1]:
            self._samples.append((now, counts.ended))
        began, ended_then = self._samples[0]
        if counts.ended > ended_then and now > began:
            rate = (counts.ended - ended_then) / (now - began)
            left = (counts.total - counts.ended) / rate
            counts = replace(counts, per_second=rate, seconds_left=left)
        self._progress.jobs(counts)
        self.seconds_left = counts.seconds_left
        if counts.ended < counts.total:
            self.compare_with_lease(counts.seconds_left)

    def compare_with_lease(self, seconds_left: float | None, what: str = "jobs") -> None:
        lease = self._first_end()
        if not (lease and lease.ends) or lease.ends == self._warned_of:
            return
        remaining = lease.ends - datetime.now(timezone.utc)
        if seconds_left is None and remaining < _LAST_CALL:
            need = f"{what} remain"
        elif seconds_left is not None and seconds_left > remaining.total_seconds():
            need = f"the {what} need about {duration(seconds_left)} more"
        else:
            return
        self._warned_of = lease.ends
        self._progress.warn(
            f"the lease of {lease.site} ends at {lease.ends:%Y-%m-%d %H:%M} UTC, and {need}. "
            f"Extend it, or unfinished {what} will be lost."
        )
