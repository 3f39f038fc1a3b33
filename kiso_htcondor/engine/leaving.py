"""Looking at the nodes that have left the file, and planning how they go."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from kiso_htcondor.engine.planning import Situation
from kiso_htcondor.errors import AsleepError
from kiso_htcondor.model import Experiment
from kiso_htcondor.plan.departures import plan_departures
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.pool.former import former_members
from kiso_htcondor.sites.sites import Sites


def with_departures(
    live: LivePool,
    situation: Situation,
    experiment: Experiment,
    sites: Sites,
    *,
    asleep: Collection[str],
) -> Situation:
    """Those whose ids are `asleep` stay so."""
    headed = {pool.name for pool in situation.pools}
    everyone = former_members(experiment.all_pools, situation.snapshot)
    former = [each for each in everyone if each.pool in headed]
    members = [each.member for each in former]
    snapshot = situation.snapshot | live.look(m for m in members if m.node.id not in asleep)
    snapshot |= Snapshot({m.name: AsleepError() for m in members if m.node.id in asleep})
    if not situation.policy.force:
        snapshot = live.count_queues(members, snapshot)
    departures = plan_departures(former, snapshot, situation.policy, disposable=sites.disposable)
    return replace(situation, snapshot=snapshot, departures=departures, everyone_stays=False)
