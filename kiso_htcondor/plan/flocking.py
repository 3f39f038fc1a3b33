"""A submit node's links to the pools that its idle jobs overflow to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.condor.foreign_tokens import Admission, digest
from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.model.experiment import ExternalPool, Member, Pool, name_of
from kiso_htcondor.model.records import Endpoint, LinkRecord
from kiso_htcondor.model.steps import Steps
from kiso_htcondor.observe import Observation, Shortcut
from kiso_htcondor.plan import overrides, undo
from kiso_htcondor.plan.config import HEADER
from kiso_htcondor.plan.trust import Trust
from kiso_htcondor.plan.wanted import NodePlan

FLOCK_FILE = "30-flock"


@dataclass(frozen=True)
class FlockTarget:
    """A pool of the file, as far as a node that flocks to it must know it."""

    issuer: Issuer
    manager: Endpoint
    visitors: Mapping[str, str]  # token ids, by node id

    @classmethod
    def as_it_is(cls, pool: Pool, manager: Observation) -> FlockTarget | None:
        if not (manager.signing_key and manager.pool_record and manager.node_record):
            return None
        domain = overrides.trust_domain(pool) or manager.pool_record.domain
        issuer = Issuer(manager.signing_key, domain)
        return cls(issuer, manager.node_record.endpoint, manager.pool_record.visitors)


@dataclass(frozen=True)
class RemotePools:
    """What is known of other pools. A link of which nothing is known stays as it is."""

    targets: Mapping[str, FlockTarget] = field(default_factory=dict)  # by name
    admissions: Mapping[ExternalPool, Admission] = field(default_factory=dict)
    all_planned: bool = True  # or else a link that has left the file may still carry jobs

    def with_planned(self, name: str, trust: Trust) -> RemotePools:
        assert trust.issuer
        target = FlockTarget(trust.issuer, trust.manager, trust.record.visitors)
        return replace(self, targets={**self.targets, name: target})


@dataclass
class Links:
    records: list[LinkRecord] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list, repr=False)
    unknown: list[str] = field(default_factory=list)  # pools that gave no key, or no address

    @property
    def shortcuts(self) -> frozenset[Shortcut]:
        return frozenset(
            Shortcut(link.shortcut, link.port, link.address)
            for link in self.records
            if link.shortcut
        )

    def files(self, pool: Pool) -> dict[str, str]:
        if not self.records:
            return {}
        return _flock_file(self.records, has_slots=any(m.executes for m in pool.members))


def plan_links(member: Member, endpoint: Endpoint, seen: Observation, remote: RemotePools) -> Links:
    links = Links()
    for target in member.options.flock_to:
        name = name_of(target)
        if found := _new_link(member, endpoint, seen, target, remote) or _existing_link(name, seen):
            links.records.append(found[0])
            links.tokens.append(found[1])
        else:
            links.unknown.append(name)
    return links


def ending_links(node: NodePlan, seen: Observation) -> list[LinkRecord]:
    """A pool that was renamed, or has moved, is still the same."""
    kept = {each for link in node.links for each in (link.name, link.collector)}
    return [link for link in seen.links if kept.isdisjoint((link.name, link.collector))]


def close_links(seen: Observation, ending: Sequence[LinkRecord]) -> Steps:
    """Send no more jobs there. The tokens stay, for the jobs that still run."""
    kept = [link for link in seen.links if link not in ending]
    return undo.reconfigure(seen, _flock_file(kept, has_slots=True))


def _flock_file(links: Sequence[LinkRecord], *, has_slots: bool) -> dict[str, str]:
    settings = (
        # A schedd ignores a list that has become empty, and goes on with the old one.
        f"FLOCK_TO = {', '.join(link.collector for link in links) or ','}\n"
        # A negotiator that has no slots tells no schedd to try elsewhere.
        f"MIN_FLOCK_LEVEL = {int(bool(links) and not has_slots)}\n"
    )
    return {FLOCK_FILE: HEADER + settings}


def _new_link(
    member: Member,
    endpoint: Endpoint,
    seen: Observation,
    target: str | ExternalPool,
    remote: RemotePools,
) -> tuple[LinkRecord, str] | None:
    if isinstance(target, ExternalPool):
        if target not in remote.admissions:
            return None
        token = remote.admissions[target].token.text
        return LinkRecord(target.name, target.host, target.port, digest(token)), token
    known = remote.targets.get(target)
    if not known or member.node.id not in known.visitors:
        return None
    manager = known.manager
    token = known.issuer.visitor_token(endpoint.machine, known.visitors[member.node.id])
    hidden = manager.behind_nat and manager.zone == endpoint.zone and seen.packages.systemd
    address = manager.address_from(endpoint.zone) or manager.address
    shortcut = manager.public_address if hidden else None
    return LinkRecord(target, address, manager.port, digest(token), shortcut), token


def _existing_link(name: str, seen: Observation) -> tuple[LinkRecord, str] | None:
    tokens = {digest(line): line for line in (seen.token or "").splitlines()}
    links = (link for link in seen.links if link.name == name and link.token in tokens)
    return next(((link, tokens[link.token]) for link in links), None)
