"""What a pool's nodes, and its visitors, must agree on: key, domains, addresses and token ids."""

from __future__ import annotations

import hmac
from collections.abc import Mapping
from dataclasses import dataclass

from kiso_htcondor.condor.foreign_tokens import Admission, digest
from kiso_htcondor.condor.names import guest_domain, safe_name
from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.model.experiment import ExternalPool, JoinedPool, ManagedPool, Pool
from kiso_htcondor.model.node_files import LONE_DOMAIN
from kiso_htcondor.model.records import Endpoint, MemberRecord, PoolRecord
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan import network, overrides
from kiso_htcondor.plan.record import member_records, next_record
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.sites.base import PublicAddress


@dataclass(frozen=True)
class Trust:
    """The rest of the plan knows a pool that we manage from one that we join only by this."""

    issuer: Issuer | None  # none in a pool that we join
    domain: str
    manager: Endpoint
    endpoints: Mapping[str, Endpoint]  # of the members that were seen, by name
    record: PoolRecord  # its members, visitors, guests and void tokens; `plan_pool` adds the rest
    takes_visitors: bool  # jobs of others' submit nodes run here
    manager_is_new: bool = False

    @property
    def trust_domain(self) -> str:
        return self.issuer.trust_domain if self.issuer else self.domain


def managed_trust(
    pool: ManagedPool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    spare_key: bytes,
    policy: Policy,
    kept: Mapping[str, MemberRecord],
    *,
    keep_visitors: bool,
) -> Trust:
    """`spare_key` becomes the signing key if the manager has none, or if it is to be rotated."""
    manager = seen[pool.head.name]
    key = spare_key if policy.rotate_key or not manager.signing_key else manager.signing_key
    domain = _domain(pool, manager, key)
    issuer = Issuer(key, overrides.trust_domain(pool) or domain)
    endpoints = network.endpoints(pool, seen, public)
    record = next_record(
        pool, seen, endpoints, issuer, kept, policy.invitation, keep_visitors=keep_visitors
    )
    purposes = {purpose for guest in record.valid_guests.values() for purpose in guest.purposes}
    visited, is_new = bool(record.visitors or purposes - {"execute"}), not manager.pool_record
    return Trust(issuer, domain, endpoints[pool.head.name], endpoints, record, visited, is_new)


def joined_trust(
    pool: JoinedPool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    kept: Mapping[str, MemberRecord],
    admissions: Mapping[ExternalPool, Admission],
) -> Trust:
    other = pool.external
    tokens = {m.name: admissions[m.options.join or other].token for m in pool.members}
    domains = {name: guest_domain(token.subject) for name, token in tokens.items()}
    endpoints = network.joined_endpoints(pool, seen, public, domains)
    # Several nodes keep this record.
    before = {key: entry for each in seen.values() for key, entry in each.members.items()}
    ids = {m.name: digest(f"{tokens[m.name].text} {m.node.id}") for m in pool.members}
    record = PoolRecord({**kept, **member_records(pool.members, before, endpoints, ids)}, [], {})
    manager = Endpoint(other.host, "", other.host, other.port)
    return Trust(None, min(domains.values()), manager, endpoints, record, takes_visitors=True)


def _domain(pool: Pool, manager: Observation, key: bytes) -> str:
    """A living pool changes it only where it must, since its submit nodes then restart."""
    record = manager.pool_record
    if record and record.domain.endswith(f".{LONE_DOMAIN}"):
        return record.domain
    if pool.needs_own_domain or (pool.among_other_pools and not record):
        # Another user's pool may have the same name.
        mark = hmac.new(key, b"domain", "sha256").hexdigest()[:6]
        return f"{safe_name(pool.name)}-{mark}.{LONE_DOMAIN}"
    return LONE_DOMAIN
