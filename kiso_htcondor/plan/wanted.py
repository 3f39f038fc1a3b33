"""What planning yields."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.plan.disruption import Action
from kiso_htcondor.records import Endpoint
from kiso_htcondor.steps import Steps


@dataclass(frozen=True)
class Policy:
    """What the command line asks of this run."""

    force: bool = False
    drain_timeout: int = 600
    rotate_key: bool = False
    wake: bool = False  # every sleeping node


@dataclass(frozen=True)
class NodePlan:
    member: Member
    endpoint: Endpoint
    config: Mapping[str, str]
    token_id: str
    action: Action
    changes: tuple[str, ...]  # in plain words; empty when no step runs
    steps: Steps = field(repr=False)
    upgrade: bool = False


@dataclass(frozen=True)
class PoolPlan:
    pool: Pool
    nodes: Mapping[str, NodePlan]  # by name; without the nodes that cannot be served
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
