"""`run`, `exec` and `sweep`: upload a project, start its work, and bring the results back."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.progress import Listener, Progress
from kiso_htcondor.inventory.varied_settings import VariedNote
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.runs.collect import collect, leave_queued
from kiso_htcondor.runs.context import open_context, submit_node
from kiso_htcondor.runs.preview import Preview, preview
from kiso_htcondor.runs.request import Request, Wanted, read_request
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.runs.start import start
from kiso_htcondor.runs.store.laptop_state import new_id
from kiso_htcondor.runs.store.output import check_output
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class RunOptions:
    wanted: Wanted
    output: Path | None = None
    on: str | None = None
    detach: bool = False
    going_down: bool = False
    listener: Listener | None = None  # for what a driver prints


def check_job(experiment: Experiment, options: RunOptions) -> Request:
    """Raise InputError for what can be told without a node."""
    submit_node(experiment, options.on)
    request = read_request(experiment, options.wanted)
    check_output((options.output or request.results / new_id()).absolute(), None)
    return request


def run(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    options: RunOptions,
    begun: Connections | None = None,
) -> RunResult:
    request, output = check_job(experiment, options), options.output
    if varied := VariedNote(experiment, local=sites.local).read():
        progress.warn(
            f"the study {varied.study} has changed {', '.join(varied.settings)}. If it no longer "
            "runs, `kiso-htcondor up` puts the file's own settings back."
        )
    with open_context(experiment, sites, progress, options.listener, begun) as context:
        member = submit_node(context.experiment, options.on, context.records.values())
        managers = (each.node for each in context.experiment.members if each.keeps_record)
        context.live.connections.keep_only(member.node, *managers)  # of an `up` before it
        stored, folder = start(context, member, request, output and output.absolute())
        if options.detach:
            return leave_queued(context, stored, folder)
        done = collect(context, stored, folder, True, wind_down=not options.going_down)
        context.live.connections.keep_only(member.node)  # for a `down` after it
        return done


def dry_run(
    experiment: Experiment, sites: Sites, progress: Progress, options: RunOptions
) -> Preview:
    request = check_job(experiment, options)
    with open_context(experiment, sites, progress) as context:
        member = submit_node(context.experiment, options.on, context.records.values())
        return preview(context, member, request)
