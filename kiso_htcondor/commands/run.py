"""`run`: upload a job's folder, submit it, and bring its results back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class RunOptions:
    job: Path
    arguments: Sequence[str] = ()
    output: Path | None = None
    on: str | None = None
    env: Sequence[str] = ()
    detach: bool = False
    going_down: bool = False


def check_job(experiment: Experiment, options: RunOptions) -> Request:
    """Raise InputError for what can be told without a node."""
    submit_node(experiment, options.on)
    job_file = read_job(experiment, options.job, options.arguments)
    check_output((options.output or options.job.parent / "results" / new_id()).absolute(), None)
    arguments = for_submit(options.arguments, is_dag=job_file.is_dag)
    return Request(job_file, arguments, given_variables(options.env))


def run(experiment: Experiment, sites: Sites, progress: Progress, options: RunOptions) -> RunResult:
    request, output = check_job(experiment, options), options.output
    with open_context(experiment, sites, progress) as context:
        member = submit_node(context.experiment, options.on, context.records.values())
        stored, folder = start(context, member, request, output and output.absolute())
        if options.detach:
            return leave_queued(context, stored, folder)
        return collect(context, stored, folder, True, going_down=options.going_down)
