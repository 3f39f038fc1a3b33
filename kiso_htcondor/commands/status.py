"""`status`: the nodes that the file expects, against those that the pool has."""

from __future__ import annotations

from collections.abc import Generator

from kiso_htcondor.inventory.existing import located
from kiso_htcondor.inventory.identities import as_recorded
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.pool import connect
from kiso_htcondor.pool.early_logins import GLANCE_SECONDS
from kiso_htcondor.reconcile.status.glance import Glance, glance_at
from kiso_htcondor.reconcile.status.judge import judge
from kiso_htcondor.reconcile.status.result import StatusReport
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.sites.leases import LeaseWatch
from kiso_htcondor.sites.sites import Sites


def watch_status(
    experiment: Experiment, sites: Sites, begun: Connections | None = None
) -> Generator[StatusReport, None, None]:
    """Yield a new report each time, over the same connections."""
    experiment = located(experiment, sites)
    leases = LeaseWatch(sites)
    with connect(connect_seconds=GLANCE_SECONDS, begun=begun) as live:
        while True:
            glances = glance_at(experiment, live)
            records = {
                member.name: glance.view.record
                for member, glance in glances.items()
                if isinstance(glance, Glance) and glance.view and glance.view.record
            }
            guessed, experiment = experiment, as_recorded(experiment, records, sites)
            if experiment.nodes != guessed.nodes:
                glances = glance_at(experiment, live)
            leases.wait()
            yield judge(experiment, glances, leases.leases())
