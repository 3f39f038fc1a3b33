"""From a request on the laptop to its jobs in a queue: at first, and again for `resume`."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.condor.closed_queue import reopen_queue
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import RUNS_FOLDER
from kiso_htcondor.on_node.errors import OvertakenError
from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.sweep_parameters import SweepFlags
from kiso_htcondor.runs.request import Request, read_again
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.runs.staging import begin, begin_again, stage
from kiso_htcondor.runs.store.laptop_state import new_id
from kiso_htcondor.runs.store.output import Output, reserved
from kiso_htcondor.runs.store.run import CALL_SECONDS, StoredRun, stored_runs
from kiso_htcondor.runs.store.sweep_events import SweepEvents
from kiso_htcondor.runs.submit.submission import check_nothing_added, submit
from kiso_htcondor.runs.submit.tasks import first_tasks, tasks_again
from kiso_htcondor.runs.upload import has_inputs


def start(
    context: Context, member: Member, request: Request, output: Path | None
) -> tuple[StoredRun, Path]:
    """Return the run, and the folder for its results."""
    project, laptop, progress = request.project, context.laptop, context.progress
    pool, source = context.pool_of(member), project.folder.path
    command = source / project.job.name, request.wanted.words
    with reserved(output) if output else contextlib.nullcontext(), laptop.draft(source) as draft:
        with context.advising(member, "Nothing is queued, and the same command goes on."):
            offers = context.offers_meanwhile(member) if request.declaration else None
            stored = begin(context, member, request, [draft, new_id()])
            reopen_queue(stored.host)
            if picked_up := _unconfirmed(context, stored, request, laptop.unconfirmed(*command)):
                stored = picked_up
            else:
                stored, environment = stage(context, stored, request, offers)
        folder = output or request.results / stored.id
        laptop.keep_folder(stored.id, "source", source)
        laptop.keep_folder(stored.id, "output", folder)
        advice = "The same command goes on, and submits nothing twice."
        with context.advising(member, advice), laptop.submitting(stored.id, *command):
            if not picked_up:
                tasks = request.parameters and first_tasks(request.parameters)
                sweep = tasks.described(stored, pool, project) if tasks else None
                stored = submit(stored, project.job, pool, progress, environment, sweep=sweep)
            named = f" in the pool {pool.name}" if context.experiment.names_pools else ""
            progress.note(
                f"submitted as run {stored.id}, by {stored.owner} on {member.name}{named}"
            )
        if output:
            with context.advising(member, f"The jobs are queued, as run {stored.id}."):
                Output(output, stored.id)
    return stored, folder


def start_again(
    context: Context, stored: StoredRun, folder: Path, changes: SweepFlags
) -> RunResult | None:
    """Return the run's result if nothing is to run again. Raises OvertakenError."""
    progress, record = context.progress, stored.record
    request = _request_again(context, stored, changes)
    job = request.project.job if request else JobFile.elsewhere(record.job, record.submit_arguments)
    events, follower, recorder = context.open_run(stored, folder)
    ending = follower.look()
    known, environment = len(events.submissions), events.submissions[-1].environment
    with context.laptop.resuming(stored.id, partial(progress.note, "waiting for another `resume`")):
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
        tasks = None
        if isinstance(events, SweepEvents):
            tasks = tasks_again(events, request.parameters if request else None, fetched.incomplete)
        if request:
            stored = replace(stored, record=replace(record, sweep=request.sweep))
            progress.note(f"looking for edits in {request.project.folder.path}")
            offers = context.offers_meanwhile(stored.member) if request.declaration else None
            stored = begin_again(stored, request.project, progress)
            stored, environment = stage(context, stored, request, offers, environment, known)
        is_done = ending.finished and events.all_succeeded and not fetched.incomplete
        if is_done and not (tasks and tasks.pending):
            if request and not tasks:
                check_nothing_added(stored, job, progress, events)
            progress.note("every job has succeeded, so there is nothing to run again")
            return recorder.record(ending, fetched)
        reopen_queue(stored.host)
        pool = context.pool_of(stored.member)
        sweep = None
        if tasks:
            sweep = tasks.described(stored, pool, request.project if request else None)
            progress.note(f"running {len(tasks.pending)} task(s), which are new or did not succeed")
        submit(stored, job, pool, progress, environment, events, fetched.incomplete, sweep)
    return None


def _request_again(context: Context, stored: StoredRun, changes: SweepFlags) -> Request | None:
    source, record = context.source_of(stored), stored.record
    if changes and not (record.sweep and source):
        why = "its project is not on this computer" if record.sweep else "it is not a sweep"
        raise InputError(
            [Problem(Place(f"run {stored.id}"), why, "Leave out the flags of `sweep`.")]
        )
    if not source:
        context.progress.warn(f"{record.shown} is not on this computer, so nothing is uploaded")
    return read_again(context.experiment, record, source, changes) if source else None


def _unconfirmed(
    context: Context, new: StoredRun, request: Request, run: str | None
) -> StoredRun | None:
    """The `run` that a killed command submitted after all, if `new` would only repeat it."""
    asked = {"record": f"{RUNS_FOLDER}/{run}"}
    if not (
        run and new.host.call("run_records", asked, function="is_submitted", timeout=CALL_SECONDS)
    ):
        return None
    old = next(each for each in stored_runs(new.member, new.host)[0] if each.id == run)
    as_asked = replace(old.record, started=None, moved_arguments=None, names_its_folder=False)
    same = replace(as_asked, folder=new.record.folder) == new.record
    if same and old.owner == new.owner and has_inputs(old, request.project.folder):
        context.progress.note(f"picking up run {run}, which an interrupted command submitted")
        return old
    context.progress.warn(
        f"an interrupted command submitted this job as run {run}, with other inputs. "
        f"If you do not want that run too: `kiso-htcondor cancel --run {run}`."
    )
    return None
