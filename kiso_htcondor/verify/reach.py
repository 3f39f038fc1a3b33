"""Testing the pool's port from every node to each node that it must call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import Endpoint
from kiso_htcondor.plan.network import LOOPBACK
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.host import Host
from kiso_htcondor.verify.admission import check_joined


@dataclass(frozen=True)
class Call:
    target: Member
    address: str
    port: int


def check_reach(
    live: LivePool,
    pool: Pool,
    endpoints: Mapping[str, Endpoint],
    listing: Listing,
    members: Sequence[Member],
) -> dict[str, Finding]:
    """Return at most one finding for each node, by name. The manager's collector must be up."""

    def dial(member: Member) -> dict[str, Finding]:
        calls = list(_calls(member, pool, endpoints, listing))
        return _dial(live.host(member), member, calls, endpoints)

    findings: dict[str, Finding] = {}
    for member, outcome in live.on_each(members, dial):
        if isinstance(outcome, StepError):
            outcome = {member.name: outcome.about(member.node)}
        for name, finding in outcome.items():
            if name == member.name or name not in findings:
                findings[name] = finding
    for member in members:
        if finding_of_address := _unusable_address(member, endpoints[member.name], listing):
            findings[member.name] = finding_of_address
    return findings


def _dial(
    host: Host, member: Member, calls: Sequence[Call], endpoints: Mapping[str, Endpoint]
) -> dict[str, Finding]:
    joined = []
    if other := member.options.join:
        if finding := check_joined(host, member, other):
            return {member.name: finding}
        joined.append((other.host, other.port))
    addresses = [*joined, *((call.address, call.port) for call in calls)]
    answer = host.call("dial", {"calls": addresses})
    found = {}
    for call, error in zip(calls, answer["calls"][len(joined) :], strict=True):
        if error:
            # The execute node is the one that the pool loses, whoever dials.
            loser = member if call.target.manages or not member.submits else call.target
            found[loser.name] = _blocked(member, call, error, loser, endpoints)
    if answer["login"]:
        found[member.name] = _refused(member, answer["login"])
    return found


def _calls(
    member: Member, pool: Pool, endpoints: Mapping[str, Endpoint], listing: Listing
) -> Iterator[Call]:
    zone = endpoints[member.name].zone
    for head in pool.managers:
        manager = endpoints[head.name]
        yield Call(head, manager.address_from(zone) or manager.address, manager.port)
        if zone == manager.zone and manager.behind_nat and (member.submits or member.manages):
            yield Call(head, str(manager.public_address), manager.port)  # for CCB
    for other in pool.members if member.submits else pool.submitters:
        if other is member or other.manages or other.name not in endpoints:
            continue
        if member.submits and other.executes:
            contact = listing.contact(other, "startd")
        elif other.submits and (member.executes or member.manages):
            contact = listing.contact(other, "schedd")
        else:
            continue
        if target := contact and contact.dialled_from(zone):
            yield Call(other, *target)


def _blocked(
    source: Member, call: Call, error: str, loser: Member, endpoints: Mapping[str, Endpoint]
) -> Finding:
    target = endpoints[call.target.name]
    evidence = f"connecting from {source.name} to {call.address} port {call.port}: {error}"
    if call.address not in (target.address, target.public_address):
        return _wrong_address(call.target, target, call.address, evidence)
    if endpoints[source.name].zone == target.zone and call.address != target.address:
        return source.node.finding(
            "it cannot reach the manager's public address, where calls to other sites begin",
            "Run `kiso-htcondor up`, which sets a shortcut on any node but an Edge container. "
            "Otherwise move the central manager to another site.",
            evidence,
            code="port_blocked",
        )
    cause = f"TCP port {call.port} is blocked from {source.name} to {call.target.name}"
    if loser is call.target and loser.executes:
        cause = f"it is listed but cannot be claimed: {cause}"
    return loser.node.finding(
        cause,
        f"Allow TCP {call.port} from {endpoints[source.name].address} to {call.address} in the "
        "security group or firewall between them. `kiso-htcondor up` opens the nodes' own.",
        evidence,
        code="port_blocked",
    )


def _refused(member: Member, complaint: str) -> Finding:
    return member.node.finding(
        "the central manager rejects its token",
        "Run `kiso-htcondor up`, which issues a new one. If that does not help, remove your own "
        "SEC_, ALLOW_ and DENY_ settings.",
        "\n".join(complaint.splitlines()[:3]),
        code="token_rejected",
    )


def _unusable_address(member: Member, endpoint: Endpoint, listing: Listing) -> Finding | None:
    contact = listing.contact(member, "startd") or listing.contact(member, "schedd")
    if contact is None or member.personal:
        return None
    if contact.private[0] == LOOPBACK:  # dialling it would reach the caller itself
        return _wrong_address(member, endpoint, LOOPBACK, "")
    if endpoint.uses_ccb and listing.lacks_call_back(member):
        return member.node.finding(
            "it is listed but cannot be claimed: it is behind NAT, and has not registered with "
            "the manager for calls back",
            "Run `kiso-htcondor up`, which restarts it.",
            "its address in `condor_status` has no CCBID",
            code="wrong_address",
        )
    return None


def _wrong_address(member: Member, endpoint: Endpoint, address: str, evidence: str) -> Finding:
    return member.node.finding(
        f"it advertises the wrong address: {address}, where the pool uses {endpoint.address}",
        "Remove your own NETWORK_INTERFACE, PRIVATE_NETWORK_ and TCP_FORWARDING_HOST settings, "
        "then run `kiso-htcondor up`.",
        evidence,
        code="wrong_address",
    )
