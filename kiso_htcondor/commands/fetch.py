"""`fetch`: bring back what a run has made."""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor.base.progress import Listener, Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.collect import collect
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.sites.sites import Sites


def fetch(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    *,
    run: str | None = None,
    output: Path | None = None,
    wait: bool = False,
    listener: Listener | None = None,
) -> RunResult:
    with open_context(experiment, sites, progress, listener) as context:
        stored = context.find(run)
        return collect(context, stored, context.output_of(stored, output), wait)
