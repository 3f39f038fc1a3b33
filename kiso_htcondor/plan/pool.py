"""Planning one pool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from kiso_htcondor.condor.timing import oldest_fresh_ad, slowest_update
from kiso_htcondor.model.experiment import JoinedPool, ManagedPool, Pool
from kiso_htcondor.model.records import MemberRecord
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.observe.safeguards import Fence
from kiso_htcondor.plan import config, docker_for_jobs, hosting, network
from kiso_htcondor.plan.credentials import credentials
from kiso_htcondor.plan.fences import fence_config
from kiso_htcondor.plan.flocking import RemotePools, plan_links
from kiso_htcondor.plan.node import Wanted, plan_node
from kiso_htcondor.plan.packages import plan_packages
from kiso_htcondor.plan.scripts import left_to_kiso
from kiso_htcondor.plan.sharing import plan_sharing
from kiso_htcondor.plan.transfer_plugins import may_run_credd
from kiso_htcondor.plan.trust import Trust, joined_trust, managed_trust
from kiso_htcondor.plan.wanted import Policy, PoolPlan
from kiso_htcondor.sites.base import PublicAddress


def plan_pool(
    pool: Pool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    spare_key: bytes,
    policy: Policy,
    kept: Mapping[str, MemberRecord] = {},
    remote: RemotePools = RemotePools(),  # noqa: B008 (frozen)
    fences: Mapping[str, Fence] = {},
) -> PoolPlan:
    """Plan every member that was seen, which must include the head.

    `kept` has the records of nodes that stay in the pool, though the file may not have them.
    """
    head, before = pool.head, seen[pool.head.name].pool_record
    trust = plan_trust(pool, seen, public, spare_key, policy, kept, remote)
    endpoints = trust.endpoints
    present = [member for member in pool.members if member.name in seen]
    links = {m.name: plan_links(m, endpoints[m.name], seen[m.name], remote) for m in present}
    shortcuts = {
        m.name: network.shortcuts(m, endpoints[m.name], seen[m.name], trust.manager)
        | links[m.name].shortcuts
        for m in present
    }
    sharing = plan_sharing(pool, seen, endpoints)
    extras = defaultdict(list, {name: [side] for name, side in sharing.packages.items()})
    for name in (*filter(shortcuts.get, shortcuts), *fences):
        extras[name].append("nft")
    for name in (name for name, address in public.items() if address.interface):
        extras[name].append("ip")
    facts = {name: observation.packages for name, observation in seen.items()}
    packages = plan_packages(pool, facts, before.packages if before else {}, extras)
    docker = docker_for_jobs.plan_docker_for_jobs(pool, seen)
    of_hosting = hosting.judge_hosting(pool, trust, docker.rights, seen, policy)
    record = replace(
        trust.record,
        name=pool.name,
        domain=trust.domain,
        packages=packages.record,
        docker_for_jobs=docker.default,
    )
    settings = config.PoolSettings(
        trust, len(pool.members), slowest_update(pool), oldest_fresh_ad(pool), may_run_credd(pool)
    )

    nodes = {}
    for member in pool.members:
        if member.name not in packages.nodes or head.name not in packages.nodes:
            continue
        endpoint, observation = endpoints[member.name], seen[member.name]
        shared, own = sharing.nodes[member.name], packages.nodes[member.name]
        files = config.config_files(member, endpoint, observation, settings, shared.settings, own)
        files |= links[member.name].files(pool)
        files |= fence_config(observation) if member.name in fences else {}
        wanted = Wanted(
            member=member,
            endpoint=endpoint,
            packages=own,
            public=public.get(member.name),
            shortcuts=shortcuts[member.name],
            fence=fences.get(member.name),
            sharing=shared,
            addons=[docker.nodes[member.name].addon(observation)],
            config=files,
            links=links[member.name].records,
            domain=trust.domain,
            manager_id=pool.manager_id,
            manager_is_new=trust.manager_is_new,
            pool_record=record if member.keeps_record else None,
            token_id=record.members[member.node.id].token_id,
            credentials=credentials(member, trust, remote.admissions, links[member.name].tokens),
        )
        nodes[member.name] = plan_node(wanted, observation, policy)
    return PoolPlan(
        pool,
        nodes,
        (*packages.findings, *sharing.findings),
        (*packages.notes, *left_to_kiso((node.member for node in nodes.values()), seen)),
        (*sharing.warnings, *docker.warnings, *of_hosting),
        trust.issuer,
        record,
        [(member, name) for member in present for name in links[member.name].unknown],
    )


def plan_trust(
    pool: Pool,
    seen: Mapping[str, Observation],
    public: Mapping[str, PublicAddress],
    spare_key: bytes,
    policy: Policy,
    kept: Mapping[str, MemberRecord],
    remote: RemotePools,
) -> Trust:
    if isinstance(pool, JoinedPool):
        return joined_trust(pool, seen, public, kept, remote.admissions)
    assert isinstance(pool, ManagedPool)
    keep = not remote.all_planned
    return managed_trust(pool, seen, public, spare_key, policy, kept, keep_visitors=keep)


def plan_without_manager(pool: Pool, seen: Mapping[str, Observation]) -> dict[str, Steps]:
    """With no key there are no tokens, but bare nodes can get their packages meanwhile."""
    facts = {name: observation.packages for name, observation in seen.items()}
    return {
        name: {Step.INSTALL: packages.variables}
        for name, packages in plan_packages(pool, facts, {}, {}).nodes.items()
        if not seen[name].installed
    }
