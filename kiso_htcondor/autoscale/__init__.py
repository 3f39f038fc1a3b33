"""`autoscale`: waking nodes for waiting jobs, and putting idle ones to sleep."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from kiso_htcondor.autoscale.controller import Controller
from kiso_htcondor.autoscale.log import Decision
from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.load import choose
from kiso_htcondor.model.experiment import Experiment, Pool
from kiso_htcondor.pool import connect
from kiso_htcondor.sites.sites import Sites

__all__ = ["Decision", "autoscale", "scaling_meanwhile"]

_NEEDS_ATTENTION = ("hold", "failure", "give-up")


def autoscale(
    experiment: Experiment,
    sites: Sites,
    on_decision: Callable[[Decision], None],
    seconds: float | None = None,
) -> None:
    """Go on until interrupted, or for `seconds` and until what was begun is finished.

    Each pool has a controller of its own.
    """
    if not any(pool.scaled for pool in experiment.pools):
        fix = "Add `autoscale: {min: 0}` to an execute entry, and run `kiso-htcondor up`."
        raise InputError([Problem(Place(experiment.path.name), "no entry has `autoscale`", fix)])
    deadline = None if seconds is None else time.monotonic() + seconds
    one_at_a_time = threading.Lock()

    def say(decision: Decision) -> None:
        with one_at_a_time:
            on_decision(decision)

    with contextlib.ExitStack() as stack:
        first, *others = (
            stack.enter_context(_controller(experiment, pool, sites, say))
            for pool in experiment.pools
            if pool.scaled
        )
        for controller in others:
            stack.enter_context(_at_work(controller, wind_down=False))
        first.work_until(lambda: deadline is not None and time.monotonic() >= deadline)
        first.finish()


@contextlib.contextmanager
def scaling_meanwhile(
    experiment: Experiment, pool: Pool, sites: Sites, progress: Progress, *, wind_down: bool
) -> Iterator[None]:
    """Be the pool's controller while the caller follows a run.

    Afterwards nobody may be there to wait out `idle_seconds`, so with `wind_down` the idle nodes
    go to sleep at once.
    """

    def say(decision: Decision) -> None:
        (progress.warn if decision.action in _NEEDS_ATTENTION else progress.note)(decision.text)

    with (
        _controller(experiment, pool, sites, say) as controller,
        _at_work(controller, wind_down=wind_down),
    ):
        yield


@contextlib.contextmanager
def _controller(
    experiment: Experiment, pool: Pool, sites: Sites, listener: Callable[[Decision], None]
) -> Iterator[Controller]:
    if pool.among_other_pools:
        experiment = choose(experiment, pool.name)
    with (
        connect(connect_seconds=5) as live,
        contextlib.closing(Controller(live, experiment, sites, listener)) as controller,
    ):
        yield controller


@contextlib.contextmanager
def _at_work(controller: Controller, *, wind_down: bool) -> Iterator[None]:
    over = threading.Event()
    thread = threading.Thread(target=controller.work_until, args=[over.is_set], daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        controller.nudge()
    thread.join()
    controller.finish(wind_down=wind_down)
