"""Putting a request's project and environment on the submit node, ready to be submitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from kiso_htcondor.base.errors import InputError, PoolError, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.doctor.offers import Offers
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import RUNS_FOLDER, RUNS_USER
from kiso_htcondor.on_node.errors import UnpreparedError
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.environment.prepare import Preparation
from kiso_htcondor.runs.project import checks, variables
from kiso_htcondor.runs.project.project import Project
from kiso_htcondor.runs.request import Request
from kiso_htcondor.runs.store.run import CALL_SECONDS, StoredRun
from kiso_htcondor.runs.upload import upload


def begin(context: Context, member: Member, request: Request, ids: Sequence[str]) -> StoredRun:
    """Under the first of the ids that is free. With none, the run has no records."""
    host, project = context.live.host(member), request.project
    context.require_pool(member, "Run `kiso-htcondor up`, or add --up.")
    asked = {
        "runs": RUNS_FOLDER,
        "stand_in": RUNS_USER,
        "ids": ids,
        "paths": project.layout.doubtful,
    }
    try:
        begun = host.call(
            "run_records", asked, function="begin", timeout=CALL_SECONDS, raises=[UnpreparedError]
        )
    except UnpreparedError as error:
        cause = "HTCondor takes no jobs from root, and the account for them is missing"
        fix = "Run `kiso-htcondor up`, which makes it."
        raise PoolError([member.node.finding(cause, fix, code="not_set_up")]) from error
    project.complete(set(begun["paths"]))
    record = request.record(context.experiment, project.layout.folder_on_node(begun["top"]))
    stored = StoredRun(begun["id"], begun["user"], record, member, host)
    return _with_variables(stored, project, context.progress)


def begin_again(stored: StoredRun, project: Project, progress: Progress) -> StoredRun:
    asked = {"user": stored.owner, "paths": project.layout.doubtful}
    project.complete(set(stored.host.call("run_records", asked, function="present")))
    folder = stored.record.folder
    depth = folder[len(top_folder(folder)) :].count("/")
    if beyond := [name for name in project.folder.files if name.split("/").count("..") > depth]:
        message = f"it now needs {beyond[0]}, which is outside what this run uploads"
        raise InputError([Problem(project.job.place(), message, "Start a new run.")])
    for name in [name for name in project.folder.inputs if name.split("/").count("..") > depth]:
        del project.folder.inputs[name]  # this computer has the project deeper than the first did
    return _with_variables(stored, project, progress)


def stage(
    context: Context,
    stored: StoredRun,
    request: Request,
    offers: Future[Offers] | None,
    earlier: Mapping[str, Any] | None = None,
    submissions: int = 0,
) -> tuple[StoredRun, dict[str, Any] | None]:
    """Return the run, and its environment as a submission keeps it, as `earlier` is."""
    project, progress, environment = request.project, context.progress, None
    say_about(request, progress)
    with context.hashing(project.folder):
        if request.declaration and offers:
            preparation = Preparation(stored, project, request.declaration, progress)
            systems, had = preparation.systems(offers.result()), earlier["ids"] if earlier else ()
            environment = preparation.prepare(
                systems, had, context.live, context.pool_of(stored.member)
            )
        project.relocate(stored.record.folder, environment.prefixes if environment else ())
        upload(stored, project.folder, progress, submissions)
    arguments = project.job.arguments if project.job.arguments != project.arguments else None
    record = replace(
        stored.record, moved_arguments=arguments, names_its_folder=project.is_relocated
    )
    return replace(stored, record=record), environment.described() if environment else None


def say_about(request: Request, progress: Progress) -> None:
    project, job, folder = request.project, request.project.job, request.project.folder
    if project.layout.only_named:
        progress.note(f"{folder.path} is a home folder, so only what the job names goes")
    if "/" in job.name:
        progress.note(f"submitting from {folder.path}")
    for omission in folder.omissions():
        progress.note(omission)
    for script in folder.windows_scripts[:5]:
        progress.warn(str(checks.windows_script(job, script)))
    for problem in (*checks.overridden_arguments(job), *request.warnings):
        progress.warn(str(problem))


def _with_variables(stored: StoredRun, project: Project, progress: Progress) -> StoredRun:
    record = stored.record
    if not (used := list(variables.uses(project.job, record.arguments))):
        return stored
    asked = {"user": stored.owner, "names": [use.name for use in used]}
    login = stored.host.call("run_records", asked, function="login_variables")
    login |= {"PWD": record.folder} if "PWD" in login else {}
    found, sent = variables.values(used, record.environment, login, record.variables)
    if sent:
        progress.note(f"sending this computer's {', '.join(sent)}")
    return replace(stored, record=replace(record, variables=found))
