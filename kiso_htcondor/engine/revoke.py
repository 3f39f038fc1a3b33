"""`revoke`: void one node's tokens."""

from __future__ import annotations

from kiso_htcondor.engine.existing import existing, nodes_called
from kiso_htcondor.engine.identities import as_observed
from kiso_htcondor.engine.session import open_session
from kiso_htcondor.errors import InputError, PoolError, Problem
from kiso_htcondor.model import Experiment
from kiso_htcondor.plan.undo import revoke
from kiso_htcondor.progress import Progress
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.state import state_folder


def revoke_node(experiment: Experiment, sites: Sites, word: str, progress: Progress) -> str:
    """Only the manager is touched: the node may be in other hands."""
    experiment = existing(experiment, sites)
    node, *others = nodes_called(word, experiment)
    if others:
        names = ", ".join(each.name for each in (node, *others))
        raise InputError([Problem(node.place, f"{word} is several nodes", f"Name one of {names}.")])
    pool = next((p for p in experiment.pools if any(m.name == node.name for m in p.members)), None)
    if pool is None or pool.head.name == node.name:
        fix = "Name a submit or execute node; for the manager, run `kiso-htcondor rotate-key`."
        raise InputError([Problem(node.place, f"{node.name} holds no node token", fix)])

    manager = pool.head
    with open_session(state_folder(experiment.path, local=sites.local), progress) as session:
        snapshot = session.live.lock_and_look([manager])
        if findings := snapshot.findings([manager]):
            raise PoolError(findings)
        if as_observed(experiment, snapshot, session.live, sites)[0].nodes != experiment.nodes:
            cause = "it answered only after the node had been chosen, and has other names on record"
            raise PoolError([manager.node.finding(cause, "Run the command again.")])
        seen = snapshot.seen[manager.name]
        record, members = seen.pool_record, seen.members
        if record is None or node.id not in members:
            raise PoolError([node.finding("it has never joined the pool", "Check the name.")])
        if findings := session.play_or_find(
            {manager: revoke(seen, record, members[node.id].token_id)}, snapshot
        ):
            raise PoolError(findings)
        own_name = {manager.name: members[manager.node.id].machine}
        if session.live.collector(pool, own_name).listing([manager], 60).missing(manager):
            cause = "the node is revoked, but the manager's daemons have not come back"
            raise PoolError([manager.node.finding(cause, "Run `kiso-htcondor doctor`.")])
    return node.name
