"""`jobs`: what each job of a run is doing."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace

from kiso_htcondor.accounting import Job
from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.base.progress import duration
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.table import Table
from kiso_htcondor.doctor.failed_jobs import printable
from kiso_htcondor.doctor.jobs import diagnose_jobs, explain_waiting
from kiso_htcondor.doctor.queues import Queue, read_waiting
from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.run import NOT_A_RUNNING_DRIVER, StoredRun
from kiso_htcondor.runs.verdict.tasks import for_sweep

_ROWS_PRINTED = 200
_ORDER = ("held", "failed", "running", "idle", "removed", "succeeded")


@dataclass(frozen=True)
class JobState:
    id: str
    state: str
    node: str | None
    seconds: float | None  # for which it has run, or waited
    cause: str | None  # why it waits, or did not succeed
    dag_node: str | None
    attempts: int
    task: int | None


@dataclass(frozen=True)
class JobList(Result):
    run: str
    jobs: list[JobState]
    findings: list[Finding]
    tally: str = for_text("")

    @property
    def table(self) -> Table | None:
        jobs = self.jobs
        if len(jobs) > _ROWS_PRINTED:  # then some of each state
            seen = Counter[str]()
            ranks = {job.id: seen.update([job.state]) or seen[job.state] for job in jobs}
            jobs = [job for job in jobs if ranks[job.id] <= _ROWS_PRINTED // len(seen)]
            jobs.sort(key=lambda job: _ORDER.index(job.state))
        rows = [
            (f"{job.id} {job.dag_node or ''}".strip(), job.state, job.node, _time(job), job.cause)
            for job in jobs
        ]
        first = "TASK" if jobs and jobs[0].task is not None else "JOB"
        return Table((first, "STATE", "NODE", "TIME", "WHY"), rows) if rows else None

    @property
    def text(self) -> str:
        return "\n\n".join([*map(str, self.findings), super().text])

    @property
    def summary(self) -> str:
        more = " --json lists them all." if len(self.jobs) > _ROWS_PRINTED else ""
        return f"Run {self.run}: {self.tally}.{more}"


def list_jobs(context: Context, run: StoredRun) -> JobList:
    events, queue, findings = context.events_of(run), Queue(), []
    if events.log.counts["idle"] + events.log.counts["held"]:
        try:
            schedd = run.schedd(NOT_A_RUNNING_DRIVER)
            queue = read_waiting(schedd, run.host, context.matchmaker(run.member))
            findings = [
                for_sweep(f, run) for f in diagnose_jobs(run.member.node, queue) if f.broken
            ]
        except StepError as error:
            findings = [error.about(run.member.node)]
    return JobList(
        run.id,
        _states(events, queue),
        findings,
        tally=str(replace(events.tally, failed_attempts=0)),
    )


def _states(events: Events, queue: Queue) -> list[JobState]:
    # A span may pass over other jobs, so the one that starts last before a job is the likeliest.
    spans = sorted(
        (span, each.finding.cause) for each in explain_waiting(queue) for span in each.spans
    )
    starts, now = [span[:2] for span, _ in spans], time.time()

    def cause_of(job: Job) -> str | None:
        if job.task is not None:  # it waits for the same reason as the pilots do
            waits = spans[0][1] if spans else "it waits for its turn"
            return waits if job.state == "idle" else job.cause
        cluster, process = map(int, job.id.split("."))
        end = bisect_right(starts, (cluster, process)) if job.state in ("idle", "held") else 0
        around = (
            c
            for s, c in reversed(spans[max(end - 50, 0) : end])
            if s.cluster == cluster and s.last >= process
        )
        return next(around, job.cause or ("it is about to start" if job.state == "idle" else None))

    def seconds_of(job: Job) -> float | None:
        since = {"running": job.current.started, "idle": job.current.ended or job.submitted}
        return round(max(now - began, 0)) if (began := since.get(job.state)) else job.seconds

    return [
        JobState(
            *(job.id, job.state, None if job.state == "idle" else job.node, seconds_of(job)),
            *((cause := cause_of(job)) and printable(cause), job.dag_node, len(job.attempts)),
            job.task,
        )
        for job in events.jobs.values()
    ]


def _time(job: JobState) -> str:
    return "" if job.seconds is None else duration(job.seconds)
