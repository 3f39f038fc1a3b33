"""What a successful `up` reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.table import Table
from kiso_htcondor.model.experiment import JoinedPool, Member, Pool, name_of


@dataclass(frozen=True)
class PoolReport:
    name: str
    manager: str  # a node's name, or the address of another's manager
    nodes: list[str]
    joined: bool = False
    flock_to: list[str] = field(default_factory=list)


def pool_reports(pools: Sequence[Pool]) -> list[PoolReport]:
    return [
        PoolReport(
            pool.name,
            pool.manager_name,
            [member.name for member in pool.members],
            isinstance(pool, JoinedPool),
            list(map(name_of, pool.flock_to)),
        )
        for pool in pools
    ]


def with_pool_column(table: Table, pools: Sequence[str], *, shown: bool) -> Table:
    """A file with one pool and no name for it needs none."""
    if not shown:
        return table
    rows = [(pool, *row) for pool, row in zip(pools, table.rows, strict=True)]
    return Table(("POOL", *table.headings), rows)


@dataclass(frozen=True)
class NodeReport:
    name: str
    address: str | None
    kinds: list[str]
    changes: Sequence[str]
    proof: str
    pool: str = ""

    @classmethod
    def of(cls, member: Member, pool: Pool, changes: Sequence[str], proof: str) -> NodeReport:
        return cls(member.name, member.node.address, member.kind_names, changes, proof, pool.name)


@dataclass(frozen=True)
class LinkReport:
    pool: str
    node: str  # its submit node
    to: str
    proof: str


@dataclass(frozen=True)
class UpReport(Result):
    ready: bool = field(default=True, init=False)  # or `up` would have raised
    changed: bool = field(init=False)
    nodes: Sequence[NodeReport]
    removed: Sequence[str]
    allocated: Sequence[str]  # public addresses that `down` will release
    pools: Sequence[PoolReport] = ()
    links: Sequence[LinkReport] = ()
    asleep: int = for_text(0)
    unproven: Sequence[str] = for_text(())  # the pools that we join with no submit node
    names_pools: bool = for_text(False)
    changed_others: bool = for_text(False)  # machines of the file that are in no pool

    def __post_init__(self) -> None:
        changed = self.removed or self.changed_others or any(node.changes for node in self.nodes)
        object.__setattr__(self, "changed", bool(changed))

    @property
    def table(self) -> Table:
        rows = [
            (n.name, n.address, ", ".join(n.kinds), "yes" if n.changes else "no", n.proof)
            for n in self.nodes
        ]
        table = Table(("NODE", "ADDRESS", "KINDS", "CHANGED", "PROOF"), rows)
        return with_pool_column(table, [n.pool for n in self.nodes], shown=self.names_pools)

    @property
    def summary(self) -> str:
        lines = [f"{x.node} of {x.pool} flocks to {x.to}: {x.proof}." for x in self.links]
        if self.removed:
            lines.append(f"Removed from the pool: {', '.join(self.removed)}.")
        if self.allocated:
            lines.append(
                f"Run `kiso-htcondor down` to release {', '.join(self.allocated)}: "
                "`kiso down` does not."
            )
        if self.asleep:
            lines.append(
                f"{self.asleep} node(s) are asleep. `kiso-htcondor run` and "
                "`kiso-htcondor autoscale` wake them for jobs."
            )
        lines += [
            f"Our nodes are listed in the pool {name}. No job ran: we have no submit node there."
            for name in self.unproven
        ]
        if ready := [pool.name for pool in self.pools if pool.name not in self.unproven]:
            lines.append(self._verdict(ready))
        return "\n".join(lines) + ("" if self.changed else " Nothing changed.")

    def _verdict(self, ready: Sequence[str]) -> str:
        if not self.names_pools:
            return "The pool is ready."
        if len(ready) == 1:
            return f"The pool {ready[0]} is ready."
        return f"The pools {', '.join(ready)} are ready."
