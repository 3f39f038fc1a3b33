"""Before any change: learn which build each node will have, and refuse a way in that stays open."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Finding, InputError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.doctor.builds import diagnose_builds
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.releases import is_numbered
from kiso_htcondor.model.releases.advisories import lapse_of_support, the_flaw
from kiso_htcondor.observe.packages import Offer, ask_offer
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.plan.fences import is_exempt
from kiso_htcondor.plan.packages import NodePackages, plan_packages
from kiso_htcondor.plan.packages.remedies import ways_to_a_sound_build
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.situation import Situation


def with_builds(
    live: LivePool, situation: Situation, progress: Progress, only: Collection[str] | None
) -> Situation:
    """Raises InputError if a port would stay open on a build with a known way in."""
    names = {member.name for pool in situation.pools for member in pool.members}
    # An update drains, and neither a new key nor another node's waking is to wait for that.
    updatable = () if situation.policy.rotate_key else names if only is None else only
    snapshot = with_offers(live, situation.pools, situation.snapshot, updatable, new_nodes=True)
    packages = packages_of(situation.pools, snapshot)
    open_nodes = frozenset(name for name, own in packages.items() if own.is_open)
    situation = replace(situation, snapshot=snapshot, open_nodes=open_nodes)
    obstacles = {
        name: obstacle
        for pool in situation.pools
        for name, obstacle in situation.fencing(pool).obstacles.items()
    }
    excused = _takes_rights_away(situation)
    refused = {name: why for name, why in obstacles.items() if only is None or name in only}
    if refused and not excused:
        raise InputError(_refusals(situation, packages, refused))
    for warning, nodes in _warnings(situation, packages, obstacles).items():
        progress.warn(f"{listed(nodes)}: {warning}")
    return _without_newcomers(situation, obstacles) if excused else situation


def with_offers(
    live: LivePool,
    pools: Sequence[Pool],
    snapshot: Snapshot,
    updatable: Collection[str],
    *,
    new_nodes: bool,
) -> Snapshot:
    """Fetch fresh lists where they decide something. One node answers for all that are like it."""
    packages, seen = packages_of(pools, snapshot), snapshot.seen
    alike = defaultdict(list)
    for member in (m for pool in pools for m in pool.members if m.name in packages):
        own, facts = packages[member.name], seen[member.name].packages
        if own.installs:
            # The role takes the newest build anyway, and a personal pool needs no fence.
            matters = new_nodes and not member.personal
        else:
            matters = own.is_open and member.name in updatable
        if matters and not is_offline(member):
            likeness = own.repository, own.channel, facts.platform, facts.sources, facts.build
            alike[likeness].append(member)

    def ask(members: Iterable[Member]) -> dict[str, Offer]:
        def one(member: Member) -> Offer:
            own, facts = packages[member.name], seen[member.name].packages
            return ask_offer(live.host(member), facts, own.repository, own.channel)

        return {
            member.name: Offer(complaint=answer.cause) if isinstance(answer, StepError) else answer
            for member, answer in live.on_each(members, one)
        }

    offers = ask(first for first, *_ in alike.values())
    doubtful = []
    for first, *others in alike.values():
        if offers[first.name].complaint:  # perhaps only that node has no network
            doubtful += others
        else:
            offers |= {other.name: offers[first.name] for other in others}
    offers |= ask(doubtful)
    told = {name: replace(seen[name].packages, offer=offer) for name, offer in offers.items()}
    return snapshot | Snapshot({name: replace(seen[name], packages=told[name]) for name in told})


def packages_of(pools: Sequence[Pool], snapshot: Snapshot) -> dict[str, NodePackages]:
    packages: dict[str, NodePackages] = {}
    for pool in pools:
        seen = snapshot.of(pool.members)
        record = seen[pool.head.name].pool_record if pool.head.name in seen else None
        facts = {name: observation.packages for name, observation in seen.items()}
        packages |= plan_packages(pool, facts, record.packages if record else {}, {}).nodes
    return packages


def examine_builds(live: LivePool, pool: Pool, snapshot: Snapshot) -> list[Finding]:
    names = {member.name for member in pool.members}
    snapshot = with_offers(live, [pool], snapshot, names, new_nodes=False)
    asleep = [member for member in pool.scaled if member.name not in snapshot.nodes]
    return list(diagnose_builds(pool, snapshot.seen, packages_of([pool], snapshot), asleep))


def _takes_rights_away(situation: Situation) -> bool:
    removes = any(not each.refusal for each in situation.removals or ())
    return (situation.policy.rotate_key or removes) and not situation.policy.invitation


def _without_newcomers(situation: Situation, obstacles: Mapping[str, str]) -> Situation:
    """A run that is never refused must not be a way to add nodes."""
    left_out = StepError(
        f"it was not added, because its pool has a build of HTCondor with {the_flaw()}",
        "Run `kiso-htcondor up` again, which names the ways out.",
        code="vulnerable_build",
    )
    open_pools = (p for p in situation.pools if any(m.name in obstacles for m in p.members))
    seen = situation.snapshot.of(member for pool in open_pools for member in pool.members)
    newcomers = (name for name in seen if not seen[name].node_record)
    snapshot = situation.snapshot | Snapshot(dict.fromkeys(newcomers, left_out))
    headless = [pool.name for pool in situation.pools if not snapshot.has_head(pool)]
    open_nodes = situation.open_nodes & snapshot.seen.keys()
    situation = replace(situation, snapshot=snapshot, open_nodes=open_nodes)
    return situation.halting(dict.fromkeys(headless, ()))


def _refusals(
    situation: Situation, packages: Mapping[str, NodePackages], obstacles: Mapping[str, str]
) -> list[Problem]:
    alike = defaultdict(list)
    for member in (m for m in situation.experiment.members if m.name in obstacles):
        facts, own = situation.snapshot.seen[member.name].packages, packages[member.name]
        place = member.options.key_places.get("version", member.entries[0].place)
        ways = ways_to_a_sound_build(member, facts, own)
        alike[place, _has(own), obstacles[member.name], ways].append(member.name)
    return [
        Problem(
            place,
            f"{listed(names)}: {has}, and its port cannot be closed to strangers: {obstacle}",
            f"{ways} Or accept the risk, with `allow_vulnerable: true` in this entry.",
        )
        for (place, has, obstacle, ways), names in alike.items()
    ]


def _has(own: NodePackages) -> str:
    if own.build:
        return f"HTCondor {own.build} has {the_flaw()}"
    return f"its source does not tell which build it offers, so that may have {the_flaw()}"


def _warnings(
    situation: Situation, packages: Mapping[str, NodePackages], obstacles: Mapping[str, str]
) -> dict[str, list[str]]:
    """Return each with the names of its nodes."""
    warnings = defaultdict(list)
    for pool in situation.pools:
        for member in (m for m in pool.members if m.name in packages and not is_offline(m)):
            name, own = member.name, packages[member.name]
            # The loader has told of a `version`, and a distribution looks after its own builds.
            of_vendor = own.repository or (own.build and "+dfsg" not in own.build)
            is_untold = of_vendor and own.channel and not is_numbered(member.options.version)
            if lapse := is_untold and lapse_of_support(own.channel):
                warnings[f"{lapse}. Set `version` to a later one."].append(name)
            if not own.is_open or member.personal:
                continue
            ways = ways_to_a_sound_build(member, situation.snapshot.seen[name].packages, own)
            if is_exempt(pool):
                port = "with `allow_vulnerable` its port is open to anyone"
            elif name in obstacles:
                port = f"its port cannot be closed to strangers: {obstacles[name]}"
            else:
                port = "so only the pool's own nodes may reach its port"
            warnings[f"{_has(own)}; {port}. {ways}"].append(name)
    return warnings
