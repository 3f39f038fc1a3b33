"""`up`: make the machines, make the pools match the file, and prove them."""

from __future__ import annotations

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.inventory.varied_settings import VariedNote
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool.early_logins import logging_in
from kiso_htcondor.reconcile.preflight import preflight
from kiso_htcondor.reconcile.result import NodeReport, UpReport, pool_reports
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.sites.sites import Sites

_OUTDATED = "asleep; gets the change when it wakes"


def up(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    policy: Policy,
    begun: Connections | None = None,
) -> UpReport:
    """Raises InputError before anything has changed, and PoolError unless the pool is ready."""
    preflight(experiment, progress, local=sites.local)
    with logging_in(experiment, local=sites.local, begun=begun) as connections:
        from kiso_htcondor.inventory.cache import read_identities
        from kiso_htcondor.inventory.identities import as_remembered
        from kiso_htcondor.reconcile import scripts
        from kiso_htcondor.reconcile.capacity import note_capacity
        from kiso_htcondor.reconcile.power import start_gateways
        from kiso_htcondor.reconcile.revoked import name_revoked
        from kiso_htcondor.reconcile.session import open_session

        with open_session(experiment, sites, progress, connections) as session:
            if not read_identities(experiment, sites):  # a first `up` has work for it
                session.ansible.load_ahead(len(experiment.members))
            declared = experiment
            experiment = as_remembered(declared, sites.create(progress), sites)
            scripts.name_skipped_software(declared, experiment, sites, progress)
            start_gateways(experiment, sites, progress)
            done = scripts.reconcile_after_scripts(session, experiment, sites, policy)
            note_capacity(session, done)
            ran_elsewhere = scripts.run_outside_pools(session, experiment)
    if not policy.is_varied:
        VariedNote(declared, local=sites.local).clear()
    revoked = name_revoked(done.changes, progress)
    nodes = [
        NodeReport.of(n.member, change.pool, n.changes, done.proofs[name])
        for change in done.changes
        for name, n in change.plan.nodes.items()
    ]
    pools = {m.name: change.pool for change in done.changes for m in change.pool.members}
    outdated = {member.name for member in done.power.outdated}
    nodes += [
        NodeReport.of(m, pools[m.name], (), _OUTDATED if m.name in outdated else "asleep")
        for m in done.power.away
    ]
    nodes += [NodeReport.of(m, pools[m.name], (), "revoked") for m in revoked]
    if outdated:
        progress.warn(
            f"{len(outdated)} sleeping node(s) get the change when they wake. Until then, jobs are "
            "matched with the slots that they had. `kiso-htcondor up --wake` changes them now."
        )
    return UpReport(
        nodes,
        removed=list(dict.fromkeys(r.node.record.machine for r in done.removals if r.removes)),
        allocated=[address.address for address in done.public.values() if address.ours],
        pools=pool_reports([change.pool for change in done.changes]),
        asleep=len(done.power.away),
        links=done.links,
        changed_others=ran_elsewhere,
        names_pools=experiment.names_pools,
        unproven=[pool.name for pool in experiment.joined_pools if not pool.submitters],
    )
