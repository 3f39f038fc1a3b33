"""What `plan` reports. It stands apart from the survey, which `plan` needs only with --live."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from textwrap import indent

from kiso_htcondor.base.result import Result
from kiso_htcondor.base.table import Table
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.reconcile.result import PoolReport, pool_reports, with_pool_column


@dataclass(frozen=True)
class PlannedNode:
    name: str
    site: str
    kinds: list[str]
    needs_public_address: bool
    pool: str


@dataclass(frozen=True)
class ChangingNode(PlannedNode):
    changes: list[str]
    diff: str


@dataclass(frozen=True)
class Plan(Result):
    nodes: Sequence[PlannedNode]
    pools: Sequence[PoolReport]
    _: KW_ONLY  # what follows serves only the wording
    public_reasons: Sequence[str | None] = field(repr=False)  # in the order of the nodes
    names_pools: bool = field(repr=False)

    @staticmethod
    def of_file(experiment: Experiment) -> Plan:
        nodes = [
            PlannedNode(m.name, m.node.site, m.kind_names, bool(m.public_reason), pool.name)
            for pool in experiment.pools
            for m in pool.members
        ]
        return Plan(
            nodes,
            pool_reports(experiment.pools),
            public_reasons=[m.public_reason for pool in experiment.pools for m in pool.members],
            names_pools=experiment.names_pools,
        )

    @property
    def table(self) -> Table:
        rows = [
            (node.name, node.site, ", ".join(node.kinds), reason and f"yes: {reason}")
            for node, reason in zip(self.nodes, self.public_reasons, strict=True)
        ]
        table = Table(("NODE", "SITE", "KINDS", "PUBLIC ADDRESS"), rows)
        pools = [node.pool for node in self.nodes]
        return with_pool_column(table, pools, shown=self.names_pools)

    @property
    def summary(self) -> str:
        return "\n".join(
            f"The pool {pool.name} is managed by {pool.manager}."
            if pool.joined
            else f"The pool {pool.name} flocks to {', then '.join(pool.flock_to)}."
            for pool in self.pools
            if pool.joined or pool.flock_to
        )


@dataclass(frozen=True)
class LivePlan(Plan):
    nodes: Sequence[ChangingNode]
    leaving: list[str]
    departures: dict[str, str]  # by name in `condor_status`
    destroyed: list[str]
    waves: list[list[str]]
    rollback: list[str]

    @property
    def summary(self) -> str:
        return "\n".join(self._lines()) or "`up` would change nothing."

    def _lines(self) -> Iterator[str]:
        for node in self.nodes:
            if node.changes:
                diff = indent(node.diff, "    ")
                yield f"{node.name}: {'; '.join(node.changes)}\n{diff}".rstrip()
        yield from (f"{machine}: {what}" for machine, what in self.departures.items())
        yield from (f"{name}: destroy the machine" for name in self.destroyed)
        if len(self.waves) > 1:
            yield f"In this order: {'; then '.join(map(', '.join, self.waves))}."
        if self.rollback:
            yield f"If the change fails, it can be taken back on {', '.join(self.rollback)}."
