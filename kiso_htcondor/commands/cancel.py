"""`cancel`: remove a run's jobs, and keep its results."""

from __future__ import annotations

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.results import Cancelled
from kiso_htcondor.sites.sites import Sites


def cancel(
    experiment: Experiment, sites: Sites, progress: Progress, *, run: str | None = None
) -> Cancelled:
    with open_context(experiment, sites, progress) as context:
        stored = context.find(run)
        with context.advising(stored.member, f"Then: `kiso-htcondor cancel --run {stored.id}`."):
            pool = context.pool_of(stored.member)
            removed = stored.remove_jobs()
            if stored.record.sweep:
                removed = context.events_of(stored).counts.get("removed", 0) if removed else 0
    noun = "task" if stored.record.sweep else "job"
    return Cancelled(stored.id, removed, pool.name, names_pool=experiment.names_pools, noun=noun)
