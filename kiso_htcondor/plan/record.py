"""The pool's record, which the manager keeps so that the laptop need keep nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.login import Login, SshLogin
from kiso_htcondor.model import Member
from kiso_htcondor.observe import Observation
from kiso_htcondor.records import Endpoint, MemberRecord


@dataclass(frozen=True)
class Roster:
    members: dict[str, MemberRecord]  # by node id
    revoked: list[str]  # token ids

    @property
    def token_ids(self) -> set[str]:
        return {entry.token_id for entry in self.members.values()}


def next_roster(
    current: Sequence[Member],
    manager: Observation,
    seen: Mapping[str, Observation],
    endpoints: Mapping[str, Endpoint],
    issuer: Issuer,
    still_leaving: Mapping[str, MemberRecord],
) -> Roster:
    """Keep the members that could not be seen, and revoke every token that is no longer held."""
    before = manager.members
    same_key = manager.signing_key == issuer.key_file
    revoked = set(manager.pool_record.revoked if manager.pool_record and same_key else ())
    members = dict(still_leaving)
    for member in current:
        old = before.get(member.node.id)
        if member.name in seen:
            token_id = issuer.token_id(member, seen[member.name].machine_id, revoked)
            members[member.node.id] = _entry(member, endpoints[member.name], token_id, old)
        elif old:
            members[member.node.id] = old
    if same_key:
        held = {entry.token_id for entry in members.values()}
        revoked |= {entry.token_id for entry in before.values()} - held
    return Roster(members, sorted(revoked))


def _entry(
    member: Member, endpoint: Endpoint, token_id: str, old: MemberRecord | None
) -> MemberRecord:
    node = member.node
    return MemberRecord(
        name=node.name,
        site=node.site,
        testbed=node.testbed,
        address=node.address,
        kinds=member.kind_names,
        machine=endpoint.machine,
        token_id=token_id,
        # A second laptop has other paths and perhaps another user, which is no change to the pool.
        login=old.login
        if old and _destination(old.login) == _destination(node.login)
        else node.login,
    )


def _destination(login: Login | None) -> object:
    if isinstance(login, SshLogin):
        return login.host, login.port, login.gateway
    return login and login.uuid
