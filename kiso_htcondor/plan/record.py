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
    pool: Pool,
    seen: Mapping[str, Observation],
    endpoints: Mapping[str, Endpoint],
    issuer: Issuer,
    kept: Mapping[str, MemberRecord],
    invitation: Invitation | None,
    *,
    keep_visitors: bool,
) -> PoolRecord:
    """Keep the members that could not be seen, and revoke every token that is no longer held."""
    manager = seen[pool.head.name]
    old = manager.pool_record or PoolRecord({}, [], {})
    same_key = manager.signing_key == issuer.key_file
    signed = old if same_key else PoolRecord({}, [], {})  # a new key has voided the old tokens
    revoked = set(signed.revoked)

    token_ids = {
        member.name: issuer.token_id(member, seen[member.name].machine_id, revoked)
        for member in pool.members
        if member.name in seen
    }
    members = {**kept, **member_records(pool.members, old.members, endpoints, token_ids)}
    held = {entry.token_id for entry in members.values()}
    revoked |= {entry.token_id for entry in signed.members.values()} - held

    visitors = dict(signed.visitors) if keep_visitors else {}
    visitors |= {node.id: issuer.free_id(["visitor", node.id], revoked) for node in pool.visitors}
    revoked |= set(signed.visitors.values()) - set(visitors.values())

    guests = dict(old.guests)  # a new key or trust domain voids their tokens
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
    return PoolRecord(
        members, sorted(revoked), {}, visitors=visitors, guests=guests, barred=old.revoked_nodes
    )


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
