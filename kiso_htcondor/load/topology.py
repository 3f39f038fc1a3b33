"""Decides who needs a public address, and refuses layouts in which nodes cannot meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.load.report import Report, line_of, quoted
from kiso_htcondor.load.zones import FABRIC_DEFAULT_LOCATION, FABRIC_UNCONNECTED
from kiso_htcondor.model import Member
from kiso_htcondor.releases import BROKEN_BEHIND_NAT


def connect(members: Sequence[Member], report: Report) -> list[Member]:
    """Return a distributed pool's members, each with its reason for a public address."""
    if len(members) > 1:
        _check_fabric_networks(members, report)
    by_zone = {member.node.zone: member for member in reversed(members)}
    if len(by_zone) == 1 or not _check_vagrant(members, report):
        return list(members)
    executing = {member.node.zone: member for member in reversed(members) if member.executes}
    connected = []
    for member in members:
        if member.manages and (other := _elsewhere(member, by_zone)):
            member = _publish(member, f"{other} must reach the central manager", report)
        elif member.submits and (other := _elsewhere(member, executing)):
            member = _publish(member, f"{other} must reach this submit node", report)
        connected.append(member)
    _check_shared_public_addresses(connected, report)
    _check_releases(members, report)
    return connected


def _elsewhere(member: Member, by_zone: dict[str, Member]) -> str | None:
    for zone, other in by_zone.items():
        if zone != member.node.zone:
            return f"{other.name}, on another network (site {other.node.site}),"
    return None


def _publish(member: Member, reason: str, report: Report) -> Member:
    node = member.node
    # An address that was refused has its error already.
    given = node.public_address or "public_address" in node.settings
    if node.testbed == "ssh" and node.address and not given:
        if is_public(node.address):
            node = replace(node, public_address=node.address)
        else:
            report.error(
                node.place,
                f"{node.name} has only the private address {node.address}, but {reason}",
                "add a `public_address` that forwards TCP 9618 to this machine; "
                "if the machines do share a network, list them in one site",
            )
    return replace(member, node=node, public_reason=reason)


def _check_vagrant(members: Sequence[Member], report: Report) -> bool:
    local = next((member.node for member in members if member.node.testbed == "vagrant"), None)
    remote = next((member.node for member in members if member.node.testbed != "vagrant"), None)
    if local and remote:
        report.error(
            local.place,
            f"Vagrant machines have no public address, so {local.name} cannot share a pool with "
            f"{remote.name} of site {quoted(remote.site)}, at {line_of(remote.place)}",
            "keep the whole pool on Vagrant, or move these machines to a remote testbed; "
            "`up --local` rehearses a remote layout on this computer",
        )
    return not (local and remote)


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


def _check_releases(members: Sequence[Member], report: Report) -> None:
    for member in members:
        if fixed := BROKEN_BEHIND_NAT.get(member.options.version or ""):
            report.error(
                member.options.key_places["version"],
                f"HTCondor {member.options.version} refuses `condor_submit` behind NAT, "
                "and this pool spans several networks",
                f"write `version: {fixed}`",
            )
