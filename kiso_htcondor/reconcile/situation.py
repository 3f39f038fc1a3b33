"""All that planning needs to know of the nodes, as the survey has found it."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.tokens import KEY_BYTES
from kiso_htcondor.model.experiment import Experiment, Pool
from kiso_htcondor.plan.change import Change, plan_change
from kiso_htcondor.plan.decommission import Removal
from kiso_htcondor.plan.fences import Fencing, plan_fences
from kiso_htcondor.plan.flocking import RemotePools
from kiso_htcondor.plan.pool import plan_pool, plan_trust
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.reconcile.power import PowerSurvey
from kiso_htcondor.sites.base import PublicAddress


@dataclass(frozen=True)
class Situation:
    experiment: Experiment  # under the names and heads that the nodes have shown
    snapshot: Snapshot
    policy: Policy
    removals: Sequence[Removal] | None = None  # None if only a few nodes are seen to
    power: PowerSurvey = field(default_factory=PowerSurvey)
    remote: RemotePools = field(default_factory=RemotePools)
    open_nodes: frozenset[str] = frozenset()  # whose build will have a known way in
    halted: Mapping[str, Sequence[Finding]] = field(default_factory=dict)  # why, by pool
    _spare_keys: dict[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def pools(self) -> list[Pool]:
        """Those that are planned."""
        answering = filter(self.snapshot.has_head, self.experiment.pools)
        return [pool for pool in answering if pool.name not in self.halted]

    @property
    def findings(self) -> list[Finding]:
        """Why nodes of the file, or whole pools, are left as they are."""
        of_pools = (finding for own in self.halted.values() for finding in own)
        return [*self.snapshot.findings(self.experiment.members), *of_pools]

    def halting(self, why: Mapping[str, Sequence[Finding]]) -> Situation:
        """Leave these pools as they are, and the nodes that have left them too."""
        return replace(
            self,
            halted={**self.halted, **why},
            removals=self.removals and [r for r in self.removals if r.node.pool not in why],
            remote=replace(self.remote, all_planned=self.remote.all_planned and not why),
        )

    def plan(self, public: Mapping[str, PublicAddress]) -> list[Change]:
        """Planning twice gives the same keys."""
        changes, remote, policy = [], self.remote, self.policy
        for pool in (pool for pool in self.pools if pool.visitors):
            seen, key = self.snapshot.of(pool.members), self._spare_key(pool)
            trust = plan_trust(pool, seen, public, key, policy, {}, self.remote)
            remote = remote.with_planned(pool.name, trust)
        for pool in self.pools:
            seen, key = self.snapshot.of(pool.members), self._spare_key(pool)
            removals = [each for each in self.removals or () if each.node.pool == pool.name]
            kept = {each.member.node.id: each.node.record for each in removals if each.refusal}
            kept |= seen[pool.head.name].members if self.removals is None else {}
            fences = self.fencing(pool).fences
            plan = plan_pool(pool, seen, public, key, policy, kept, remote, fences)
            changes.append(plan_change(plan, seen, removals, policy))
        return changes

    def fencing(self, pool: Pool) -> Fencing:
        staying = None
        if self.remote.all_planned and self.removals is not None:
            staying = {each.member.node.id for each in self.removals if each.refusal}
        pools, seen = self.experiment.all_pools, self.snapshot.seen
        return plan_fences(pool, self.open_nodes, pools, seen, self.policy, staying=staying)

    def _spare_key(self, pool: Pool) -> bytes:
        return self._spare_keys.setdefault(pool.name, secrets.token_bytes(KEY_BYTES))
