"""What a successful `up` reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kiso_htcondor.model import Pool
from kiso_htcondor.table import Table


@dataclass(frozen=True)
class PoolReport:
    name: str
    manager: str
    nodes: list[str]


def pool_reports(pools: Sequence[Pool]) -> list[PoolReport]:
    return [PoolReport(p.name, p.head.name, [m.name for m in p.members]) for p in pools]


@dataclass(frozen=True)
class NodeReport:
    name: str
    address: str | None
    kinds: list[str]
    changes: Sequence[str]
    proof: str


@dataclass(frozen=True)
class UpReport:
    nodes: Sequence[NodeReport]
    removed: Sequence[str]
    allocated: Sequence[str]  # public addresses that `down` will release
    pools: Sequence[PoolReport] = ()
    asleep: int = 0

    @property
    def changed(self) -> bool:
        return bool(self.removed) or any(node.changes for node in self.nodes)

    @property
    def table(self) -> Table:
        rows = [
            (n.name, n.address, ", ".join(n.kinds), "yes" if n.changes else "no", n.proof)
            for n in self.nodes
        ]
        return Table(("NODE", "ADDRESS", "KINDS", "CHANGED", "PROOF"), rows)

    @property
    def summary(self) -> str:
        lines = []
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
        lines.append("The pool is ready." + ("" if self.changed else " Nothing changed."))
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self.table}\n\n{self.summary}"
