"""What `up` and `down` do for `autoscale`: they wake the nodes that they need, and no other."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.base.errors import Finding, StepError, UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.inventory.gateways import declared_gateways, find_gateways
from kiso_htcondor.inventory.identities import with_nodes
from kiso_htcondor.model.experiment import Experiment, Member, Node, Pool
from kiso_htcondor.model.records import Power
from kiso_htcondor.plan.change import Change
from kiso_htcondor.plan.digests import file_digest, settings_digest
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.pool.power import PowerView
from kiso_htcondor.reconcile.revoked import revoked_members
from kiso_htcondor.reconcile.switching import answers, turn_off, turn_on
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.sites import Sites

_STOP_SECONDS = 600


@dataclass(frozen=True)
class PowerSurvey:
    views: Mapping[str, PowerView] = field(default_factory=dict)  # by manager, where one is kept
    woken: Sequence[Member] = ()
    away: Sequence[Member] = ()  # left asleep, or in a controller's hands
    outdated: Sequence[Member] = ()  # those of them whose settings have changed
    gateways: Collection[str] = ()  # the ids of the nodes that others are reached through

    @property
    def asleep_ids(self) -> set[str]:
        """Of all that sleep, those that have left the file included."""
        nodes = (item for view in self.views.values() for item in view.record.nodes.items())
        return {node_id for node_id, power in nodes if power.state == "asleep"}


def never_sleeping(members: Sequence[Member]) -> list[Member]:
    """They can be asked before the manager has said who sleeps."""
    return [member for member in members if not member.may_sleep]


def read_views(live: LivePool, pools: Sequence[Pool], snapshot: Snapshot) -> dict[str, PowerView]:
    return {
        pool.head.name: live.power(pool).read()
        for pool in pools
        if (seen := snapshot.seen.get(pool.head.name)) and seen.has_power_record
    }


def survey_power(
    live: LivePool,
    experiment: Experiment,
    sites: Sites,
    snapshot: Snapshot,
    progress: Progress,
    *,
    wake_all: bool,
    dry_run: bool,
) -> tuple[Experiment, Snapshot, PowerSurvey]:
    """Add the members that may sleep to a snapshot of the others, and wake those that are needed.

    One that is silent, though not on record as asleep, is started too: it may never have run.
    """
    pools = [pool for pool in experiment.pools if snapshot.has_head(pool)]
    views, gateways = read_views(live, pools, snapshot), declared_gateways(experiment)
    revoked = {member.name for member in revoked_members(pools, snapshot)}
    woken: list[Member] = []
    away, outdated = [], []
    for pool in pools:
        view = views.get(pool.head.name, PowerView())
        members = [member for member in pool.members if member.name not in revoked]
        for member, power, is_needed in _not_awake(members, view, gateways):
            if wake_all or is_needed:
                woken.append(member)
            else:
                away.append(member)
                outdated += [member] * (power.settings != settings_digest(member))
    unasked = revoked | {member.name for member in (*woken, *away)}
    scaled = [member for pool in pools for member in pool.scaled if member.name not in unasked]
    snapshot |= live.look(member for member in scaled if member.node.login or not dry_run)
    woken += [m for m in scaled if isinstance(snapshot.failed.get(m.name), UnreachableError)]
    if dry_run:
        snapshot = snapshot.without({member.name for member in woken})
    else:
        experiment, looked = wake(live, experiment, woken, views, sites, progress)
        snapshot |= looked
    gateways = _gateways(experiment, snapshot, views) if any(p.scaled for p in pools) else set()
    for member in (m for pool in pools for m in pool.scaled if m.node.id in gateways):
        progress.note(f"{member.name} never sleeps, since other nodes are reached through it")
    return experiment, snapshot, PowerSurvey(views, woken, away, outdated, gateways)


def _not_awake(
    members: Sequence[Member], view: PowerView, gateways: Collection[str]
) -> Iterator[tuple[Member, Power, bool]]:
    """Yield each with whether `up` must wake it."""
    away = [(m, power) for m in members if (power := view.of(m)) and view.is_away(m)]
    awake = Counter(m.options.autoscale for m in members if not view.is_away(m))
    for member, power in sorted(away, key=lambda pair: not view.given_up(pair[0])):
        rule = member.options.autoscale
        stranded = view.given_up(member) or (power.state != "asleep" and not view.controlled)
        is_needed = bool(
            stranded or member.node.id in gateways or (rule and awake[rule] < rule.least)
        )
        awake[rule] += is_needed
        yield member, power, is_needed


def away_members(pools: Sequence[Pool], views: Mapping[str, PowerView]) -> list[Member]:
    return [
        m for p in pools if (view := views.get(p.head.name)) for m in p.members if view.is_away(m)
    ]


def wake(
    live: LivePool,
    experiment: Experiment,
    members: Sequence[Member],
    views: Mapping[str, PowerView],
    sites: Sites,
    progress: Progress,
) -> tuple[Experiment, Snapshot]:
    """Return the file with the machines where they now are, and a look at them."""
    if not members:
        return experiment, Snapshot()
    names = {member.name for member in members}
    for pool in experiment.pools:
        if away := [m for m in away_members([pool], views) if m.name in names]:
            _claim(live, pool, away)

    def start(member: Member) -> Node:
        progress.step(member.name, "waking")
        return turn_on(member, sites)

    outcomes = for_each(members, start)
    started = {member.name: node for member, node in outcomes if isinstance(node, Node)}
    failed = {member.name: error for member, error in outcomes if isinstance(error, StepError)}
    experiment = with_nodes(experiment, [started.get(n.name, n) for n in experiment.nodes])
    return experiment, Snapshot(failed) | live.look(
        member for member in experiment.members if member.name in started
    )


def stop_again(members: Sequence[Member], sites: Sites, progress: Progress) -> list[Finding]:
    """After `down`, no controller is left to stop the machines that cost while they run."""

    def stop(member: Member) -> None:
        progress.step(member.name, "stopping its machine")
        turn_off(member, sites)

    outcomes = for_each([member for member in members if member.may_sleep], stop)
    return [error.about(member.node) for member, error in outcomes if error]


def _gateways(
    experiment: Experiment, snapshot: Snapshot, views: Mapping[str, PowerView]
) -> set[str]:
    """One that is on record stays so until every node has shown that it is reached otherwise."""
    found = find_gateways(experiment, snapshot)
    if all(m.name in snapshot.seen for pool in experiment.all_pools for m in pool.members):
        return found
    return found.union(*(view.gateways for view in views.values()))


def start_gateways(experiment: Experiment, sites: Sites, progress: Progress) -> None:
    """The manager, which knows who sleeps, may itself be behind one that is stopped."""
    scaled = [member for pool in experiment.all_pools for member in pool.scaled]
    gateways = declared_gateways(experiment) if scaled else set()

    def start(member: Member) -> None:
        if not answers(member.node):
            progress.step(member.name, "waking")
            turn_on(member, sites)

    outcomes = for_each([member for member in scaled if member.node.id in gateways], start)
    for member, error in outcomes:
        if error:
            progress.warn(str(error.about(member.node)))


def _claim(live: LivePool, pool: Pool, members: Sequence[Member]) -> None:
    """Put them on record as awake, which takes them out of any controller's hands."""
    book, deadline = live.power(pool), time.monotonic() + _STOP_SECONDS
    while (view := book.read()).controlled and time.monotonic() < deadline:
        powers = filter(None, map(view.of, members))
        if not any(power.state == "stopping" and not power.stop_failures for power in powers):
            break
        time.sleep(1)
    book.change({m.node.id: (None, _awake(view, m)) for m in members})


def hold_controllers(live: LivePool, changes: Sequence[Change], survey: PowerSurvey) -> None:
    """A controller that has the old file would undo the change, on whatever node it wakes."""
    for pool in (change.pool for change in changes):
        view = survey.views.get(pool.head.name)
        if view and view.record.file not in ("", file_digest(pool)):
            live.power(pool).change({}, file="")


def note_applied(
    live: LivePool, change: Change, survey: PowerSurvey, proven: Collection[str]
) -> None:
    """Store what a controller needs: the slots of the nodes, and which file holds."""
    pool, book = change.pool, live.power(change.pool)
    if pool.head.name not in proven or not (pool.scaled or pool.head.name in survey.views):
        return
    plans, view = change.plan.nodes, book.read()
    awake = [member for member in pool.scaled if not view.is_away(member)]
    stored = book.keep_slots(
        {m.node.id: plans[m.name].endpoint.machine for m in awake if m.name in proven}
    )
    gone = view.record.nodes.keys() - {member.node.id for member in pool.scaled}
    changes: dict[str, tuple[None, Power | None]] = dict.fromkeys(gone, (None, None))
    for member in awake:
        power, is_gateway = _awake(view, member), member.node.id in survey.gateways
        settings = settings_digest(member) if member.node.id in stored else power.settings
        changes[member.node.id] = None, replace(power, settings=settings, gateway=is_gateway)
    book.change(changes, file=file_digest(pool) if pool.scaled else "")


def _awake(view: PowerView, member: Member) -> Power:
    before = view.of(member) or Power("awake", view.now)
    return Power("awake", view.now, before.settings, gateway=before.gateway)
