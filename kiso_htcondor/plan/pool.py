"""Planning one pool."""

from __future__ import annotations

from collections.abc import Mapping

from kiso_htcondor.condor.timing import oldest_fresh_ad, slowest_update
from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.model import Pool
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan import config, docker_for_jobs, network, overrides
from kiso_htcondor.plan.node import Wanted, plan_node
from kiso_htcondor.plan.packages import plan_packages
from kiso_htcondor.plan.record import next_roster
from kiso_htcondor.plan.runtimes import with_coming_runtimes
from kiso_htcondor.plan.sharing import NodeSharing, package_extras, plan_sharing
from kiso_htcondor.plan.wanted import Policy, PoolPlan
from kiso_htcondor.records import MemberRecord, PoolRecord
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.steps import Step, Steps


def plan_pool(
    pool: Pool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    spare_key: bytes,
    policy: Policy,
    still_leaving: Mapping[str, MemberRecord] | None = None,
) -> PoolPlan:
    """Plan every member that was seen, which must include the manager.

    `spare_key` becomes the signing key if the manager has none, or if it is to be rotated.
    """
    head = pool.head
    manager = seen[head.name]
    key = spare_key if policy.rotate_key or not manager.signing_key else manager.signing_key
    issuer = Issuer(key, overrides.trust_domain(pool))
    endpoints = network.endpoints(pool, seen, public)
    roster = next_roster(pool.members, manager, seen, endpoints, issuer, still_leaving or {})
    facts = {name: observation.packages for name, observation in seen.items()}
    shortcuts = {
        member.name: network.shortcuts(member, seen[member.name], endpoints[head.name])
        for member in pool.members
        if member.name in seen
    }
    sharing = plan_sharing(pool, seen, endpoints)
    extras = package_extras(pool, seen)
    for name in filter(shortcuts.get, shortcuts):
        extras[name] = extras.get(name, frozenset()) | {"nft"}
    recorded = manager.pool_record.packages if manager.pool_record else {}
    packages = plan_packages(pool, facts, recorded, extras)
    docker = docker_for_jobs.plan_docker_for_jobs(pool, seen)
    record = PoolRecord(roster.members, roster.revoked, packages.record, pool.name, docker.default)
    settings = config.PoolSettings(
        endpoints[head.name],
        issuer.trust_domain,
        len(pool.members),
        slowest_update(pool),
        oldest_fresh_ad(pool),
        roster.revoked,
    )

    nodes = {}
    for member in pool.members:
        if member.name not in packages.nodes or head.name not in packages.nodes:
            continue
        endpoint, observation = endpoints[member.name], seen[member.name]
        token_id = roster.members[member.node.id].token_id
        shared = sharing.nodes.get(member.name, NodeSharing())
        own = packages.nodes[member.name]
        wanted = Wanted(
            member=member,
            endpoint=endpoint,
            packages=own,
            public=public.get(member.name),
            shortcuts=shortcuts[member.name],
            sharing=shared,
            docker=docker.nodes[member.name],
            config=config.config_files(
                member,
                endpoint,
                with_coming_runtimes(observation, own),
                settings,
                shared.settings,
                from_distro=own.from_distro,
            ),
            manager_id=head.node.id,
            manager_is_new=not manager.pool_record,
            pool_record=record if member.manages else None,
            token_id=token_id,
            signing_key=key if member.manages else None,
            own_keys={} if member.manages else issuer.own_keys(token_id),
            token=issuer.direct_tokens(roster.token_ids - {token_id})
            if member.manages
            else issuer.node_token(member, endpoint.machine, token_id),
            user_token=issuer.reader_token(endpoint.machine, token_id),
        )
        nodes[member.name] = plan_node(wanted, observation, policy)
    findings = (*packages.findings, *sharing.findings)
    return PoolPlan(
        pool, nodes, findings, tuple(packages.notes), (*sharing.warnings, *docker.warnings)
    )


def plan_without_manager(pool: Pool, seen: Mapping[str, Observation]) -> dict[str, Steps]:
    """With no key there are no tokens, but bare nodes can get their packages meanwhile."""
    facts = {name: observation.packages for name, observation in seen.items()}
    return {
        name: {Step.INSTALL: packages.variables}
        for name, packages in plan_packages(pool, facts, {}, {}).nodes.items()
        if not seen[name].installed
    }
