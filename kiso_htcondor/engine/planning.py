"""Between a snapshot and the pure plan: the questions that `up` and `plan --live` both ask."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.condor.tokens import KEY_BYTES
from kiso_htcondor.errors import AsleepError, InputError, Problem
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.plan.change import Change, plan_change
from kiso_htcondor.plan.departures import Departure, plan_departures, protect_queues
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.pool.former import former_members
from kiso_htcondor.sites.base import PublicAddress


@dataclass(frozen=True)
class Situation:
    """All that planning needs to know of the nodes."""

    snapshot: Snapshot
    policy: Policy
    pools: Sequence[Pool]  # those whose manager answered
    departures: Sequence[Departure] = ()
    everyone_stays: bool = True  # until those that have left the file are looked at
    _spare_keys: dict[str, bytes] = field(default_factory=dict, repr=False)

    def plan(self, public: Mapping[str, PublicAddress]) -> list[Change]:
        """Planning twice gives the same keys."""
        changes = []
        for pool in self.pools:
            key = self._spare_keys.setdefault(pool.name, secrets.token_bytes(KEY_BYTES))
            leaving = [each for each in self.departures if each.former.pool == pool.name]
            changes.append(
                plan_change(
                    pool,
                    self.snapshot,
                    public,
                    leaving,
                    key,
                    self.policy,
                    everyone_stays=self.everyone_stays,
                )
            )
        return changes


def assess(live: LivePool, pools: Sequence[Pool], snapshot: Snapshot, policy: Policy) -> Situation:
    """Count the queues that the file would take from nodes that stay."""
    members = [member for pool in pools for member in pool.members]
    _refuse_twins(members, snapshot)
    if not policy.force:
        demoted = [member for member in members if not member.submits]
        snapshot = protect_queues(demoted, live.count_queues(demoted, snapshot))
    return Situation(snapshot, policy, list(filter(snapshot.has_manager, pools)))


def with_departures(
    live: LivePool,
    situation: Situation,
    pools: Sequence[Pool],
    *,
    disposable: bool,
    asleep: Collection[str],
) -> Situation:
    """Look at the nodes that have left the file, of which `pools` are all the pools.

    Those whose ids are `asleep` stay so.
    """
    headed = {pool.name for pool in situation.pools}
    former = [each for each in former_members(pools, situation.snapshot) if each.pool in headed]
    members = [each.member for each in former]
    snapshot = situation.snapshot | live.look(m for m in members if m.node.id not in asleep)
    snapshot |= Snapshot({m.name: AsleepError() for m in members if m.node.id in asleep})
    if not situation.policy.force:
        snapshot = live.count_queues(members, snapshot)
    departures = plan_departures(former, snapshot, situation.policy, disposable=disposable)
    return replace(situation, snapshot=snapshot, departures=departures, everyone_stays=False)


def _refuse_twins(members: Sequence[Member], snapshot: Snapshot) -> None:
    first: dict[object, Member] = {}
    for member in members:
        if (seen := snapshot.seen.get(member.name)) and member.node.testbed == "ssh":
            twin = first.setdefault(seen.identity, member)
            if twin is not member:
                message = f"{member.name} is the same machine as {twin.name} at {twin.node.place}"
                fix = "List the machine once, with all its labels."
                raise InputError([Problem(member.node.place, message, fix)])
