"""`runs`: list the runs that the submit nodes hold."""

from __future__ import annotations

from datetime import timezone

from kiso_htcondor.accounting.jobs import iso_time
from kiso_htcondor.accounting.locator import Locator
from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.pruning import Pruned, prune
from kiso_htcondor.runs.results import RunList, RunSummary
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.store.sweep_events import events_for
from kiso_htcondor.sites.sites import Sites


def list_runs(
    experiment: Experiment, sites: Sites, progress: Progress, *, prunes: bool = False
) -> RunList:
    with open_context(experiment, sites, progress) as context:
        runs, own, unread = context.all_runs(ask_fetched=True)
        if unread:
            raise unread
        pruned = prune(context, own) if prunes else Pruned()
        runs = [run for run in runs if run.id not in pruned.runs]
        queues: dict[Member, dict[str, int] | None] = {}
        for member in {run.member for run in runs}:
            try:
                queues[member] = context.live.schedd(member).sizes_of_runs()
            except StepError as error:
                queues[member] = None
                progress.warn(str(error.about(member.node)))
        summaries = []
        for run, states in for_each(runs, _states):
            if isinstance(states, StepError):
                raise PoolError([states.about(run.member.node)])
            pool = context.pool_of(run.member).name
            summaries.append(_summary(run, pool, queues[run.member], states))
    return RunList(
        summaries,
        pruned.runs,
        freed=pruned.bytes if prunes else None,
        names_pools=experiment.names_pools,
    )


def _states(run: StoredRun) -> dict[str, int]:
    if run.states is not None:
        return run.states
    events = events_for(run, Locator(), timezone.utc, None)
    events.read()
    return events.counts


def _summary(
    run: StoredRun, pool: str, queue: dict[str, int] | None, states: dict[str, int]
) -> RunSummary:
    queued = None if queue is None else queue.get(run.id, 0)
    state = "unknown" if queued is None else "running" if queued else "finished"
    if state == "running" and "held" in states and not states.keys() & {"idle", "running"}:
        state = "held"
    started = iso_time(run.record.started) or ""
    return RunSummary(
        *(run.id, run.record.shown, run.owner, run.member.name, started),
        *(state, queued, bool(run.fetched), pool, states),
    )
