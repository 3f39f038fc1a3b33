"""Submitting a run's job, at first and again."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

from kiso_htcondor.base.errors import InputError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.on_node.errors import RefusedError, StillQueuedError, UnpreparedError
from kiso_htcondor.runs.project.arguments import for_resumed_dag
from kiso_htcondor.runs.project.folder import Folder
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.run import StoredRun, Submission
from kiso_htcondor.runs.submit.dry_run import DryRun, check_dag, dry_run_submit_file
from kiso_htcondor.runs.submit.noop_jobs import skipping
from kiso_htcondor.runs.submit.parameters import dag_parameters
from kiso_htcondor.runs.submit.submit_errors import explain_refusal


def submit(
    run: StoredRun,
    job: JobFile,
    pool: Pool,
    progress: Progress,
    environment: dict[str, Any] | None = None,
    earlier: Events | None = None,
    incomplete: Collection[str] = (),
    sweep: dict[str, Any] | None = None,
) -> StoredRun:
    """Raises InputError with nothing queued. What is left of an `earlier` try is removed.

    `incomplete` has its jobs that must run again although they succeeded. A `sweep` says that
    itself.
    """
    submission, lines = Submission(), list[str]()
    if sweep:
        submission = Submission(places=[[0, 0]], writes_elsewhere=False, sweep=sweep)
    elif run.record.dag:
        check_dag(run, job, progress)
        submission = Submission(parameters=dag_parameters(job, run.record.macros))
    else:
        done = earlier.succeeded_places(incomplete) if earlier else ()
        dry_run = dry_run_submit_file(run, job, progress, done)
        submission, lines = dry_run.submission, _kept_apart(dry_run, pool, progress)
        if earlier:
            _check_same_jobs(job, earlier.submissions[-1], submission)
            skip, skipped = skipping(dry_run.jobs, done)
            submission, lines = replace(submission, skipped=skipped), lines + skip
            again = len(dry_run.jobs) - len(skipped)
            progress.note(f"running {again} of {len(dry_run.jobs)} job(s) again")
    submission = replace(submission, environment=environment)
    if run.record.has_driver:
        submission = replace(submission, arguments=[shlex.join(run.record.command)])
    number = len(earlier.submissions) + 1 if earlier else 1
    if earlier:
        run.remove_jobs(run.before_submission(number))
    started = _queue(run, job, number, submission, lines)
    if submission.skipped:
        run.remove_skipped_jobs()
    return replace(run, record=replace(run.record, started=started))


def _queue(
    run: StoredRun, job: JobFile, number: int, submission: Submission, lines: list[str]
) -> float:
    """Return when the run began, by the node's clock."""
    arguments = run.record.submit_arguments
    try:
        started: float = run.call(
            "run_submit",
            "main",
            record=run.records,
            run=asdict(run.record),
            number=number,
            submission=vars(submission),
            arguments=for_resumed_dag(arguments) if run.record.dag and number > 1 else arguments,
            lines=lines,
            ignored=_ignored(job.folder),
            launches=bool(submission.environment or submission.sweep)
            or run.record.names_its_folder,
        )
    except RefusedError as refusal:
        raise explain_refusal(run, job, str(refusal)) from refusal
    except StillQueuedError as error:
        raise run.still_queued(error) from error
    except UnpreparedError as error:
        raise StepError(
            "it lacks the settings that start jobs and bring every result back",
            "Run `kiso-htcondor up`. If your own settings have JOB_TRANSFORM_NAMES, begin it with "
            "$(JOB_TRANSFORM_NAMES).",
            f"JOB_TRANSFORM_NAMES = {str(error).strip()}",
            code="not_set_up",
        ) from error
    return started


def check_nothing_added(run: StoredRun, job: JobFile, progress: Progress, earlier: Events) -> None:
    """For a run that has succeeded. Raises InputError if the job has since become another."""
    if not run.record.dag:
        dry_run = dry_run_submit_file(run, job, progress, earlier.succeeded_places())
        _check_same_jobs(job, earlier.submissions[-1], dry_run.submission)
        return
    before = run.call("run_inputs", "digests", record=run.records)[-1]
    for name in job.folder.files:
        is_dag = name == job.name or (name.endswith(".dag") and name in before)
        if is_dag and job.folder.original_digest(name) != before.get(name):
            message = "it has changed since the run succeeded, so no rescue file tells what is new"
            fix = "Start anew with `kiso-htcondor run`."
            raise InputError([Problem(job.place(name), message, fix)])


def _kept_apart(dry_run: DryRun, pool: Pool, progress: Progress) -> list[str]:
    """The lines that give each job its own copy of any output that another may overwrite."""
    may_collide = len(dry_run.jobs) > 1 and bool(dry_run.outputs & {"files", "unnamed"})
    lines = [f'My.KisoCopies = "{"files" if may_collide else ""}"']
    if dry_run.submission.outputs:
        lines.append("My.KisoOwnStreams = true")
    if {"files", "if needed"} <= dry_run.outputs and any(m.personal for m in pool.members):
        progress.note("several jobs name the same output, so each gets a folder of its own")
        lines.append("should_transfer_files = yes")
    return lines


def _ignored(folder: Folder) -> list[tuple[str, str, bool]]:
    """In the order in which they count: the nearest file's first, and its last line first."""
    return [
        (prefix, pattern.regex.pattern, pattern.include)
        for prefix, spec in sorted(folder.ignore_rules, key=lambda rules: -len(rules[0]))
        for pattern in reversed(list(spec.patterns))
        if pattern.include is not None and pattern.regex
    ]


def _check_same_jobs(job: JobFile, before: Submission, now: Submission) -> None:
    """A job is known by its place, as `$(Process)` is."""
    known = set(before.works)
    if len(before.places) != len(now.places):
        message = f"it now makes {len(now.places)} jobs, and the run has {len(before.places)}"
    elif any(old != new and new in known for old, new in zip(before.works, now.works, strict=True)):
        message = "it now makes the run's jobs in another order"
    else:
        return
    fix = "Keep each job in its place in the `queue` line, or start anew with `kiso-htcondor run`."
    raise InputError([Problem(job.find("queue", "Queue", "QUEUE"), message, fix)])
