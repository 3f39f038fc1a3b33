"""`down`: remove what `up` made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.inventory.varied_settings import VariedNote
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.reconcile.session import open_session
from kiso_htcondor.reconcile.teardown import Teardown
from kiso_htcondor.reconcile.visitors import leave_joined
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class DownReport(Result):
    cleaned: list[str]
    destroyed: list[str]
    released: list[str]
    pools: Sequence[str] = for_text(())  # where the file has several, or names one
    left: Sequence[str] = for_text(())  # the pools that we had joined

    @property
    def summary(self) -> str:
        done = {
            "Removed HTCondor from": self.cleaned,
            "Destroyed": self.destroyed,
            "Released": self.released,
        }
        lines = [f"{verb} {', '.join(names)}." for verb, names in done.items() if names]
        verdicts = [f"The pool {name} is down." for name in self.pools]
        verdicts += [f"Our nodes have left the pool {name}." for name in self.left]
        return "\n".join([*lines, *(verdicts or ["The pool is down."])])


def down(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    *,
    force: bool,
    begun: Connections | None = None,
) -> DownReport:
    with open_session(experiment, sites, progress, begun) as session:
        teardown = Teardown(session, experiment, sites, force=force)
        if not force:
            teardown.guard()
        leave_joined(session, teardown.experiment.joined_pools, force=force)
        teardown.wake()
        cleaned = teardown.clean()
        released = teardown.release()
        destroyed = teardown.destroy()
        VariedNote(experiment, local=sites.local).clear()
        teardown.finish()
    experiment = teardown.experiment
    return DownReport(
        cleaned,
        destroyed,
        released,
        pools=[pool.name for pool in experiment.managed_pools if experiment.names_pools],
        left=[pool.name for pool in experiment.joined_pools],
    )
