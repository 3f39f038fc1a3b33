"""How a node goes: whether it is still ours, and the steps that clean it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kiso_htcondor.base.errors import AsleepError, Finding, StepError, UnreachableError
from kiso_htcondor.inventory.removed_nodes import RemovedNode, is_still_ours
from kiso_htcondor.model.experiment import Member, Node
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.docker_for_jobs import DockerAccess
from kiso_htcondor.plan.losses import Occasion
from kiso_htcondor.plan.node import drain_step
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool.snapshot import Snapshot


class JobFile(NamedTuple):
    """A file that a job made in a shared folder or a volume."""

    path: str
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Removal:
    """Its token is revoked, unless a refusal keeps it in the pool."""

    node: RemovedNode
    ours: bool  # it holds what `up` put there, or cannot say
    retires: bool = True  # its machine may be destroyed without another look at its queue
    steps: Steps = field(default_factory=dict, repr=False)
    refusal: Finding | None = None
    remark: str | None = None  # why it cannot be cleaned
    unfinished: bool = False  # an orphan that a later command must try again
    fetched: frozenset[JobFile] = frozenset()  # the record of that may go with its runs

    @property
    def member(self) -> Member:
        return self.node.member

    @property
    def removes(self) -> bool:
        return not self.refusal and bool(self.steps or self.node.pool is not None)

    @property
    def summary(self) -> str:
        if self.refusal:
            return f"stays: {self.refusal.cause}"
        if self.steps:
            last = "clean" if self.node.pool is None else "revoke"
            return f"{'drain, stop' if Step.DRAIN in self.steps else 'stop'} and {last}"
        if self.node.pool is None:
            return "stays: it cannot be cleaned now" if self.unfinished else "forget"
        return "revoke"


def plan_removals(
    nodes: Sequence[RemovedNode],
    snapshot: Snapshot,
    policy: Policy,
    *,
    disposable: Callable[[Node], bool],
) -> list[Removal]:
    """As if none held anything. `keeping` then takes out those that do."""
    names = {each.member.name for each in nodes}
    staying = {seen.identity for name, seen in snapshot.seen.items() if name not in names}

    def plan(each: RemovedNode) -> Removal:
        member, seen = each.member, snapshot.nodes[each.member.name]
        if each.taken_by:
            why = f"{each.taken_by} has it now"
            remark = f"{each.record.name} has left the file, and is left alone: {why}"
            return Removal(each, ours=False, retires=False, remark=remark)
        if isinstance(seen, StepError):
            return _plan_unseen(each, seen, policy, disposable=disposable(member.node))
        if seen.identity in staying or not is_still_ours(each, seen):
            return Removal(each, ours=False, retires=seen.node_record is None)
        steps = cleaning_steps(seen, policy, uninstall=not disposable(member.node))
        return Removal(each, ours=True, steps=steps)

    # One that has moved between pools may be on two records, and the true one must count.
    return sorted(map(plan, nodes), key=lambda each: bool(each.steps))


def keeping(removals: Sequence[Removal], refusals: Mapping[str, Finding]) -> list[Removal]:
    """Apply the refusals, which go by node name.

    The queue of a pool that has left the file needs the pool's other nodes, to empty.
    """

    def own(each: Removal) -> Finding | None:
        return refusals.get(each.member.name) if each.ours or each.retires else None

    holders = {r.node.manager: r.member.name for r in removals if r.node.pool is None and own(r)}

    def kept(each: Removal) -> Removal:
        refusal, holder = own(each), holders.get(each.node.manager)
        if not refusal and holder and each.steps and each.node.pool is None:
            cause = f"{Occasion.LEFT_FILE.why}, but is kept for the queue of {holder}"
            fix = f"See to {holder} first."
            refusal = each.member.node.finding(cause, fix, code="queue_not_empty")
        return Removal(each.node, each.ours, refusal=refusal) if refusal else each

    return list(map(kept, removals))


def cleaning_steps(seen: Observation, policy: Policy, *, uninstall: bool) -> Steps:
    steps: dict[Step, Mapping[str, Any]] = {}
    # A node that `up` never configured may run an HTCondor of its own.
    if seen.node_record or seen.packages.installed_from:
        steps = {**drain_step(seen, policy), Step.STOP: {"htcondor_service_state": "stopped"}}
    if seen.name_is_ours:
        steps[Step.HOST_NAME] = {"htcondor_host_name_state": "absent"}
    if uninstall:
        steps[Step.UNINSTALL] = {"htcondor_install_state": "absent"}
    if seen.node_record and seen.node_record.public_interface:
        steps[Step.PUBLIC_INTERFACE] = {"htcondor_public_interface_state": "absent"}
    steps[Step.FIREWALL] = {"htcondor_firewall_ports": []}
    if seen.safeguards.fence:
        steps[Step.UNFENCE] = {"htcondor_fence_state": "absent"}
    if seen.workloads.shares_folders:
        steps[Step.SHARED_DIRS] = {}
    if (no_docker := DockerAccess().addon(seen)).change:
        steps.update(no_docker.steps)
    ran_before = seen.node_record is not None and seen.node_record.ran_before
    steps[Step.REMOVE] = {"htcondor_remove_start_again": ran_before}
    return steps


def has_ended(member: Member, error: StepError, *, disposable: bool) -> bool:
    """A testbed's silent machine has ended with its lease."""
    leased = member.node.testbed != "ssh" and not disposable
    return leased and isinstance(error, UnreachableError)


def _plan_unseen(
    each: RemovedNode, error: StepError, policy: Policy, *, disposable: bool
) -> Removal:
    member = each.member
    if each.disowned:
        return Removal(each, ours=False, retires=False, remark=_uncleaned(member, error, last=True))
    if each.pool is not None:
        state = "is dead" if isinstance(error, UnreachableError) else "cannot be cleaned"
        state = "is asleep" if isinstance(error, AsleepError) else f"{state} ({error.cause})"
        return Removal(each, ours=True, remark=f"{member.name} {state}, so it is only revoked")
    if disposable or error.code == "machine_missing":
        return Removal(each, ours=True)
    last = policy.force or has_ended(member, error, disposable=False)
    return Removal(
        each, ours=True, remark=_uncleaned(member, error, last=last), unfinished=not last
    )


def _uncleaned(member: Member, error: StepError, *, last: bool) -> str:
    where = f"{member.name} ({member.node.address})" if member.node.address else member.name
    then = (
        "It is now forgotten, so any HTCondor on it is yours to remove."
        if last
        else "`up` and `down` try again, and with --force they forget it."
    )
    return f"{where} has left the file, and is not cleaned: {error.cause}. {then}"
