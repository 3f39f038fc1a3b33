"""The whole change of one pool, in the order in which it is played."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.model.steps import Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan import undo
from kiso_htcondor.plan.config import users_place
from kiso_htcondor.plan.decommission import Removal
from kiso_htcondor.plan.wanted import NodePlan, Policy, PoolPlan


@dataclass(frozen=True)
class Change:
    plan: PoolPlan
    trials: Sequence[NodePlan]  # for HTCondor's parser, before anything changes
    removals: Sequence[Removal]
    waves: Sequence[Sequence[NodePlan]]  # each must be back in the pool before the next begins
    rollback: Mapping[str, Steps] = field(repr=False)  # by node name

    @property
    def pool(self) -> Pool:
        return self.plan.pool

    @property
    def gone(self) -> list[Removal]:
        return [removal for removal in self.removals if not removal.refusal]

    def keeps_gone_on_record(self, failed: Collection[str]) -> bool:
        manager = self.pool.head.name
        return bool(self.gone) and (manager in failed or manager not in self.plan.nodes)

    def to_roll_back(self, failed: Collection[str], configured: Collection[str]) -> list[str]:
        """Of the nodes that got a new configuration: the failed, or all if the manager got one."""
        names = [name for name in self.rollback if name in configured]
        if failed and any(self.plan.nodes[name].member.manages for name in names):
            return names
        return [name for name in names if name in failed]


def plan_change(
    plan: PoolPlan, seen: Mapping[str, Observation], removals: Sequence[Removal], policy: Policy
) -> Change:
    nodes = list(plan.nodes.values())
    rollback = {
        name: undo.roll_back(node, seen[name], policy)
        for name, node in plan.nodes.items()
        if undo.can_roll_back(node, seen[name])
    }
    return Change(plan, _trials(nodes, seen), removals, tuple(_waves(nodes)), rollback)


def _trials(nodes: Sequence[NodePlan], seen: Mapping[str, Observation]) -> list[NodePlan]:
    """One node stands for all that have the same release and the same new files of the user's."""
    distinct = {}
    for node in nodes:
        own = seen[node.member.name]
        users = {n: text for n, text in node.config.items() if users_place(node.member, n, 1)}
        if own.installed and not users.items() <= own.config.items():
            distinct[(own.packages.condor_version, *users.items())] = node
    return list(distinct.values())


def _waves(nodes: Sequence[NodePlan]) -> Iterator[list[NodePlan]]:
    """Upgrade the manager, then the submit nodes, then a quarter of the others at a time."""
    upgrades = [node for node in nodes if node.upgrade and not node.member.manages]
    yield [node for node in nodes if not node.upgrade or node.member.manages]
    if submitters := [node for node in upgrades if node.member.submits]:
        yield submitters
    others = [node for node in upgrades if not node.member.submits]
    size = max(1, len(others) // 4)
    for start in range(0, len(others), size):
        yield others[start : start + size]
