"""The pool's record, which the manager keeps so that the laptop need keep nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.login import Login, SshLogin
from kiso_htcondor.model.records import Endpoint, GuestRecord, MemberRecord, PoolRecord
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.wanted import Invitation


def next_record(
    current: Sequence[Member],
    manager: Observation,
    seen: Mapping[str, Observation],
    endpoints: Mapping[str, Endpoint],
    issuer: Issuer,
    kept: Mapping[str, MemberRecord],
) -> PoolRecord:
    """Keep the members that could not be seen, and revoke every token that is no longer held."""
    before = manager.members
    same_key = manager.signing_key == issuer.key_file
    revoked = set(manager.pool_record.revoked if manager.pool_record and same_key else ())
    token_ids = {
        member.name: issuer.token_id(member, seen[member.name].machine_id, revoked)
        for member in current
        if member.name in seen
    }
    members = {**kept, **member_records(current, before, endpoints, token_ids)}
    if same_key:
        held = {entry.token_id for entry in members.values()}
        revoked |= {entry.token_id for entry in before.values()} - held
    return PoolRecord(members, sorted(revoked), packages={}, barred=manager.revoked_nodes)


def with_visitors_and_guests(
    planned: PoolRecord,
    pool: Pool,
    manager: Observation,
    issuer: Issuer,
    invitation: Invitation | None,
    *,
    keep_all: bool,
) -> PoolRecord:
    """Add the visitors and the guests. A new key or trust domain voids the guests' tokens."""
    record, revoked = manager.pool_record, set(planned.revoked)
    same_key = manager.signing_key == issuer.key_file
    before = record.visitors if record and same_key else {}
    visitors = dict(before) if keep_all else {}
    visitors |= {node.id: issuer.free_id(["visitor", node.id], revoked) for node in pool.visitors}
    revoked |= set(before.values()) - set(visitors.values())
    guests = dict(record.guests) if record else {}
    revoked |= {
        guest.token_id
        for guest in guests.values()
        if not same_key or guest.trust_domain != issuer.trust_domain
    }
    if invitation:
        name, purposes = invitation.name, list(invitation.purposes)
        if name in guests and guests[name].expires > invitation.expires:
            revoked.add(guests[name].token_id)  # or the old token would outlast the new one
        token_id = issuer.free_id(["guest", name, purposes], revoked)
        revoked |= {guests[name].token_id} - {token_id} if name in guests else set()
        guests[name] = GuestRecord(purposes, token_id, issuer.trust_domain, invitation.expires)
    return replace(planned, revoked=sorted(revoked), visitors=visitors, guests=guests)


def member_records(
    current: Sequence[Member],
    before: Mapping[str, MemberRecord],
    endpoints: Mapping[str, Endpoint],
    token_ids: Mapping[str, str],
) -> dict[str, MemberRecord]:
    """By node id. One that was not seen, and so has no endpoint, keeps the record that it has."""
    members = {}
    for member in current:
        old, name = before.get(member.node.id), member.name
        if name in endpoints:
            new = MemberRecord.of(member, endpoints[name].machine, token_ids[name])
            # A second laptop has other paths and perhaps another user, which changes nothing.
            if old and _destination(old.login) == _destination(new.login):
                new = replace(new, login=old.login)
            members[member.node.id] = new
        elif old:
            members[member.node.id] = old
    return members


def _destination(login: Login | None) -> object:
    if isinstance(login, SshLogin):
        return login.host, login.port, login.gateway
    return login and login.uuid
