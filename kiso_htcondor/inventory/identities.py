"""The names and ids that a living pool has recorded, in place of those that a fresh one gets.

The manager's record decides. This computer keeps a cache, for when the manager is dead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor import load
from kiso_htcondor.base.state import parse_record
from kiso_htcondor.inventory.cache import read_cache, read_identities, remember, write_cache
from kiso_htcondor.model.experiment import Experiment, Member, Node
from kiso_htcondor.model.identity import Identity
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.model.node_files import POOL_RECORD, STATE_FOLDER
from kiso_htcondor.model.records import MemberRecord, PoolRecord
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.identity import as_declared, by_id, by_route, recognise
from kiso_htcondor.sites.sites import Sites

_RECORD = f"{STATE_FOLDER}/{POOL_RECORD}"


def as_remembered(experiment: Experiment, nodes: Sequence[Node], sites: Sites) -> Experiment:
    """Form the pools of the nodes that `sites` gave, as this computer last knew them."""
    known = read_identities(experiment, sites)
    if sites.local:  # a rehearsal's nodes have no route out, and may be of another system
        experiment = replace(experiment, scripts=())
    return load.assign(experiment, recognise(nodes, known, _describe(sites), keep_names_free=False))


def as_recorded(
    experiment: Experiment, records: Mapping[str, PoolRecord], sites: Sites
) -> Experiment:
    """`records` has the pool's record on each node that has one, by node name."""
    manages = {member.name for member in experiment.members if member.keeps_record}
    known = [
        _identity(node_id, member, sites)
        for name in sorted(records, key=lambda name: name not in manages)
        for node_id, member in records[name].members.items()
    ]
    nodes = recognise(experiment.nodes, known, _describe(sites))
    recorded = load.assign(experiment, nodes) if nodes != list(experiment.nodes) else experiment
    pools, distributed = [], sum(not pool.head.personal for pool in recorded.all_pools)
    for before, pool in zip(experiment.pools, recorded.pools, strict=True):
        # The file names a pool that is one of several, as links and --pool go by that.
        keeps_name = not pool.named and distributed == 1
        own = records.get(before.head.name) if keeps_name and not pool.head.personal else None
        pools.append(replace(pool, name=own.name) if own and own.name else pool)
    return replace(recorded, pools=tuple(pools))


def with_nodes(experiment: Experiment, nodes: Sequence[Node]) -> Experiment:
    """The same nodes, some of which are now reached in another way."""
    moved = load.assign(experiment, nodes)
    pools = zip(moved.pools, experiment.pools, strict=True)
    return replace(moved, pools=tuple(replace(pool, name=old.name) for pool, old in pools))


def as_observed(
    experiment: Experiment, snapshot: Snapshot, live: LivePool, sites: Sites
) -> tuple[Experiment, Snapshot]:
    """Follow the records that the snapshot has, and look again if they rename any node."""
    records = {name: seen.pool_record for name, seen in snapshot.seen.items() if seen.pool_record}
    recorded = as_recorded(experiment, records, sites)
    if recorded.nodes == experiment.nodes:
        return recorded, snapshot
    members = zip(experiment.members, recorded.members, strict=True)
    return recorded, live.look(member for old, member in members if old.name in snapshot.nodes)


def read_records(managers: Iterable[Member], live: LivePool) -> dict[str, PoolRecord]:
    """Skip those that have none to read. The stage that needs a manager reports its failure."""

    def read(manager: Member) -> PoolRecord:
        text = live.host(manager).get(_RECORD, timeout=15).decode(errors="replace")
        return parse_record(PoolRecord, text, _RECORD)

    return {m.name: got for m, got in for_each(managers, read) if isinstance(got, PoolRecord)}


def remember_nodes(experiment: Experiment, sites: Sites) -> None:
    remember(experiment, sites, list(map(_describe(sites), experiment.nodes)))


def forget_names(experiment: Experiment, sites: Sites) -> None:
    """Forget the names, but not the nodes that are still to be cleaned."""
    write_cache(experiment, sites, replace(read_cache(experiment, sites), identities=[]))


def _describe(sites: Sites) -> Callable[[Node], Identity]:
    """Every provider but that of real `ssh` machines has a record, and has settled the ids."""
    return lambda node: (
        as_declared(node)
        if node.testbed == "ssh" and not sites.local
        else by_id(node.id, node.name)
    )


def _identity(node_id: str, member: MemberRecord, sites: Sites) -> Identity:
    if member.testbed == "ssh" and isinstance(member.login, SshLogin) and not sites.local:
        return by_route(node_id, member.name, member.site, member.login)
    return by_id(node_id, member.name)
