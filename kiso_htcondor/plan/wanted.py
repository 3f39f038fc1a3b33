"""What planning yields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import Endpoint, LinkRecord, PoolRecord
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.plan.disruption import Action


@dataclass(frozen=True)
class Invitation:
    name: str
    purposes: tuple[str, ...]
    expires: int  # seconds since 1970


@dataclass(frozen=True)
class Policy:
    """What the command line asks of this run."""

    force: bool = False
    drain_timeout: int = 600
    rotate_key: bool = False
    wake: bool = False  # every sleeping node
    invitation: Invitation | None = None
    is_varied: bool = False  # a study has changed settings, and must put the file's own back


@dataclass(frozen=True)
class Addon:
    """What an optional feature asks of a node, once that is configured."""

    steps: Steps = field(repr=False)
    change: str | None  # in plain words; None if the node has it
    after_each_configure: bool


@dataclass(frozen=True)
class NodePlan:
    member: Member
    endpoint: Endpoint
    config: Mapping[str, str]
    token_id: str
    action: Action
    changes: tuple[str, ...]  # in plain words; empty when no step runs
    steps: Steps = field(repr=False)
    upgrade: bool
    links: Sequence[LinkRecord]
    domain: str

    @property
    def set_aside(self) -> Sequence[str]:
        """The node's other files, which HTCondor is no longer to read."""
        return list(self.steps.get(Step.CONFIGURE, {}).get("htcondor_configure_set_aside", ()))


@dataclass(frozen=True)
class PoolPlan:
    pool: Pool
    nodes: Mapping[str, NodePlan]  # by name; without the nodes that cannot be served
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    issuer: Issuer | None  # none in a pool that we join
    record: PoolRecord
    unlinked: Sequence[tuple[Member, str]]  # submit nodes, with a pool that is not there
