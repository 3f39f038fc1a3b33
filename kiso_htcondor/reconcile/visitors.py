"""What `down` owes to other people's jobs and pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Finding, PoolError
from kiso_htcondor.model.experiment import JoinedPool, Pool
from kiso_htcondor.model.steps import Step
from kiso_htcondor.plan.node import drain_step
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.session import Session

_DAEMONS = ("master", "schedd", "startd")
_AFTER_JOBS = (
    "Run `kiso-htcondor down` again later. Or `kiso-htcondor down --force` sends the jobs back "
    "to the queue."
)


def refuse_while_visited(
    live: LivePool, pools: Sequence[Pool], snapshot: Snapshot
) -> Iterator[Finding]:
    """Visitors' jobs are in no queue of ours."""
    for pool in pools:
        seen = snapshot.seen.get(pool.head.name)
        record = seen.pool_record if seen else None
        if not (seen and record and (record.visitors or record.guests)):
            continue
        listing = live.collector(pool, record.machines(pool)).listing()
        if listing.error and "collector" in seen.daemons:
            cause = "the pool is to go down, but it cannot be asked whether visitors' jobs run"
            fix = "Run `kiso-htcondor doctor`. Or `kiso-htcondor down --force` evicts any."
            yield pool.head.node.finding(cause, fix, listing.error, code="collector_unreadable")
        for member in pool.members:
            if jobs := [ad for ad in listing.job_slots(member) if ad.runs_visitor]:
                yield member.node.finding(
                    f"the pool is to go down, but {len(jobs)} job(s) of visitors run here",
                    "Let them finish. Or `kiso-htcondor down --force` sends them back to "
                    "their queues.",
                    ", ".join(sorted({ad.user for ad in jobs})),
                    code="jobs_running",
                )


def leave_joined(session: Session, pools: Sequence[JoinedPool], *, force: bool) -> None:
    """Drain and stop our nodes in others' pools, while they still hold a token to unlist with."""
    for pool in pools:
        snapshot = session.live.look(member for member in pool.members if member.node.login)
        records = {n: seen.node_record for n, seen in snapshot.seen.items() if seen.node_record}
        joined = [member for member in pool.members if member.name in records]
        stop = {Step.STOP: {"htcondor_service_state": "stopped"}}
        work = {m: drain_step(snapshot.seen[m.name], Policy(force=force)) | stop for m in joined}
        if (failures := session.play_or_find(work, snapshot)) and not force:
            raise PoolError(
                replace(each, fix=_AFTER_JOBS) if each.code == "jobs_running" else each
                for each in failures
            )
        # A token may remove only the ads of its own kind, and a dead node removes none.
        known = [each for seen in snapshot.seen.values() for each in seen.members.values()]
        machines = {each.machine for each in known} | {r.endpoint.machine for r in records.values()}
        for member in {member.kinds: member for member in joined}.values():
            collector = session.live.collector(pool, {}, asked_on=member)
            listing = collector.listing()
            collector.forget(listing, [(m, daemon) for m in machines for daemon in _DAEMONS])
            if listing.error:
                session.progress.warn(
                    f"the pool of {pool.name} could not be asked, so it may list our nodes for up "
                    f"to 15 minutes more: {listing.error}"
                )
