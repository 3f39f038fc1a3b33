"""`revoke`: void the tokens of one node, or of one guest."""

from __future__ import annotations

from collections.abc import Callable

from kiso_htcondor.condor.collector import Collector, advertise_now
from kiso_htcondor.engine.existing import existing, nodes_called
from kiso_htcondor.engine.identities import as_observed, read_records
from kiso_htcondor.engine.session import open_session
from kiso_htcondor.errors import InputError, Place, PoolError, Problem
from kiso_htcondor.load.report import listed
from kiso_htcondor.model import Experiment, Member, Pool
from kiso_htcondor.plan.undo import revoke
from kiso_htcondor.pool import LivePool, connect
from kiso_htcondor.progress import Progress
from kiso_htcondor.records import PoolRecord
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.state import state_folder


def revoke_holder(
    experiment: Experiment, sites: Sites, word: str, progress: Progress
) -> tuple[str, Pool, bool]:
    """Return its name, its pool, and whether it is a guest.

    Only the manager is changed, and the node is not even asked: it may be in other hands.
    """
    experiment = existing(experiment, sites)
    if host := _pool_of_guest(experiment, word.lower()):
        name = word.lower()
        _void(experiment, sites, host, progress, lambda record: record.guests[name].token_id)
        return name, host, True
    node, *others = nodes_called(word, experiment)
    if others:
        names = ", ".join(each.name for each in (node, *others))
        raise InputError([Problem(node.place, f"{word} is several nodes", f"Name one of {names}.")])
    pool = next((p for p in experiment.pools if any(m.name == node.name for m in p.members)), None)
    if pool and pool.joins:
        message = f"the token of {node.name} is not ours, but that of {pool.joins.name}"
        fix = "Ask that pool's administrator to revoke it, or take the node out of the file."
        raise InputError([Problem(node.place, message, fix)])
    if pool is None or pool.head.name == node.name:
        fix = "Name a submit or execute node; for the manager, run `kiso-htcondor rotate-key`."
        raise InputError([Problem(node.place, f"{node.name} holds no node token", fix)])

    def token_id(record: PoolRecord) -> str:
        if node.id not in record.members:
            raise PoolError([node.finding("it has never joined the pool", "Check the name.")])
        return record.members[node.id].token_id

    _void(experiment, sites, pool, progress, token_id)
    for lender in (p for p in experiment.all_pools if node.id in {v.id for v in p.visitors}):
        _void(experiment, sites, lender, progress, lambda record: record.visitors.get(node.id))
    return node.name, pool, False


def _pool_of_guest(experiment: Experiment, name: str) -> Pool | None:
    """A node's own name goes before a guest's, and a guest's before a label."""
    if any(node.name == name for node in experiment.nodes):
        return None
    with connect(connect_seconds=3) as live:
        records = read_records([pool.head for pool in experiment.pools], live)
    hosts = [
        p for p in experiment.pools if (own := records.get(p.head.name)) and name in own.guests
    ]
    if len(hosts) > 1:
        fix = f"Add --pool with one of {listed(pool.name for pool in hosts)}."
        raise InputError([Problem(Place(name), "several pools have a guest of this name", fix)])
    return hosts[0] if hosts else None


def _void(
    experiment: Experiment,
    sites: Sites,
    pool: Pool,
    progress: Progress,
    token_id: Callable[[PoolRecord], str | None],
) -> None:
    manager = pool.head
    with open_session(state_folder(experiment.path, local=sites.local), progress) as session:
        snapshot = session.live.lock_and_look([manager])
        if findings := snapshot.findings([manager]):
            raise PoolError(findings)
        if as_observed(experiment, snapshot, session.live, sites)[0].nodes != experiment.nodes:
            cause = "it answered only after the node had been chosen, and has other names on record"
            raise PoolError([manager.node.finding(cause, "Run the command again.")])
        seen = snapshot.seen[manager.name]
        if not (record := seen.pool_record):
            raise PoolError([manager.node.finding("it has no pool yet", "Run `kiso-htcondor up`.")])
        if not (void := token_id(record)):
            return
        known = {m: record.members[m.node.id] for m in pool.members if m.node.id in record.members}
        collector = session.live.collector(pool, {m.name: own.machine for m, own in known.items()})
        before = collector.listing()
        if findings := session.play_or_find({manager: revoke(seen, record, void)}, snapshot):
            raise PoolError(findings)
        if collector.listing([manager], 60).missing(manager):
            cause = "the token is revoked, but the manager's daemons have not come back"
            raise PoolError([manager.node.finding(cause, "Run `kiso-htcondor doctor`.")])
        others = [m for m, own in known.items() if own.token_id != void and not before.missing(m)]
        _call_back(session.live, collector, others)


def _call_back(live: LivePool, collector: Collector, members: list[Member]) -> None:
    """Or the pool would look broken until their next updates, the first of which is lost."""
    for seconds in (0, 3, 10):
        listing = collector.listing(members, seconds)
        for_each([live.host(m) for m in members if listing.missing(m)], advertise_now)
