"""Between a snapshot and the pure plan: the questions that `up` and `plan --live` both ask."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.condor.tokens import KEY_BYTES
from kiso_htcondor.errors import InputError, Problem
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.plan.change import Change, plan_change
from kiso_htcondor.plan.departures import Departure, protect_queues
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool, Snapshot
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
    return Situation(snapshot, policy, list(filter(snapshot.has_head, pools)))


def _refuse_twins(members: Sequence[Member], snapshot: Snapshot) -> None:
    first: dict[object, Member] = {}
    for member in members:
        if (seen := snapshot.seen.get(member.name)) and member.node.testbed == "ssh":
            twin = first.setdefault(seen.identity, member)
            if twin is not member:
                message = f"{member.name} is the same machine as {twin.name} at {twin.node.place}"
                fix = "List the machine once, with all its labels."
                raise InputError([Problem(member.node.place, message, fix)])
