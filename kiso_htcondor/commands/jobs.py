"""`jobs`: list a run's jobs, and say why those wait that do."""

from __future__ import annotations

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.job_states import JobList, list_jobs
from kiso_htcondor.sites.sites import Sites


def jobs(
    experiment: Experiment, sites: Sites, progress: Progress, *, run: str | None = None
) -> JobList:
    with open_context(experiment, sites, progress) as context:
        stored = context.find(run)
        with context.advising(stored.member, ""):
            return list_jobs(context, stored)
