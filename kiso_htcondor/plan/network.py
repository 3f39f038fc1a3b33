"""Each node's name and addresses in the pool, and who dials whom."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from kiso_htcondor.condor.names import GUEST_SUFFIX, safe_name
from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.model.experiment import JoinedPool, ManagedPool, Member, Node, Pool
from kiso_htcondor.model.records import Endpoint
from kiso_htcondor.observe import Observation, Shortcut
from kiso_htcondor.plan import overrides
from kiso_htcondor.sites.base import PublicAddress

LOOPBACK = "127.0.0.1"
_EXTERNAL_ZONE = "(other people's networks)"


def endpoints(
    pool: ManagedPool, seen: Mapping[str, Observation], public: Mapping[str, PublicAddress]
) -> dict[str, Endpoint]:
    """Return an endpoint for each member that was observed."""
    home, guests = pool.head.node.zone, pool.has_submitting_guests
    # Guests of a manager that has no public address are on its network, and dial directly.
    far, near = guests and bool(pool.head.public_reason), guests and not pool.head.public_reason
    return _endpoints(pool, seen, public, {}, lambda _: home, far_submitters=far, near_guests=near)


def joined_endpoints(
    pool: JoinedPool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    domains: Mapping[str, str],
) -> dict[str, Endpoint]:
    """Another's manager is taken to be on the node's own network if its address is private."""

    def managers_zone(node: Node) -> str:
        far = is_public(pool.external.host) or node.testbed == "vagrant"
        return _EXTERNAL_ZONE if far else node.zone

    tagged = replace(pool, network_tag=min(domains.values()))
    return _endpoints(tagged, seen, public, domains, managers_zone, far_submitters=True)


def _endpoints(
    pool: Pool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    guest_domains: Mapping[str, str],
    managers_zone: Callable[[Node], str],
    *,
    far_submitters: bool,
    near_guests: bool = False,
) -> dict[str, Endpoint]:
    pool_port = overrides.pool_port(pool)
    submit_zones = {node.zone for node in (*(m.node for m in pool.submitters), *pool.visitors)}
    if far_submitters:
        submit_zones.add(_EXTERNAL_ZONE)
    machines = _machine_names(pool, seen, guest_domains)
    found = {}
    for member in pool.members:
        if member.name not in seen:
            continue
        observation, zone = seen[member.name], member.node.zone
        attached = public.get(member.name) if member.public_reason else None
        # Submit nodes call execute nodes, and the negotiator calls submit nodes.
        callers = set(submit_zones if member.executes else ())
        callers |= {managers_zone(member.node)} if member.submits else set()
        found[member.name] = Endpoint(
            machine=machines[member.name],
            zone=f"{zone}.{pool.network_tag}" if pool.network_tag else zone,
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
            and (member.manages or member.submits or zone in callers or near_guests),
        )
    return found


def shortcuts(
    member: Member, endpoint: Endpoint, observation: Observation, manager: Endpoint
) -> frozenset[Shortcut]:
    """A call through CCB starts at the manager's public address, even from its own site.

    Not every router loops that back. An Edge container may not change its own routing.
    """
    calls = member.submits or member.manages
    at_home = endpoint.zone == manager.zone and observation.packages.systemd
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


def _machine_names(
    pool: Pool, seen: Mapping[str, Observation], guest_domains: Mapping[str, str]
) -> dict[str, str]:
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
    suffixes = {name: f".{domain}" for name, domain in guest_domains.items()}
    names = {
        member: name.removesuffix(suffixes.get(member, ""))
        for member, name in names.items()
        # One that comes from another's pool, or goes there, is named afresh.
        if (name.endswith(suffixes[member]) if suffixes else not name.endswith(GUEST_SUFFIX))
    }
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
    return {member: name + suffixes.get(member, "") for member, name in names.items()}
