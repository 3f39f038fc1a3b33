"""`run`: upload a job's folder, submit it, and bring its results back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.collect import collect, leave_queued
from kiso_htcondor.runs.context import open_context, submit_node
from kiso_htcondor.runs.project.arguments import for_submit
from kiso_htcondor.runs.project.variables import given_variables
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.runs.start import Request, read_job, start
from kiso_htcondor.runs.store.laptop_state import new_id
from kiso_htcondor.runs.store.output import check_output
from kiso_htcondor.sites.sites import Sites


def check_job(
    experiment: Experiment,
    job: Path,
    arguments: Sequence[str] = (),
    *,
    output: Path | None = None,
    on: str | None = None,
    env: Sequence[str] = (),
) -> Request:
    """Raise InputError for what can be told without a node."""
    submit_node(experiment, on)
    job_file = read_job(experiment, job, arguments)
    check_output((output or job.parent / "results" / new_id()).absolute(), None)
    return Request(job_file, for_submit(arguments, is_dag=job_file.is_dag), given_variables(env))


def run(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    job: Path,
    arguments: Sequence[str] = (),
    *,
    output: Path | None = None,
    detach: bool = False,
    on: str | None = None,
    env: Sequence[str] = (),
    going_down: bool = False,
) -> RunResult:
    request = check_job(experiment, job, arguments, output=output, on=on, env=env)
    with open_context(experiment, sites, progress) as context:
        member = submit_node(context.experiment, on, context.records.values())
        stored, folder = start(context, member, request, output and output.absolute())
        if detach:
            return leave_queued(context, stored, folder)
        return collect(context, stored, folder, True, going_down=going_down)
