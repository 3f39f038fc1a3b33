"""What the commands about runs return."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten

from kiso_htcondor.accounting import Job, JobRow, JobRows
from kiso_htcondor.accounting.summary import in_pools
from kiso_htcondor.base.errors import Finding
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.table import Table
from kiso_htcondor.runs.transfer import in_words

_MOST_ROWS_KEPT = 10_000


@dataclass(frozen=True)
class RunResult(Result):
    prints_table = False

    run: str
    pool: str  # that it was submitted to
    succeeded: bool
    output: Path
    jobs: Sequence[JobRow] = field(repr=False)
    finished: bool  # no job of it is left in the queue
    fetched: bool  # it has finished, and every result is here
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on where results are, and what was left
    down: bool = False  # this command took the pool down
    stalled: bool = for_text(False)
    names_pool: bool = for_text(False)

    @property
    def table(self) -> Table:
        return job_table(self.jobs)

    @property
    def text(self) -> str:
        return "\n\n".join([*map(str, self.findings), super().text])

    @property
    def summary(self) -> str:
        jobs = self.jobs.jobs if isinstance(self.jobs, JobRows) else self.jobs
        counts = Counter[str](job.state for job in jobs)
        states = _by_state(counts)
        verdict = "succeeded" if self.succeeded else "failed"
        if not self.succeeded and self.finished and counts.keys() == {"succeeded"}:
            states = f"its {len(self.jobs)} job(s) succeeded, and the cause is above"
        lines = []
        if self.down and not self.succeeded:
            lines.append("The pool is down, so this run cannot be resumed. Run it anew.")
        name = self.run + _in(self.pool, self.names_pool)
        lines.append(
            f"Run {name} {verdict if self.finished else 'has not finished'}"
            + (f": {states}." if states else ".")
        )
        pools = Counter(job.pool for job in jobs if job.pool)
        if pools.keys() - {self.pool}:
            lines.append(f"Jobs by pool: {in_pools(pools)}.")
        lines += self.notes
        if self.stalled:
            lines.append(
                "What is left of it cannot run, and stays in the queue. Follow the fix on the "
                f"submit node, then run `kiso-htcondor fetch --wait --run {self.run}`. Or mend "
                f"your files here, and run `kiso-htcondor resume --run {self.run}`."
            )
        elif not self.finished:
            lines.append(
                f"Follow it with `kiso-htcondor fetch --wait --run {self.run}`, "
                f"or end it with `kiso-htcondor cancel --run {self.run}`."
            )
        if (self.output / "report.html").exists():
            lines += [f"Results: {self.output / 'files'}", f"Report: {self.output / 'report.html'}"]
        return "\n".join(lines)


@dataclass(frozen=True)
class RunSummary:
    run: str
    job: str
    user: str
    node: str
    started: str  # ISO 8601, in UTC
    state: str  # running, held, finished, or unknown while the queue cannot be read
    queued: int | None
    fetched: bool
    pool: str
    states: dict[str, int]  # of its jobs


@dataclass(frozen=True)
class RunList(Result):
    runs: list[RunSummary]  # the latest last
    pruned: list[str] = field(default_factory=list)
    freed: int | None = for_text(None)  # bytes, if it was asked to prune
    names_pools: bool = for_text(False)

    @property
    def summary(self) -> str:
        if self.freed is not None:
            left = " The others are not yours, have jobs, or are not fetched whole." * bool(
                self.runs
            )
            return (
                f"Deleted {len(self.pruned)} run(s), {in_words(self.freed)}, from the pool.{left}"
            )
        return "" if self.runs else "The pool has no runs."

    @property
    def table(self) -> Table | None:
        if not self.runs:
            return None
        width = 8 if self.names_pools else 7
        rows = [
            (
                r.run,
                shorten(r.job, 60) if " " in r.job else r.job,
                r.user,
                r.node,
                r.state,
                _by_state(r.states),
                fetched,
                r.pool,
            )[:width]
            for r in self.runs
            for fetched in ["yes" if r.fetched else "no"]
        ]
        return Table(
            ("RUN", "JOB", "USER", "NODE", "STATE", "JOBS", "FETCHED", "POOL")[:width], rows
        )


@dataclass(frozen=True)
class Cancelled(Result):
    run: str
    removed: int
    pool: str
    names_pool: bool = for_text(False)
    noun: str = for_text("job")

    @property
    def summary(self) -> str:
        return (
            f"Removed {self.removed} {self.noun}(s) of run {self.run}"
            f"{_in(self.pool, self.names_pool)}. "
            f"`kiso-htcondor fetch --run {self.run}` gets what it has made."
        )


def rows_of(jobs: Iterable[Job]) -> Sequence[JobRow]:
    """A list, unless that would take much memory."""
    rows = JobRows(jobs)
    return rows if len(rows) > _MOST_ROWS_KEPT else list(rows)


def job_table(jobs: Sequence[JobRow]) -> Table:
    """Only the first rows are shown, so the jobs that did not succeed come first."""
    width = 7 if len({job.pool for job in jobs} - {None}) > 1 else 6
    rows = [
        (job.id, job.state, job.exit_code, job.node, job.seconds, job.cause, job.pool)[:width]
        for job in sorted(jobs, key=lambda job: job.state == "succeeded")
    ]
    return Table(("JOB", "STATE", "EXIT CODE", "NODE", "SECONDS", "CAUSE", "POOL")[:width], rows)


def _by_state(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(counts).most_common())


def _in(pool: str, is_named: bool) -> str:
    return f" in the pool {pool}" if is_named else ""
