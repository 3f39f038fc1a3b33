"""Each node's name and addresses in the pool, and who dials whom."""

from __future__ import annotations

from collections.abc import Mapping

from kiso_htcondor.condor.names import safe_name as safe_name
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.observe import Observation, Shortcut
from kiso_htcondor.plan import overrides
from kiso_htcondor.records import Endpoint
from kiso_htcondor.sites.base import PublicAddress

LOOPBACK = "127.0.0.1"


def endpoints(
    pool: Pool, seen: Mapping[str, Observation], public: Mapping[str, PublicAddress]
) -> dict[str, Endpoint]:
    """Return an endpoint for each member that was observed."""
    pool_port = overrides.pool_port(pool)
    submit_zones = {member.node.zone for member in pool.members if member.submits}
    machines = _machine_names(pool, seen)
    found = {}
    for member in pool.members:
        if member.name not in seen:
            continue
        observation, zone = seen[member.name], member.node.zone
        attached = public.get(member.name) if member.public_reason else None
        # Submit nodes call execute nodes, and the negotiator calls submit nodes.
        callers = set(submit_zones if member.executes else ())
        callers |= {pool.head.node.zone} if member.submits else set()
        found[member.name] = Endpoint(
            machine=machines[member.name],
            zone=zone,
            address=pool_address(member, observation),
            port=overrides.port(member, pool_port),
            public_address=attached.address if attached else None,
            behind_nat=bool(
                attached
                and not attached.interface
                and attached.address not in observation.addresses
            ),
            uses_ccb=not member.public_reason and bool(callers - {zone}),
            accepts_calls=not member.personal
            and (member.manages or member.submits or zone in callers),
        )
    return found


def shortcuts(member: Member, observation: Observation, manager: Endpoint) -> frozenset[Shortcut]:
    """A call through CCB starts at the manager's public address, even from its own site.

    Not every router loops that back. An Edge container may not change its own routing.
    """
    calls = member.submits or member.manages
    at_home = member.node.zone == manager.zone and observation.packages.systemd
    if calls and at_home and manager.behind_nat and manager.public_address:
        return frozenset({Shortcut(manager.public_address, manager.port, manager.address)})
    return frozenset()


def pool_address(member: Member, observation: Observation) -> str:
    if member.personal:
        return LOOPBACK
    # The file's address may be a name, or a router's; then take the one that SSH arrived at.
    for candidate in (member.node.address, observation.ssh_address):
        if candidate in observation.addresses:
            return str(candidate)
    return next(iter(observation.addresses), member.node.address or LOOPBACK)


def _machine_names(pool: Pool, seen: Mapping[str, Observation]) -> dict[str, str]:
    """Use the host name where it is unique. A node keeps its name, as a new one needs a restart."""
    manager = seen.get(pool.head.name)
    recorded = manager.members if manager else {}
    names = {}
    for member in pool.members:
        own = seen[member.name].node_record if member.name in seen else None
        if member.node.id in recorded:
            names[member.name] = recorded[member.node.id].machine
        elif own and own.id == member.node.id:
            names[member.name] = own.endpoint.machine
    taken: set[str] = set()
    for member in sorted(pool.members, key=lambda member: member.name not in names):
        if member.name in seen:
            name = names.get(member.name) or safe_name(seen[member.name].hostname.lower())
            if name in taken or name.partition(".")[0] == "localhost":
                name = safe_name(f"{member.name}.{member.node.site}")
            while name in taken:
                name += "-2"
            names[member.name] = name
        if member.name in names:
            taken.add(names[member.name])
    return names
