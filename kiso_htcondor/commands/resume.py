"""`resume`: run again what failed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from kiso_htcondor.base.progress import Listener, Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.on_node.errors import OvertakenError
from kiso_htcondor.runs.collect import collect, leave_queued
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.project.sweep_parameters import SweepFlags
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.runs.start import start_again
from kiso_htcondor.sites.sites import Sites


def resume(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    *,
    run: str | None = None,
    output: Path | None = None,
    detach: bool = False,
    listener: Listener | None = None,
    changes: SweepFlags,
) -> RunResult:
    with open_context(experiment, sites, progress, listener) as context:
        stored = context.find(run)
        folder = context.output_of(stored, output)
        with context.advising(stored.member, f"Then: {stored.resume_command}."):
            try:
                if done := start_again(context, stored, folder, changes):
                    return replace(done, names_pool=context.experiment.names_pools)
            except OvertakenError:
                progress.note("another command has just resumed this run, so this one follows it")
        if detach:
            return leave_queued(context, stored, folder)
        return collect(context, stored, folder, True)
