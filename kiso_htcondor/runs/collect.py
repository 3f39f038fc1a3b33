"""How a command about a queued run ends: with its results, or with its jobs left to run."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from pathlib import Path

from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.results import RunResult, rows_of
from kiso_htcondor.runs.store.run import StoredRun


def _fetch_advice(stored: StoredRun) -> str:
    return f"The run goes on: come back with `kiso-htcondor fetch --wait --run {stored.id}`."


def leave_queued(context: Context, stored: StoredRun, folder: Path) -> RunResult:
    with context.advising(stored.member, _fetch_advice(stored)):
        events = context.events_of(stored)
        pool = context.pool_of(stored.member)
        if pool.scaled and not context.live.power(pool).read().controlled:
            context.progress.warn(
                "no controller is running, so no node wakes or sleeps until "
                "`kiso-htcondor autoscale` or `kiso-htcondor fetch --wait` does"
            )
    rows = rows_of(events.jobs.values())
    named = context.experiment.names_pools
    return RunResult(stored.id, pool.name, False, folder, rows, False, False, names_pool=named)


def collect(
    context: Context,
    stored: StoredRun,
    folder: Path,
    wait: bool,
    *,
    wind_down: bool = True,
    deadline: float = math.inf,
) -> RunResult:
    with context.advising(stored.member, _fetch_advice(stored)), contextlib.ExitStack() as stack:
        events, follower, recorder = context.open_run(stored, folder)
        ending = follower.look()
        if wait and not ending.finished:
            stack.enter_context(context.scaling(stored, wind_down=wind_down))
            if not context.pool_of(stored.member).scaled:  # or its nodes have yet to wake
                recorder.prepare()
            ending = follower.follow(context.throughput(), deadline)
        elif wait:
            context.progress.jobs(events.tally)
        done = recorder.record(ending, follower.fetch_all(ending))
    return replace(done, names_pool=context.experiment.names_pools)
