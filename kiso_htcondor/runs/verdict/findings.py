"""What keeps a run from having succeeded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kiso_htcondor.accounting.causes import group_by_cause
from kiso_htcondor.base.errors import Finding
from kiso_htcondor.doctor.causes import MOST_VARIANTS
from kiso_htcondor.doctor.failed_jobs import (
    NAMES_SHOWN,
    explain_failed_dag,
    explain_failed_jobs,
    listed,
    printable,
    with_last_words,
)
from kiso_htcondor.model.rehearsal import MORE_MEMORY
from kiso_htcondor.on_node.dagman_out import DagmanOut
from kiso_htcondor.runs.fetch.fetcher import Fetched
from kiso_htcondor.runs.follow.follower import Ending
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.store.sweep_events import SweepEvents
from kiso_htcondor.runs.verdict.details import DAG_LOG_BYTES
from kiso_htcondor.runs.verdict.engine_memory import blame_engine
from kiso_htcondor.runs.verdict.tasks import for_sweep, task_failures


def findings_of(
    events: Events, output: Output, ending: Ending, fetched: Fetched
) -> Iterator[Finding]:
    run, jobs, again = events.run, events.jobs, events.run.resume_command
    starved, failures = blame_engine(events), iter(list[Finding]())
    if isinstance(events, SweepEvents):
        failures = task_failures(events)
    elif not events.all_succeeded:
        failures = _failures(events, output, finished=ending.finished)
    for finding in failures:
        fix = f"{MORE_MEMORY}, or rehearse a smaller case. The real nodes may have enough."
        yield (
            replace(finding, fix=fix, code="memory_exceeded") if finding.job in starved else finding
        )
    for finding in ending.findings:
        yield for_sweep(with_last_words(finding, jobs.get(finding.job or "")), run)
    if ending.finished and (absent := events.never_queued):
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


def malformed_metrics(events: Events) -> Iterator[Finding]:
    """Only advice: some programs write a file of that name in a form of their own."""
    flawed = [job for job in events.jobs.values() if job.state == "succeeded" and job.cause]
    for first, *others in group_by_cause(flawed)[:MOST_VARIANTS]:
        cause = str(first.cause)
        if others:
            cause += f" (and so for {len(others)} more: {listed([job.id for job in others])})"
        fix = 'Have it write one JSON object, such as {"loss": 0.1}, if you want metric columns.'
        yield Finding(cause, fix, "", first.node, None, first.id, False, code="metrics_malformed")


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
