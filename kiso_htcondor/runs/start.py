"""From a job on the laptop to its jobs in a queue: for `run`, and again for `resume`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, PoolError, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.condor.closed_queue import reopen_queue
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.model.node_files import RUNS_FOLDER, RUNS_USER
from kiso_htcondor.on_node.errors import OvertakenError, UnpreparedError
from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.project import checks, variables
from kiso_htcondor.runs.project.folder import credential_files, read_folder
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.runs.store.laptop_state import new_id
from kiso_htcondor.runs.store.output import Output, reserved
from kiso_htcondor.runs.store.run import RunRecord, StoredRun, stored_runs
from kiso_htcondor.runs.submit.submission import check_nothing_added, submit
from kiso_htcondor.runs.upload import has_inputs, upload

_CALL_SECONDS = 3600  # a killed command's submission may be under way


@dataclass(frozen=True)
class Request:
    job: JobFile
    arguments: Sequence[str]
    environment: dict[str, str]  # for every job


def read_job(experiment: Experiment, job: Path, arguments: Sequence[str]) -> JobFile:
    if not os.path.isfile(job):  # noqa: PTH113 (Path's raises for a name that is too long)
        message = "it is a folder" if os.path.isdir(job) else "there is no such file"  # noqa: PTH112
        raise InputError([Problem(Place(str(job)), message, "Name a submit file or a DAG.")])
    if job.resolve() == experiment.path.resolve():
        fix = "Name the submit file or DAG first: `kiso-htcondor run JOB`."
        raise InputError([Problem(Place(str(job)), "this is the experiment file", fix)])
    job_file = JobFile(
        job, read_folder(job.parent.resolve(), credential_files(experiment)), arguments
    )
    if problems := list(checks.before_upload(job_file)):
        raise InputError(problems)
    return job_file


def start(
    context: Context, member: Member, request: Request, output: Path | None
) -> tuple[StoredRun, Path]:
    """Return the run, and the folder for its results."""
    job, laptop, progress = request.job, context.laptop, context.progress
    pool = context.pool_of(member)
    command = job.folder.path / job.name, request.arguments
    with (
        reserved(output) if output else contextlib.nullcontext(),
        laptop.draft(job.folder.path) as draft,
    ):
        with context.advising(member, "Nothing is queued, and the same command goes on."):
            stored = _begin(context, member, request, draft)
            if picked_up := _unconfirmed(context, stored, job, laptop.unconfirmed(*command)):
                stored = picked_up
            else:
                _upload(stored, job, progress)
        folder = output or job.folder.path / "results" / stored.id
        laptop.keep_folder(stored.id, "source", job.folder.path)
        laptop.keep_folder(stored.id, "output", folder)
        advice = "The same command goes on, and submits nothing twice."
        with context.advising(member, advice), laptop.submitting(stored.id, *command):
            if not picked_up:
                stored = submit(stored, job, pool, progress)
            named = f" in the pool {pool.name}" if context.experiment.names_pools else ""
            progress.note(
                f"submitted as run {stored.id}, by {stored.owner} on {member.name}{named}"
            )
        if output:
            with context.advising(member, f"The jobs are queued, as run {stored.id}."):
                Output(output, stored.id)
    return stored, folder


def start_again(context: Context, stored: StoredRun, folder: Path) -> RunResult | None:
    """Return the run's result if nothing is to run again. Raises OvertakenError."""
    progress, source = context.progress, context.source_of(stored)
    if source:
        path = Path(os.path.relpath(source / stored.record.job))
        job = read_job(context.experiment, path, stored.record.arguments)
    else:
        job = JobFile.elsewhere(stored.record.job)
        progress.warn(f"{stored.record.job} is not on this computer, so nothing is uploaded")
    events, follower, recorder = context.open_run(stored, folder)
    ending = follower.look()
    known = len(events.submissions)
    on_wait = partial(progress.note, "waiting for another `resume`")
    with context.laptop.lock(f"{stored.id}.resume", on_wait):
        if events.read() and len(events.submissions) > known:
            raise OvertakenError
        if not ending.finished:
            progress.note("jobs of this run are still queued, so they come first")
            for machine, moved in stored.lost_jobs().move().items():
                progress.note(f"{machine} does not answer, so {len(moved)} job(s) are queued again")
            with context.scaling(stored, wind_down=True):
                ending = follower.follow(context.throughput())
        fetched = follower.fetch_all(ending)
        if len(events.submissions) > known:
            raise OvertakenError
        if source:
            progress.note(f"looking for edits in {source}")
            stored = _with_variables(stored, job, progress)
            _upload(stored, job, progress, known)
        if ending.finished and events.all_succeeded and not fetched.incomplete:
            if source:
                check_nothing_added(stored, job, progress, events)
            progress.note("every job has succeeded, so there is nothing to run again")
            return recorder.record(ending, fetched)
        reopen_queue(stored.host)
        submit(stored, job, context.pool_of(stored.member), progress, events, fetched.incomplete)
    return None


def _begin(context: Context, member: Member, request: Request, draft: str) -> StoredRun:
    host, job = context.live.host(member), request.job
    if not context.machines(member):
        manager = context.pool_of(member).head
        with context.advising(manager, "Nothing was submitted."):
            context.live.host(manager).run("true")
        fix = "Run `kiso-htcondor up`, or add --up."
        raise PoolError(
            [member.node.finding("it is not part of a pool yet", fix, code="not_set_up")]
        )
    reopen_queue(host)
    asked = {"runs": RUNS_FOLDER, "stand_in": RUNS_USER, "ids": [draft, new_id()]}
    try:
        begun = host.call(
            "run_records", asked, function="begin", timeout=_CALL_SECONDS, raises=[UnpreparedError]
        )
    except UnpreparedError as error:
        cause = "HTCondor takes no jobs from root, and the account for them is missing"
        fix = "Run `kiso-htcondor up`, which makes it."
        raise PoolError([member.node.finding(cause, fix, code="not_set_up")]) from error
    source = job.folder.path
    from_file = os.path.relpath(source, context.experiment.path.parent.resolve())
    record = RunRecord(
        *(job.name, job.is_dag, list(request.arguments), begun["folder"], str(source), from_file),
        environment=request.environment,
    )
    stored = StoredRun(begun["id"], begun["user"], record, member, host)
    return _with_variables(stored, job, context.progress)


def _unconfirmed(
    context: Context, new: StoredRun, job: JobFile, run: str | None
) -> StoredRun | None:
    """The `run` that a killed command submitted after all, if `new` would only repeat it."""
    asked = {"record": f"{RUNS_FOLDER}/{run}"}
    if not (
        run and new.host.call("run_records", asked, function="is_submitted", timeout=_CALL_SECONDS)
    ):
        return None
    old = next(each for each in stored_runs(new.member, new.host)[0] if each.id == run)
    same = replace(old.record, started=None, folder=new.record.folder) == new.record
    if same and old.owner == new.owner and has_inputs(old, job.folder):
        context.progress.note(f"picking up run {run}, which an interrupted command submitted")
        return old
    context.progress.warn(
        f"an interrupted command submitted this job as run {run}, with other inputs. "
        f"If you do not want that run too: `kiso-htcondor cancel --run {run}`."
    )
    return None


def _with_variables(stored: StoredRun, job: JobFile, progress: Progress) -> StoredRun:
    record = stored.record
    if not (used := list(variables.uses(job, record.arguments))):
        return stored
    asked = {"user": stored.owner, "names": [use.name for use in used]}
    login = stored.host.call("run_records", asked, function="login_variables")
    found, sent = variables.values(used, record.environment, login, record.variables)
    if sent:
        progress.note(f"sending this computer's {', '.join(sent)}")
    return replace(stored, record=replace(record, variables=found))


def _upload(stored: StoredRun, job: JobFile, progress: Progress, submissions: int = 0) -> None:
    for omission in job.folder.omissions():
        progress.note(omission)
    for script in job.folder.windows_scripts[:5]:
        progress.warn(str(checks.windows_script(job, script)))
    upload(stored, job.folder, progress, submissions)
