"""The findings of a sweep, whose fixes are flags of `resume`: it has no submit file to edit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.doctor.failed_jobs import explain_failed_jobs, printable
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.store.sweep_events import SweepEvents


def task_failures(events: SweepEvents) -> Iterator[Finding]:
    run, dispatcher = events.run, events.dispatcher
    if dispatcher and dispatcher.state == "failed":
        said = printable(events.tasks.failure or f"its dispatcher ended with {dispatcher.cause}")
        fix = f"Mend what the evidence names, then run {run.resume_command}."
        yield run.member.node.finding("the sweep could not go on", fix, said, code="job_failed")
    for finding in explain_failed_jobs(events.jobs.values(), run.resume_command, run.member.name):
        attempt = events.jobs[str(finding.job)].last
        if attempt.outcome == "held" and "memory" in str(attempt.cause).lower():
            fix = f"Run `kiso-htcondor resume --run {run.id} --memory SIZE`, with a larger size."
            yield replace(finding, fix=fix, code="memory_exceeded")
        elif finding.code == "job_failed" and attempt.outcome == "failed" and attempt.timed_out:
            yield replace(
                finding,
                fix=f"If it needs longer, run {run.resume_command} with a longer --timeout.",
            )
        else:
            yield finding


def for_sweep(finding: Finding, run: StoredRun) -> Finding:
    """Of a finding on the jobs that wait."""
    if not (run.record.sweep and finding.code == "job_too_large"):
        return finding
    flags = "--cpus, --memory, --disk or --gpus"
    return replace(
        finding, fix=f"Run {run.resume_command} with less {flags}, or add a larger node."
    )
