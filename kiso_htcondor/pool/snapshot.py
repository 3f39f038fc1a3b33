"""What the nodes had at one look."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType

from kiso_htcondor.base.errors import Finding, PoolError, StepError
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.observe import Observation


@dataclass(frozen=True)
class Snapshot:
    """Everything is by member name. A node was observed or it failed, and never both."""

    nodes: Mapping[str, Observation | StepError] = field(default_factory=dict)

    @cached_property
    def seen(self) -> Mapping[str, Observation]:
        return MappingProxyType({n: o for n, o in self.nodes.items() if isinstance(o, Observation)})

    @cached_property
    def failed(self) -> Mapping[str, StepError]:
        return MappingProxyType({n: e for n, e in self.nodes.items() if isinstance(e, StepError)})

    def of(self, members: Iterable[Member]) -> dict[str, Observation]:
        return {m.name: self.seen[m.name] for m in members if m.name in self.seen}

    def has_head(self, pool: Pool) -> bool:
        return pool.head.name in self.seen

    def findings(self, members: Iterable[Member]) -> list[Finding]:
        return [self.failed[m.name].about(m.node) for m in members if m.name in self.failed]

    def record_of(self, pool: Pool) -> PoolRecord:
        """Raises PoolError unless the pool is up, and its head has answered."""
        if findings := self.findings([pool.head]):
            raise PoolError(findings)
        if not (self.has_head(pool) and (record := self.seen[pool.head.name].pool_record)):
            raise no_pool_yet(pool.head)
        return record

    def without(self, names: Collection[str]) -> Snapshot:
        return Snapshot({name: each for name, each in self.nodes.items() if name not in names})

    def __or__(self, later: Snapshot) -> Snapshot:
        return Snapshot({**self.nodes, **later.nodes})


def no_pool_yet(head: Member) -> PoolError:
    fix = "Run `kiso-htcondor up`."
    return PoolError([head.node.finding("it has no pool yet", fix, code="not_set_up")])
