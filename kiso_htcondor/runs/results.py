"""What the commands about runs return."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from kiso_htcondor.errors import Finding
from kiso_htcondor.logbook import JobRow
from kiso_htcondor.table import Table


@dataclass(frozen=True)
class RunResult:
    run: str
    succeeded: bool
    output: Path
    jobs: list[JobRow] = field(repr=False)
    finished: bool  # no job of it is left in the queue
    fetched: bool  # it has finished, and every result is here
    findings: list[Finding] = field(default_factory=list, repr=False)
    stalled: bool = False

    def __str__(self) -> str:
        counts = Counter(job.state for job in self.jobs)
        states = ", ".join(f"{count} {state}" for state, count in counts.most_common())
        verdict = "succeeded" if self.succeeded else "failed"
        if not self.succeeded and self.finished and counts.keys() == {"succeeded"}:
            states = f"its {len(self.jobs)} job(s) succeeded, and the cause is above"
        lines = [f"{finding}\n" for finding in self.findings]
        lines.append(
            f"Run {self.run} {verdict if self.finished else 'has not finished'}"
            + (f": {states}." if states else ".")
        )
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
    state: str  # running, finished, or unknown while the queue cannot be read
    queued: int | None
    fetched: bool


@dataclass(frozen=True)
class RunList:
    runs: list[RunSummary]  # the latest last

    def __str__(self) -> str:
        return str(self.table) if self.runs else "The pool has no runs."

    @property
    def table(self) -> Table:
        rows = [
            (r.run, r.job, r.user, r.node, r.state, r.queued, "yes" if r.fetched else "no")
            for r in self.runs
        ]
        return Table(("RUN", "JOB", "USER", "NODE", "STATE", "QUEUED", "FETCHED"), rows)


@dataclass(frozen=True)
class Cancelled:
    run: str
    removed: int

    def __str__(self) -> str:
        return (
            f"Removed {self.removed} job(s) of run {self.run}. "
            f"`kiso-htcondor fetch --run {self.run}` gets what it has made."
        )
