"""Nodes that leave a pool, or stop submitting. No job or result goes with them unless forced."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.errors import AsleepError, Finding, StepError, UnreachableError
from kiso_htcondor.model import Kind, Member
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.undo import leave
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool.former import Former
from kiso_htcondor.pool.snapshot import Snapshot
from kiso_htcondor.steps import Step, Steps

_GOING_DOWN = "the pool is to go down"


@dataclass(frozen=True)
class Departure:
    """Its token is revoked, unless a refusal keeps it in the pool."""

    former: Former
    steps: Steps = field(default_factory=dict, repr=False)
    refusal: Finding | None = None
    remark: str | None = None  # why it cannot be cleaned

    @property
    def summary(self) -> str:
        if self.refusal:
            return f"stays: {self.refusal.cause}"
        if not self.steps:
            return "revoke"
        return "drain, stop and revoke" if Step.DRAIN in self.steps else "stop and revoke"


def plan_departures(
    former: Sequence[Former], snapshot: Snapshot, policy: Policy, *, disposable: bool
) -> list[Departure]:
    leaving = {each.member.name for each in former}
    staying = {seen.identity for name, seen in snapshot.seen.items() if name not in leaving}

    def plan(each: Former) -> Departure:
        member, seen = each.member, snapshot.nodes[each.member.name]
        if isinstance(seen, StepError):
            ended = _has_ended(member, seen, disposable=disposable)
            if member.submits and not (ended or policy.force):
                return Departure(each, refusal=_unread(member, seen, "it has left the file"))
            state = "is dead" if isinstance(seen, UnreachableError) else "cannot be cleaned"
            state = "is asleep" if isinstance(seen, AsleepError) else f"{state} ({seen.cause})"
            remark = f"{member.name} {state}, so it is only revoked"
            return Departure(each, remark=remark)
        if seen.identity in staying or not _is_still_ours(each, seen):
            return Departure(each)
        if not policy.force and (refusal := _refusal(member, snapshot, "it has left the file")):
            return Departure(each, refusal=refusal)
        return Departure(each, leave(seen, policy, uninstall=not disposable))

    return list(map(plan, former))


def protect_queues(members: Iterable[Member], snapshot: Snapshot) -> Snapshot:
    """Count a node as failed, and so leave it as it is, rather than take a schedd from its jobs."""
    refusals = {
        member.name: StepError(refusal.cause, refusal.fix, refusal.evidence)
        for member in members
        if not member.submits
        and (refusal := _refusal(member, snapshot, "it is no longer a submit node"))
    }
    return snapshot | Snapshot(refusals)


def refuse_down(
    members: Iterable[Member], snapshot: Snapshot, *, disposable: bool
) -> list[Finding]:
    never_up = disposable and not any(seen.node_record for seen in snapshot.seen.values())
    # The file may have taken that kind from a node that still has its queue.
    submitters = {
        node_id
        for seen in snapshot.seen.values()
        for node_id, record in seen.members.items()
        if Kind.SUBMIT.value in record.kinds
    }
    refusals = []
    for member in members:
        if error := snapshot.failed.get(member.name):
            if never_up and isinstance(error, UnreachableError):
                continue
            submits = member.submits or member.node.id in submitters
            if submits and not _has_ended(member, error, disposable=disposable):
                cause = f"its queue cannot be checked: {error.cause}"
                finding = error.about(member.node)
                refusals.append(replace(finding, cause=cause, fix=f"{error.fix} Or use --force."))
        elif refusal := _refusal(member, snapshot, _GOING_DOWN):
            refusals.append(refusal)
    return refusals


def plan_cleaning(members: Iterable[Member], snapshot: Snapshot) -> dict[Member, Steps]:
    """For `down`, on the machines that stay and have anything of ours."""
    return {
        member: leave(seen, Policy(force=True), uninstall=True)
        for member in members
        if (seen := snapshot.seen.get(member.name))
        and (seen.node_record or seen.packages.installed_from or seen.signing_key)
    }


def still_ours(former: Iterable[Former], snapshot: Snapshot) -> list[Member]:
    """Those that hold what `up` put there, or cannot say."""
    return [
        each.member
        for each in former
        if not (seen := snapshot.seen.get(each.member.name)) or _is_still_ours(each, seen)
    ]


def _is_still_ours(former: Former, seen: Observation) -> bool:
    """The address may have passed to another machine, or the machine to another pool.

    Its token alone does not tell, as a change may have reached only it, or only the manager.
    """
    own, recorded = seen.node_record, former.record
    if own is None:
        return False
    place = former.manager, former.member.node.id, recorded.machine
    return own.token_id == recorded.token_id or (own.manager, own.id, own.endpoint.machine) == place


def _has_ended(member: Member, error: StepError, *, disposable: bool) -> bool:
    """A testbed's silent machine has ended with its lease."""
    leased = member.node.testbed != "ssh" and not disposable
    return leased and isinstance(error, UnreachableError)


def _refusal(member: Member, snapshot: Snapshot, why: str) -> Finding | None:
    seen = snapshot.seen.get(member.name)
    if not (seen and seen.has_queue):
        return None
    jobs = snapshot.queues[member.name]
    if isinstance(jobs, StepError):
        return _unread(member, jobs, why)
    if not jobs:
        return _unfetched(member, snapshot.unfetched.get(member.name, ()), why)
    return member.node.finding(
        f"{why}, but its queue still holds {jobs} job(s)",
        "Let them finish, remove them with `kiso-htcondor cancel` or with `condor_rm -all` on "
        "that node, or use --force.",
    )


def _unfetched(member: Member, runs: Sequence[str] | StepError, why: str) -> Finding | None:
    if isinstance(runs, StepError):
        cause = f"{why}, but is kept, because its runs cannot be checked: {runs.cause}"
        fix = f"{runs.fix} Or use --force, which gives up any results that it holds."
        return member.node.finding(cause, fix, runs.evidence)
    if not runs:
        return None
    first = "Run" if why == _GOING_DOWN else "Put it back in the file as a submit node, and run"
    return member.node.finding(
        f"{why}, but nobody has fetched the results of run {', '.join(runs)}",
        f"{first} {', '.join(f'`kiso-htcondor fetch --run {run}`' for run in runs)}. "
        "Or use --force, which gives them up.",
    )


def _unread(member: Member, error: StepError, why: str) -> Finding:
    return member.node.finding(
        f"{why}, but is kept, because its queue cannot be checked: {error.cause}",
        f"{error.fix} Or use --force, which gives up any jobs that it holds.",
        error.evidence,
    )
