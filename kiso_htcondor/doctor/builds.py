"""Nodes whose build of HTCondor has a known way in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.releases import build_order
from kiso_htcondor.model.releases.advisories import is_open, the_flaw
from kiso_htcondor.observe import Observation
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.plan.fences import is_exempt, is_fenced, is_shut_in
from kiso_htcondor.plan.packages import NodePackages
from kiso_htcondor.plan.packages.remedies import ways_to_a_sound_build


def diagnose_builds(
    pool: Pool,
    seen: Mapping[str, Observation],
    packages: Mapping[str, NodePackages],
    asleep: Sequence[Member],
) -> Iterator[Finding]:
    """`packages` is what `up` would plan, from fresh lists."""
    for member in (m for m in pool.members if m.name in seen and not is_offline(m)):
        own, build = seen[member.name], seen[member.name].packages.build
        if own.node_record and build and is_open(build) and member.name in packages:
            yield from _awake(pool, member, own, packages[member.name])
    yield from _asleep(pool, seen, packages, asleep)


def _awake(pool: Pool, member: Member, seen: Observation, own: NodePackages) -> Iterator[Finding]:
    cause = f"its HTCondor, {seen.packages.build}, has {the_flaw()}"
    if own.replaces_condor:
        to = f" to {own.build}" if own.build else ""
        fix = f"Run `kiso-htcondor up`, which updates it{to} once its jobs have finished."
        yield member.node.finding(cause, fix, code="vulnerable_build")
    elif is_exempt(pool):
        return
    elif is_shut_in(member) or is_fenced(seen):
        ways = ways_to_a_sound_build(member, seen.packages, own)
        cause += ", but only the pool's own nodes may reach its port"
        yield replace(member.node.finding(cause, ways, code="vulnerable_build"), broken=False)
    else:
        fix = "Run `kiso-htcondor up`, which closes the port to them or names the ways out."
        cause += ", and strangers may reach its port"
        yield member.node.finding(cause, fix, code="vulnerable_build")


def _asleep(
    pool: Pool,
    seen: Mapping[str, Observation],
    packages: Mapping[str, NodePackages],
    asleep: Sequence[Member],
) -> Iterator[Finding]:
    """A node that is awake, and takes its packages from the same place, tells what is on offer."""
    record = seen[pool.head.name].pool_record if pool.head.name in seen else None
    stored = record.packages if record else {}
    offered = [
        ((its.source, its.channel, its.platform), build)
        for member in pool.members
        if (its := stored.get(member.node.id)) and member.name in packages
        if (build := packages[member.name].build)
    ]
    for member in (m for m in asleep if record and m.node.id not in record.revoked_nodes):
        own = stored.get(member.node.id)
        if not (own and own.open_build):
            continue
        alike = [b for origin, b in offered if origin == (own.source, own.channel, own.platform)]
        if any(build_order(build) > build_order(own.open_build) for build in alike):
            yield member.node.finding(
                f"it sleeps, and its HTCondor, {own.open_build}, has {the_flaw()}",
                "It is updated when it wakes. `kiso-htcondor up --wake` does that now.",
                code="vulnerable_build",
            )
