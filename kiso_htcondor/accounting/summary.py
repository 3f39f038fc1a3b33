"""The figures that `run.json` and the report's head share."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kiso_htcondor.accounting.jobs import STATES, Attempt, Job, State


@dataclass(frozen=True)
class Spread:
    least: float
    median: float
    p95: float
    most: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Spread | None:
        known = sorted(value for value in values if value is not None)
        if not known:
            return None
        p95 = known[(95 * len(known) - 1) // 100]
        return cls(known[0], statistics.median(known), p95, known[-1])


@dataclass(frozen=True)
class Summary:
    jobs: int
    states: dict[State, int]
    attempts: int
    began: float | None  # the first submission
    ended: float | None  # the last thing that happened
    makespan_seconds: float
    core_seconds: float  # for which jobs held slots
    wasted_core_seconds: float  # of those, in attempts that did not succeed
    seconds: Spread | None  # of the jobs that succeeded
    wait_seconds: Spread | None
    pools: dict[str, int]  # the jobs whose last attempt was there


def summarise(jobs: Sequence[Job]) -> Summary:
    attempts = [attempt for job in jobs for attempt in job.attempts]
    moments = [
        *(moment for job in jobs for moment in (job.submitted, job.ended) if moment),
        *(moment for attempt in attempts for moment in (attempt.started, attempt.ended) if moment),
    ]
    began, ended = min(moments, default=None), max(moments, default=None)
    states = Counter(job.state for job in jobs)
    return Summary(
        jobs=len(jobs),
        states={state: states[state] for state in STATES},
        attempts=len(attempts),
        began=began,
        ended=ended,
        makespan_seconds=round((ended or 0) - (began or 0), 3),
        core_seconds=core_seconds(attempts),
        wasted_core_seconds=core_seconds(a for a in attempts if a.outcome != "succeeded"),
        seconds=Spread.of(job.seconds for job in jobs if job.state == "succeeded"),
        wait_seconds=Spread.of(job.wait_seconds for job in jobs),
        pools=dict(Counter(job.pool for job in jobs if job.pool).most_common()),
    )


def in_pools(jobs: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} in {pool}" for pool, count in Counter(jobs).most_common())


def core_seconds(attempts: Iterable[Attempt]) -> float:
    return round(sum(attempt.cores * (attempt.seconds or 0) for attempt in attempts), 3)
