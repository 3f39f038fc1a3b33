"""What the other commands do about revoked nodes: they leave them alone, and say so."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kiso_htcondor.base.errors import Finding, PoolError, worded
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.pool import Snapshot

if TYPE_CHECKING:
    from kiso_htcondor.plan.change import Change


def revoked_members(pools: Sequence[Pool], snapshot: Snapshot) -> list[Member]:
    return [
        member
        for pool in filter(snapshot.has_head, pools)
        for member in revoked_in(pool, snapshot.seen[pool.head.name].pool_record)
    ]


def revoked_in(pool: Pool, record: PoolRecord | None) -> list[Member]:
    ids = record.revoked_nodes if record else {}
    return [member for member in pool.members if member.node.id in ids and not member.manages]


def without_revoked(pools: Sequence[Pool], snapshot: Snapshot) -> Snapshot:
    """They may be in other hands, so neither their answer nor their silence counts.

    A member that is not in the snapshot is not planned, and so gets no token.
    """
    return snapshot.without({member.name for member in revoked_members(pools, snapshot)})


def stays_out(member: Member, *, broken: bool = False) -> Finding:
    finding = member.node.finding(
        "it is revoked, and stays out of the pool",
        f"Take it out of the file, or run `kiso-htcondor revoke --undo {member.name}`.",
        code="revoked",
    )
    return replace(finding, broken=broken)


def judge_revoked(pool: Pool, revoked: Iterable[Member]) -> list[Finding]:
    """The pool is broken where no other node can take such a node's part."""
    out = {member.name: member for member in revoked}
    submits, executes = pool.gets_jobs_without(out), pool.runs_jobs_without(out)

    def judge(member: Member) -> Finding:
        last_submit, last_execute = member.submits and not submits, member.executes and not executes
        if not (last_submit or last_execute):
            return stays_out(member)
        cause = f"it is revoked, which leaves no node to {'submit' if last_submit else 'run'} jobs"
        return replace(stays_out(member, broken=True), cause=cause)

    return list(map(judge, out.values()))


def name_revoked(changes: Sequence[Change], progress: Progress) -> list[Member]:
    """Warn of those that the changes leave out. Raises PoolError if a pool needs them."""
    revoked = [(change.pool, revoked_in(change.pool, change.plan.record)) for change in changes]
    findings = [finding for pool, own in revoked for finding in judge_revoked(pool, own)]
    if fatal := [finding for finding in findings if finding.broken]:
        raise PoolError(fatal)
    for text in worded(findings):
        progress.warn(text)
    return [member for _, own in revoked for member in own]
