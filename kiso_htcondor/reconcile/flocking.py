"""What `up` does for `flock_to`: it looks at the other pools, ends old links, and proves new."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Mapping, Sequence

from kiso_htcondor.base.errors import FOR_ALL_POOLS, Finding, StepError
from kiso_htcondor.condor.foreign_tokens import Admission
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.model.experiment import ExternalPool, Member, Pool
from kiso_htcondor.model.records import LinkRecord
from kiso_htcondor.plan.change import Change
from kiso_htcondor.plan.flocking import FlockTarget, RemotePools, close_links, ending_links
from kiso_htcondor.plan.wanted import NodePlan, Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.prove import Proof
from kiso_htcondor.reconcile.result import LinkReport
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.reconcile.situation import Situation
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.verify.flocking import check_link
from kiso_htcondor.verify.jobs import save_proofs
from kiso_htcondor.verify.visits import NO_ROOM, visit


def survey_remote(
    live: LivePool,
    situation: Situation,
    admissions: Mapping[ExternalPool, Admission],
    *,
    whole: bool,
) -> RemotePools:
    """Without `whole`, nothing is learnt, so that every link stays as it is."""
    experiment = situation.experiment
    names = {target for pool in situation.pools for target in pool.flock_to} if whole else set()
    unchosen = [pool.head for pool in experiment.other_pools if pool.name in names]
    seen = (situation.snapshot | live.look(unchosen)).seen
    targets = {
        pool.name: target
        for pool in experiment.all_pools
        if pool.name in names
        and pool.head.name in seen
        and (target := FlockTarget.as_it_is(pool, seen[pool.head.name]))
    }
    return RemotePools(targets, admissions, all_planned=whole and not experiment.other_pools)


def end_links(
    session: Session, changes: Sequence[Change], snapshot: Snapshot, policy: Policy
) -> dict[str, list[Finding]]:
    """Return why a link must stay, by the name of its pool. Nothing is revoked here."""
    ending, work = {}, {}
    for node in (node for change in changes for node in change.plan.nodes.values()):
        seen = snapshot.seen[node.member.name]
        if (links := ending_links(node, seen)) and "schedd" in seen.daemons:
            ending[node.member], work[node.member] = links, close_links(seen, links)
    failures = session.play_or_find(work, snapshot)
    if not (failures or policy.force):
        outcomes = for_each(ending, lambda m: _await_jobs(session, m, ending[m], policy))
        failures = [error.about(member.node) for member, error in outcomes if error]
    by_pool = {c.pool.name: [f for f in failures if f.node in c.plan.nodes] for c in changes}
    return {name: own for name, own in by_pool.items() if own}


def _await_jobs(
    session: Session, member: Member, links: Sequence[LinkRecord], policy: Policy
) -> None:
    away = " || ".join(f"RemotePool =?= {json.dumps(link.collector)}" for link in links)
    schedd = Schedd(session.live.host(member), among=away)
    names = ", ".join(link.name for link in links)
    deadline = time.monotonic() + policy.drain_timeout
    while jobs := schedd.states().running:
        if time.monotonic() > deadline:
            raise StepError(
                f"{jobs} of its job(s) still run in {names} after {policy.drain_timeout} s, so "
                "the link carries no new job, and its pool is otherwise left as it was",
                "Run `kiso-htcondor up` again later, wait longer with --drain-timeout, or end "
                "the link at once with --force.",
                code="jobs_running",
            )
        session.progress.step(member.name, f"waiting for {jobs} job(s) that run in {names}")
        time.sleep(1)


def prove_links(
    session: Session, changes: Sequence[Change], proofs: Mapping[str, Proof]
) -> tuple[list[LinkReport], list[Finding]]:
    """The other manager lets the submit node in, and a job runs there.

    `proofs` are by pool. A node that has failed its own proves no link.
    """
    flocking = [
        (change.pool, node)
        for change in changes
        if (proof := proofs.get(change.pool.name))
        for name, node in change.plan.nodes.items()
        if node.links and name in proof.shown and name not in proof.findings
    ]
    before = {name: dict(proof.proven) for name, proof in proofs.items()}
    reports, findings = [], []
    for (_, node), outcome in for_each(flocking, lambda s: _prove(session, *s, proofs)):
        if isinstance(outcome, StepError):
            findings.append(outcome.about(node.member.node))
        else:
            reports += outcome[0]
            findings += outcome[1]
    for pool in (change.pool for change in changes if change.pool.name in proofs):
        if proofs[pool.name].proven != before[pool.name]:
            save_proofs(session.live.host(pool.head), proofs[pool.name].proven)
    return reports, findings


def _prove(
    session: Session, pool: Pool, node: NodePlan, proofs: Mapping[str, Proof]
) -> tuple[list[LinkReport], list[Finding]]:
    member, proven = node.member, proofs[pool.name].proven
    host = session.live.host(member)
    shown, findings, marks = {}, [], {}
    for link in node.links:
        ends = [proofs[name].states for name in (pool.name, link.name) if name in proofs]
        state = hashlib.sha256(json.dumps([link.token, ends], sort_keys=True).encode())
        mark = f"link {member.node.id} {link.name}", state.hexdigest()[:16]
        if finding := check_link(host, member, link):
            findings.append(finding)
        elif mark in proven.items():
            shown[link.name] = "connection checked; unchanged since its last job"
        else:
            marks[link.name] = mark
    if marks:
        session.progress.note(f"running {len(marks)} test job(s) from {member.name} elsewhere")
        places = {link.name: link.collector for link in node.links if link.name in marks}
        ran, failures = visit(host, member, places)
        findings += failures
        for name, machine in ran.items():
            shown[name] = f"ran a job on {machine}" if machine else NO_ROOM
            proven.update([marks[name]] if machine else [])
    names = (link.name for link in node.links if link.name in shown)
    return [LinkReport(pool.name, member.name, name, shown[name]) for name in names], findings


def unlinked(changes: Sequence[Change]) -> list[Finding]:
    return [
        member.node.finding(
            f"it cannot flock to {name}, whose manager does not answer or does not know it",
            f"Mend the pool {name}, then run `kiso-htcondor up`{FOR_ALL_POOLS}.",
            code="link_broken",
        )
        for change in changes
        for member, name in change.plan.unlinked
    ]
