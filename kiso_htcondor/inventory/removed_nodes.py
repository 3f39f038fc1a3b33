"""Nodes that a pool's record or this computer's cache has, and the file no longer does."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from kiso_htcondor.base.errors import AsleepError, Place, StepError, UnreachableError
from kiso_htcondor.inventory.cache import Deployed, files_with, read_cache, write_cache
from kiso_htcondor.model.experiment import Experiment, Kind, Member, Node, Pool
from kiso_htcondor.model.login import Login, SshLogin
from kiso_htcondor.model.records import MemberRecord
from kiso_htcondor.observe import Observation
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.snapshot import Snapshot
from kiso_htcondor.sites.sites import Sites

REMOVED_PREFIX = "removed-"


@dataclass(frozen=True)
class RemovedNode:
    pool: str | None  # its name; None for an orphan, whom no manager of the file has on record
    member: Member
    record: MemberRecord
    manager: str  # as the records of that pool's nodes name it
    taken_by: str | None = None  # another file, which has deployed it too
    disowned: bool = False  # its manager has no record of it, as after another computer's `up`


def find_removed(
    live: LivePool,
    experiment: Experiment,
    sites: Sites,
    snapshot: Snapshot,
    pools: Sequence[Pool],
    *,
    asleep: Collection[str] = (),
) -> tuple[list[RemovedNode], Snapshot]:
    """Find the nodes that have left `pools`, and, unless a pool is chosen, those of lost pools."""
    names = {pool.name for pool in pools}
    recorded = _recorded(experiment.all_pools, snapshot)
    known = {m.node.id for pool in experiment.all_pools for m in pool.members} | _ids(recorded)
    deployed = read_cache(experiment, sites).deployed
    remembered = {i: each for i, each in deployed.items() if i not in known}
    found = [each for each in recorded if each.pool in names]
    answering = {pool.manager_id for pool in pools if snapshot.has_head(pool)}
    found += [
        replace(each, disowned=each.manager in answering)
        for each in _orphans(remembered, names, experiment, sites)
    ]

    removed: list[RemovedNode] = []
    while found:
        found = _with_unique_names([*removed, *found])[len(removed) :]
        members = {each.member.name: each.member for each in found}.values()
        silent = {m.name: e for m in members if (e := _known_unreachable(m.node.id, sites, asleep))}
        snapshot |= Snapshot(silent) | live.look(m for m in members if m.name not in silent)
        found = [_with_own_record(each, snapshot, deployed) for each in found]
        removed += found
        known |= _ids(found) | deployed.keys()
        found = _orphans(_on_their_records(found, snapshot, known), names, experiment, sites)
    return removed, snapshot


def remember_only(
    left: Sequence[RemovedNode], among: Collection[str], experiment: Experiment, sites: Sites
) -> None:
    """Of the nodes whose ids are `among` those given, keep the `left` in this computer's cache."""
    kept = {each.member.node.id: Deployed("", each.manager, each.record) for each in left}
    cache = read_cache(experiment, sites)
    others = _existing(cache.deployed, experiment, sites).keys() - among
    deployed = kept | {i: each for i, each in cache.deployed.items() if i in others or i in kept}
    if deployed != cache.deployed:
        write_cache(experiment, sites, replace(cache, deployed=deployed))


def is_still_ours(removed: RemovedNode, seen: Observation) -> bool:
    """The address may have passed to another machine, or the machine to another pool.

    Its token alone does not tell, as a change may have reached only it, or only the manager.
    """
    own, recorded = seen.node_record, removed.record
    if own is None or removed.taken_by:
        return False
    place = removed.manager, removed.member.node.id, recorded.machine
    return own.token_id == recorded.token_id or (own.manager, own.id, own.endpoint.machine) == place


def _recorded(pools: Sequence[Pool], snapshot: Snapshot) -> list[RemovedNode]:
    """A node that was once the manager has a record too."""
    current = {member.node.id for pool in pools for member in pool.members}
    found = {
        (pool.name, node_id): RemovedNode(
            pool.name,
            _former_member(pool, node_id, record),
            record,
            replace(pool, head=keeper).manager_id,
        )
        for pool in pools
        for keeper in pool.members
        if keeper.name in snapshot.seen
        for node_id, record in snapshot.seen[keeper.name].members.items()
        if node_id not in current
    }
    return list(found.values())


def _with_unique_names(removed: Sequence[RemovedNode]) -> list[RemovedNode]:
    """Machines that left at different times may have had one name, and snapshots go by name."""
    nodes: dict[str, Node] = {}
    taken: set[str] = set()
    for node in (each.member.node for each in removed):
        if node.id not in nodes:
            numbered = (f"{node.name}-{n}" if n > 1 else node.name for n in count(1))
            nodes[node.id] = replace(node, name=next(n for n in numbered if n not in taken))
            taken.add(nodes[node.id].name)
    return [replace(r, member=replace(r.member, node=nodes[r.member.node.id])) for r in removed]


def _former_member(pool: Pool, node_id: str, record: MemberRecord) -> Member:
    neighbour = next((m for m in pool.members if m.node.site == record.site), pool.members[0]).node
    login = _usable_login(record.login, neighbour.login)
    return _as_member(node_id, record, neighbour.place.file, login)


def _as_member(node_id: str, record: MemberRecord, file: str, login: Login | None) -> Member:
    node = Node(
        name=REMOVED_PREFIX + record.name,  # a new node may have taken its name
        id=node_id,
        site=record.site,
        testbed=record.testbed,
        zone=record.site,
        labels=(),
        place=Place(file),
        settings={"offline": True},  # nothing is to be installed, so no repository is asked
        address=record.address,
        login=login,
    )
    return Member(node, tuple(map(Kind, record.kinds)), entries=())


def _usable_login(login: Login | None, neighbours: Login | None) -> Login | None:
    """The record may name another laptop's files; then borrow a neighbour's credentials."""
    if not (isinstance(login, SshLogin) and isinstance(neighbours, SshLogin)):
        return login
    if login.key is None or Path(login.key).is_file():
        return login
    return replace(
        login, user=neighbours.user, key=neighbours.key, known_hosts=neighbours.known_hosts
    )


def _known_unreachable(node_id: str, sites: Sites, asleep: Collection[str]) -> StepError | None:
    if sites.went_with_kiso(node_id):
        return UnreachableError(
            "Kiso has destroyed its machine", "Run `kiso up`.", code="machine_missing"
        )
    return AsleepError() if node_id in asleep else None


def _ids(removed: Iterable[RemovedNode]) -> set[str]:
    return {each.member.node.id for each in removed}


def _existing(
    deployed: Mapping[str, Deployed], experiment: Experiment, sites: Sites
) -> dict[str, RemovedNode]:
    """Leave out the machines that we or Kiso are known to have destroyed."""
    nodes = {node.id: node for node in experiment.nodes}
    removed = {}
    for node_id, each in deployed.items():
        if not sites.went_with_kiso(node_id):
            # The file may still list its machine, without giving it a kind.
            login = (nodes[node_id].login if node_id in nodes else None) or each.record.login
            member = _as_member(node_id, each.record, str(experiment.path), login)
            removed[node_id] = RemovedNode(None, member, each.record, each.manager)
    ours = {i for i in removed.keys() - nodes.keys() if sites.is_disposable(removed[i].member.node)}
    destroyed = ours - sites.unwanted_by_id().keys() if ours else ours
    return {node_id: each for node_id, each in removed.items() if node_id not in destroyed}


def _orphans(
    deployed: Mapping[str, Deployed], pools: Collection[str], experiment: Experiment, sites: Sites
) -> list[RemovedNode]:
    """Return those of them that are this command's to clean."""
    pool_of = {m.node.id: pool.name for pool in experiment.all_pools for m in pool.members}
    pool_of |= {pool.manager_id: pool.name for pool in experiment.all_pools}
    names = set(pool_of.values())
    existing = _existing(deployed, experiment, sites)
    disposable = {i for i, each in existing.items() if sites.is_disposable(each.member.node)}
    doomed = disposable & sites.unwanted_by_id().keys() if disposable else disposable
    taken = files_with({i: each.record for i, each in existing.items()}, experiment)
    orphans = []
    for node_id, each in existing.items():
        then = deployed[node_id]
        pool = pool_of.get(then.manager) or (then.pool if then.pool in names else None)
        in_reach = pool in pools if pool else experiment.chosen is None
        # The last look at a machine is at its own queue, and knows of no pool that a queue needs.
        is_destroyed_anyway = node_id in doomed and (pool or Kind.PERSONAL in each.member.kinds)
        if in_reach and not is_destroyed_anyway:
            orphans.append(replace(each, taken_by=taken.get(node_id)))
    return orphans


def _with_own_record(
    each: RemovedNode, snapshot: Snapshot, deployed: Mapping[str, Deployed]
) -> RemovedNode:
    """The cache is written before the nodes are changed, so an orphan's own record is truer."""
    seen = snapshot.seen.get(each.member.name)
    own = seen.node_record if seen and each.pool is None else None
    if own and own.id == each.member.node.id and own.manager in {each.manager, *deployed}:
        record = replace(each.record, machine=own.endpoint.machine)
        return replace(each, record=record, manager=own.manager)
    return each


def _on_their_records(
    removed: Sequence[RemovedNode], snapshot: Snapshot, known: Collection[str]
) -> dict[str, Deployed]:
    """A manager that has left knows the nodes that another computer gave it."""
    return {
        node_id: Deployed("", each.manager, record)
        for each in removed
        if each.pool is None
        and (seen := snapshot.seen.get(each.member.name))
        and is_still_ours(each, seen)
        for node_id, record in seen.members.items()
        if node_id not in known
    }
