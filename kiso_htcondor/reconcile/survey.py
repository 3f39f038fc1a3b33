"""The one survey of the nodes, on which `up` acts and which `plan --live` prints."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import InputError, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.inventory.identities import as_observed
from kiso_htcondor.inventory.removed_nodes import find_removed
from kiso_htcondor.model.experiment import Experiment, ManagedPool, Member, Pool
from kiso_htcondor.plan.hosting import opened_to_guests
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.admission import read_tokens
from kiso_htcondor.reconcile.builds import with_builds
from kiso_htcondor.reconcile.decommission import Decommission
from kiso_htcondor.reconcile.flocking import survey_remote
from kiso_htcondor.reconcile.power import PowerSurvey, never_sleeping, survey_power
from kiso_htcondor.reconcile.revoked import without_revoked
from kiso_htcondor.reconcile.situation import Situation
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.verify.admission import token_refusals


def survey(
    live: LivePool,
    experiment: Experiment,
    sites: Sites,
    policy: Policy,
    progress: Progress,
    *,
    only: Collection[str] | None = None,
    dry_run: bool = False,
) -> Situation:
    """Lock the pools, wake the nodes that are needed, and close the queues that are to go.

    A `dry_run` does none of the three, and passes over machines that have yet to be made or
    started. With `only`, no node leaves or wakes, and every link stays as it is.
    """
    whole = only is None
    admissions = read_tokens(experiment) if whole else {}
    members = experiment.members if only is None else _involved(experiment.pools, only)
    asked = never_sleeping(members) if whole else members
    if dry_run:
        snapshot = live.look(member for member in asked if member.node.login)
    else:
        progress.note(f"asking {len(members)} node(s) what they have")
        snapshot = live.lock_and_look(asked)
    experiment, snapshot = as_observed(experiment, snapshot, live, sites)
    snapshot, power = without_revoked(experiment.pools, snapshot), PowerSurvey()
    if whole:
        experiment, snapshot, power = survey_power(
            live, experiment, sites, snapshot, progress, wake_all=policy.wake, dry_run=dry_run
        )
    pools = tuple(_as_found(pool, snapshot, policy) for pool in experiment.pools)
    experiment = replace(experiment, pools=pools)
    _refuse_twins(experiment.members, snapshot)

    decommission = Decommission(live, experiment, sites)
    if not policy.force:
        snapshot = decommission.guard_demoted(experiment.members, snapshot, close=False)
    situation = Situation(experiment, snapshot, policy, power=power)
    if whole:
        situation = _with_removals(decommission, situation, close=not dry_run)
    situation = replace(situation, remote=survey_remote(live, situation, admissions, whole=whole))
    situation = with_builds(live, situation, progress, only)
    return situation.halting(token_refusals(live, situation.pools, situation.snapshot, admissions))


def _involved(pools: Sequence[Pool], only: Collection[str]) -> list[Member]:
    theirs = (pool for pool in pools if any(member.name in only for member in pool.members))
    return [m for pool in theirs for m in pool.members if m.name in only or m.manages or m.submits]


def _as_found(pool: Pool, snapshot: Snapshot, policy: Policy) -> Pool:
    """A pool of ours may have guests. In one that we join, any keeper can stand for a dead head."""
    if not isinstance(pool, ManagedPool):
        keepers = (m for m in (pool.head, *pool.members) if m.keeper and m.name in snapshot.seen)
        return replace(pool, head=next(keepers, pool.head))
    manager = snapshot.seen.get(pool.head.name)
    return opened_to_guests(pool, manager, policy) if manager else pool


def _with_removals(decommission: Decommission, situation: Situation, *, close: bool) -> Situation:
    live, experiment, sites = decommission.live, decommission.experiment, decommission.sites
    pools, policy, asleep = situation.pools, situation.policy, situation.power.asleep_ids
    nodes, snapshot = find_removed(
        live, experiment, sites, situation.snapshot, pools, asleep=asleep
    )
    removals = decommission.plan(nodes, snapshot, policy)
    if removals and not policy.force:
        removals = decommission.guard_removals(removals, snapshot, close=False)
        removals = decommission.guard_files(removals, snapshot)
    if close and not policy.force:
        members = [member for pool in pools for member in pool.members]
        removals = decommission.guard_removals(removals, snapshot, close=True)
        snapshot = decommission.guard_demoted(members, snapshot, close=True)
    return replace(situation, snapshot=snapshot, removals=removals)


def _refuse_twins(members: Sequence[Member], snapshot: Snapshot) -> None:
    first: dict[object, Member] = {}
    for member in members:
        if seen := snapshot.seen.get(member.name):
            twin = first.setdefault(seen.identity, member)
            if twin is not member and "ssh" in (member.node.testbed, twin.node.testbed):
                message = f"{member.name} is the same machine as {twin.name} at {twin.node.place}"
                fix = "List the machine once, with all its labels."
                raise InputError([Problem(member.node.place, message, fix)])
