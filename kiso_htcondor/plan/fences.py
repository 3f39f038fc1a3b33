"""Who may reach the port of a node whose build has a known way in, and when that cannot be said."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.load.addresses import is_ip_address, is_public
from kiso_htcondor.model.experiment import Member, Node, Pool
from kiso_htcondor.observe import Observation
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.observe.safeguards import OTHER_PORTS, Fence
from kiso_htcondor.plan import network, overrides
from kiso_htcondor.plan.wanted import Policy

CONFIG_FILE = "15-fence"
_OTHER_PORTS = f"""\
# Written by kiso-htcondor. Daemons listen on random ports too, which must lie behind the fence.
IN_LOWPORT = {OTHER_PORTS[0]}
IN_HIGHPORT = {OTHER_PORTS[1]}
COLLECTOR_SUPER_ADDRESS_FILE =
SCHEDD_SUPER_ADDRESS_FILE =
"""


@dataclass(frozen=True)
class Fencing:
    """By node name. A node with an obstacle keeps a fence that it has, and gets no new one."""

    fences: dict[str, Fence] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)


def is_exempt(pool: Pool) -> bool:
    return pool.head.personal or is_offline(pool.head) or pool.allows_vulnerable


def is_fenced(seen: Observation) -> bool:
    return seen.safeguards.fence_stands and CONFIG_FILE in seen.config


def fence_config(seen: Observation) -> dict[str, str]:
    """It takes a restart, so a run that would not update the node does not begin it either."""
    may_restart = seen.packages.offer is not None or not seen.daemons
    return {CONFIG_FILE: _OTHER_PORTS} if may_restart or CONFIG_FILE in seen.config else {}


def plan_fences(
    pool: Pool,
    open_nodes: Collection[str],
    all_pools: Sequence[Pool],
    seen: Mapping[str, Observation],
    policy: Policy,
    *,
    staying: Collection[str] | None = (),
) -> Fencing:
    """`staying` has the ids of removed peers that keep their place. With None, they all do."""
    fencing = Fencing()
    opened = [member for member in pool.members if member.name in open_nodes]
    if not opened or is_exempt(pool):
        return fencing
    everyone = {member.name: member for each in all_pools for member in each.members}
    visitors = [everyone[node.name] for node in pool.visitors if node.name in everyone]
    revoked = {
        node_id
        for each in all_pools
        if (head := seen.get(each.head.name)) and head.pool_record
        for node_id in head.pool_record.revoked_nodes
    }
    hubs = [member for member in pool.members if member.manages or member.submits]
    pool_port = overrides.pool_port(pool)
    for member in opened:
        # Nothing calls an execute node but managers and submit nodes.
        callers = [*(pool.members if member.manages or member.submits else hubs), *visitors]
        callers += [m for each in all_pools if each.is_visited_by(member) for m in each.members]
        own = seen[member.name]
        before = own.safeguards.fence.peers if own.safeguards.fence else {}
        addresses = {
            caller.node: _address(caller, seen, before.get(caller.node.id))
            for caller in callers
            if caller.name != member.name
            and caller.node.id not in revoked
            # Other networks reach a node that has no public address only by asking it to call back.
            and (member.public_reason or caller.node.zone == member.node.zone)
        }
        hidden = [node for node, address in addresses.items() if _is_hidden(node, address, member)]
        obstacle = _unknown_callers(pool, member, seen, policy) or _unfilterable(member, own)
        if hidden and not obstacle:
            obstacle = f"{hidden[0].name} calls it from behind NAT, so its address is not known"
        if obstacle:
            fencing.obstacles[member.name] = obstacle
        if _can_filter(member, own) and (not obstacle or own.safeguards.fence):
            peers = {i: a for i, a in before.items() if staying is None or i in staying}
            peers |= {n.id: a for n, a in addresses.items() if a and not _is_hidden(n, a, member)}
            peers = {node_id: a for node_id, a in peers.items() if node_id not in revoked}
            fencing.fences[member.name] = Fence(overrides.port(member, pool_port), peers)
    return fencing


def _address(caller: Member, seen: Mapping[str, Observation], before: str | None) -> str | None:
    """One that sleeps, or does not answer, is admitted anew when it joins."""
    now = network.pool_address(caller, seen[caller.name]) if caller.name in seen else None
    return next((a for a in (now, before, caller.node.address) if a and is_ip_address(a)), None)


def _is_hidden(caller: Node, address: str | None, member: Member) -> bool:
    return caller.zone != member.node.zone and address is not None and not is_public(address)


def _unknown_callers(
    pool: Pool, member: Member, seen: Mapping[str, Observation], policy: Policy
) -> str | None:
    if other := next(iter(member.external_pools), None):
        return f"it enters the pool of {other.name}, whose addresses are not known"
    guests = [policy.invitation.name] if policy.invitation else []
    record = seen[pool.head.name].pool_record
    if record and not policy.rotate_key:  # a new key voids their tokens
        guests += record.valid_guests
    return f"the addresses of the guest {guests[0]} are not known" if guests else None


def _can_filter(member: Member, own: Observation) -> bool:
    return own.safeguards.may_filter and member.node.testbed != "chameleon-edge"


def is_shut_in(member: Member) -> bool:
    """Edge keeps each project's containers on a network of their own."""
    is_reachable = member.public_reason or member.node.public_address
    return member.node.testbed == "chameleon-edge" and not is_reachable


def _unfilterable(member: Member, own: Observation) -> str | None:
    if _can_filter(member, own) or is_shut_in(member):
        return None
    if member.node.testbed == "chameleon-edge":
        return "it is an Edge container with a public address"
    return "it is a container that may not filter its own traffic"
