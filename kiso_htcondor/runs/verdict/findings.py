"""What keeps a run from having succeeded."""

from __future__ import annotations

from collections.abc import Iterator

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.doctor.failed_jobs import (
    NAMES_SHOWN,
    explain_failed_dag,
    explain_failed_jobs,
    printable,
    with_last_words,
)
from kiso_htcondor.on_node.dagman_out import DagmanOut
from kiso_htcondor.runs.fetch.fetcher import Fetched
from kiso_htcondor.runs.follow.follower import Ending
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.verdict.details import DAG_LOG_BYTES


def findings_of(
    events: Events, output: Output, ending: Ending, fetched: Fetched
) -> Iterator[Finding]:
    run, jobs, again = events.run, events.jobs, events.run.resume_command
    if not events.all_succeeded:
        yield from _failures(events, output, finished=ending.finished)
    yield from (with_last_words(each, jobs.get(each.job or "")) for each in ending.findings)
    # With `max_idle` or `max_materialize`, HTCondor makes the jobs a few at a time.
    if ending.finished and (absent := sum(job not in jobs for job in events.current)):
        cause = f"{absent} job(s) were never queued"
        yield Finding(cause, f"{again} runs them.", code="job_not_queued")
    if fetched.missing:
        reasons = [f"{name!r}: {reason}" for name, reason in fetched.missing.items()]
        yield run.member.node.finding(
            f"{len(reasons)} result(s) did not arrive",
            f"Mend them in {run.record.folder} on that node, or what is in their way here, "
            f"then run `kiso-htcondor fetch --run {run.id}`.",
            printable("\n".join(reasons[:NAMES_SHOWN])),
            code="results_missing",
        )
    if fetched.incomplete:
        job, reason = next(iter(fetched.incomplete.items()))
        cause = f"{len(fetched.incomplete)} job(s) could not send all their outputs"
        fix, node = f"Mend the cause, then run {again}.", jobs[job].node or run.member.name
        yield Finding(cause, fix, printable(reason), node, job=job, code="results_missing")


def _failures(events: Events, output: Output, *, finished: bool) -> Iterator[Finding]:
    """A DAG has failed only if DAGMan says so, whatever became of its nodes."""
    run = events.run
    dagman, again = events.dagman if run.record.dag else None, run.resume_command
    jobs = [job for job in events.jobs.values() if job.cause and not job.ended_with_dag]
    if dagman and dagman.state == "succeeded":
        jobs = [job for job in jobs if job.id in events.parents]
    if run.record.command:  # a driver removes the workers that it no longer needs
        jobs = [job for job in jobs if job.id in events.current or job.state != "removed"]
    yield from explain_failed_jobs(jobs, again, run.member.name)
    if dagman and finished and dagman.state != "succeeded":
        name = f"{run.record.job}.dagman.out"
        said = DagmanOut.parse(output.tail(name, DAG_LOG_BYTES))
        explained = {job.dag_node for job in jobs}
        yield from explain_failed_dag(dagman, said, str(output.files / name), explained, again)
