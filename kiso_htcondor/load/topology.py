"""Decides who needs a public address, and refuses layouts in which nodes cannot meet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.load.report import Report, line_of, quoted
from kiso_htcondor.load.zones import FABRIC_DEFAULT_LOCATION, FABRIC_UNCONNECTED
from kiso_htcondor.model.experiment import Member, Node, Pool
from kiso_htcondor.model.login import SshLogin

Callers = Mapping[str, Node]  # one from each zone


def connect(pools: Sequence[Pool], report: Report) -> list[Pool]:
    """Return the distributed pools, each member with its reason for a public address."""
    runners = [
        (pool, _by_zone(m.node for m in pool.members if m.executes or m.manages)) for pool in pools
    ]
    connected = [_connect(pool, runners, report) for pool in pools]
    _check_shared_public_addresses([m for pool in connected for m in pool.members], report)
    return connected


def can_be_public(node: Node) -> bool:
    if node.testbed == "ssh":
        return bool(node.public_address or (node.address and is_public(node.address)))
    return node.testbed != "vagrant"


def _connect(pool: Pool, runners: Sequence[tuple[Pool, Callers]], report: Report) -> Pool:
    everyone = _by_zone([*(member.node for member in pool.members), *pool.visitors])
    executing = _by_zone(member.node for member in pool.members if member.executes)
    if len(pool.members) > 1 or pool.is_linked:
        _check_fabric_networks(pool.members, report)

    def connected(member: Member) -> Member:
        if not (member.manages or member.submits):
            return member
        visited = [nodes for other, nodes in runners if other.is_visited_by(member)]
        if member.manages and (callers := _elsewhere(member, everyone)):
            callers += _elsewhere(member, *visited)
            return _publish(member, callers, "the central manager", report)
        if member.submits and (callers := _elsewhere(member, executing, *visited)):
            return _publish(member, callers, "this submit node", report)
        return _publish_to_external_pools(member, report) if member.submits else member

    return pool.with_members(map(connected, pool.members))


def _by_zone(nodes: Iterable[Node]) -> Callers:
    return {node.zone: node for node in reversed(list(nodes))}


def _elsewhere(member: Member, *callers: Callers) -> list[Node]:
    return [node for each in callers for zone, node in each.items() if zone != member.node.zone]


def _publish(member: Member, callers: Sequence[Node], part: str, report: Report) -> Member:
    node = member.node
    other = next((caller for caller in callers if caller.testbed != "vagrant"), callers[0])
    reason = f"{other.name}, on another network (site {other.site}), must reach {part}"
    # An address that was refused has its error already.
    given = node.public_address or "public_address" in node.settings
    if node.testbed == "vagrant":
        report.error(
            node.place,
            f"Vagrant machines have no public address, so {other.name} of site "
            f"{quoted(other.site)}, at {line_of(other.place)}, cannot reach {node.name}",
            "give the central-manager and submit kinds to machines of another site: Vagrant "
            "execute nodes only dial out. `up --local` rehearses a remote layout on this computer",
        )
    elif node.testbed == "ssh" and node.address and not given:
        # Vagrant machines dial out through this computer, so they reach what it reaches.
        direct = isinstance(node.login, SshLogin) and not node.login.gateway
        if is_public(node.address) or (other.testbed == "vagrant" and direct):
            node = replace(node, public_address=node.address)
        else:
            report.error(
                node.place,
                f"{node.name} has only the private address {node.address}, but {reason}",
                "add a `public_address` that forwards TCP 9618 to this machine; "
                "if the machines do share a network, list them in one site",
            )
    return replace(member, node=node, public_reason=reason)


def _publish_to_external_pools(member: Member, report: Report) -> Member:
    """A manager with a private address is taken to be on the submit node's own network."""
    far = next((other for other in member.external_pools if is_public(other.host)), None)
    if far and can_be_public(member.node):
        return replace(member, public_reason=f"the pool of {far.name} must reach this submit node")
    if far and not member.options.join:  # a node that joins is called back through the manager
        report.error(
            far.place,
            f"the pool of {far.name} must reach the submit node {member.name}, "
            "which has no public address",
            f"add a `public_address` at {line_of(member.node.place)} that forwards TCP 9618 to it; "
            "if the two pools share a network, write the manager's private address here",
        )
    return member


def _check_fabric_networks(members: Sequence[Member], report: Report) -> None:
    for node in (member.node for member in members if member.node.zone == FABRIC_UNCONNECTED):
        location = node.settings.get("site", FABRIC_DEFAULT_LOCATION)
        report.error(
            node.place,
            f"this machine is at the FABRIC location {quoted(location)}, where its site has no "
            "network, so no other node can reach it",
            f"add `{{labels: [v4], kind: FABNetv4, site: {location}}}` to the site's `networks`",
        )


def _check_shared_public_addresses(members: Sequence[Member], report: Report) -> None:
    owners: dict[str, Member] = {}
    for member in members:
        if member.public_reason and (address := member.node.public_address):
            first = owners.setdefault(address, member)
            if first is not member:
                report.error(
                    member.node.place,
                    f"{member.name} and {first.name}, at {line_of(first.node.place)}, both need "
                    f"TCP 9618 of the public address {address}",
                    "give each its own `public_address`, or put both kinds on one machine",
                )
