"""Nodes that a pool's record has and the file no longer does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kiso_htcondor.errors import Place
from kiso_htcondor.login import Login, SshLogin
from kiso_htcondor.model import Kind, Member, Node, Pool
from kiso_htcondor.pool.snapshot import Snapshot
from kiso_htcondor.records import MemberRecord


@dataclass(frozen=True)
class Former:
    pool: str  # its name
    member: Member
    record: MemberRecord
    manager: str  # the node id of the one that has the record


def former_members(pools: Sequence[Pool], snapshot: Snapshot) -> list[Former]:
    """A former manager that is still in a pool has a record too."""
    current = {member.node.id for pool in pools for member in pool.members}
    found = {
        node_id: Former(pool.name, _as_member(node_id, record, pool), record, keeper.node.id)
        for pool in pools
        for keeper in pool.members
        if keeper.name in snapshot.seen
        for node_id, record in snapshot.seen[keeper.name].members.items()
        if node_id not in current
    }
    return list(found.values())


def _as_member(node_id: str, record: MemberRecord, pool: Pool) -> Member:
    neighbour = next((m for m in pool.members if m.node.site == record.site), pool.members[0]).node
    node = Node(
        name=f"former-{record.name}",  # a new node may have taken its name
        id=node_id,
        site=record.site,
        testbed=record.testbed,
        zone=record.site,
        labels=(),
        place=Place(neighbour.place.file),
        settings={"offline": True},  # nothing is to be installed, so no repository is asked
        address=record.address,
        login=_usable_login(record.login, neighbour.login),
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
