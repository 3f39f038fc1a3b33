"""The health check of `up`: wait for the daemons, test the connections, then run real jobs."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.doctor.nodes import diagnose_nodes, not_listed
from kiso_htcondor.engine import call_backs
from kiso_htcondor.engine.run import Run
from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.plan.wanted import NodePlan, Policy
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.verify import jobs
from kiso_htcondor.verify.listing import read_listing
from kiso_htcondor.verify.reach import check_reach
from kiso_htcondor.verify.shared_dirs import check_shared_dirs
from kiso_htcondor.verify.slots import Closure, closure
from kiso_htcondor.verify.stuck import free_stuck, stuck_slots

_ROUND_SECONDS = 10
_PATIENCE_SECONDS = 150
# A master advertises itself only five seconds after its start, and no job needs its ad.
_LATE = ("master",)


@dataclass
class Proof:
    listing: Listing
    findings: dict[str, Finding]  # by node name
    proofs: dict[str, str] = field(default_factory=dict)  # what each working node has shown
    closed: dict[str, Closure] = field(default_factory=dict)  # sound, but they take no job


def await_daemons(
    run: Run,
    pool: Pool,
    plans: Mapping[str, NodePlan],
    *,
    patient: bool = False,
    ignoring: Collection[str] = (),
) -> Proof:
    """Wait for the planned nodes. Stop early when two looks in a row show the same causes.

    A new public address can take a minute to answer; `patient` waits the whole time for it.
    """
    members = [plan.member for plan in plans.values()]
    endpoints = {name: plan.endpoint for name, plan in plans.items()}
    machines = {name: endpoint.machine for name, endpoint in endpoints.items()}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    earlier: dict[str, str] = {}
    while True:
        listing = read_listing(run.survey, pool, machines, members, _ROUND_SECONDS, ignoring)
        missing = [member for member in members if listing.missing(member, ignoring)]
        if not missing:
            return Proof(listing, {})
        for member in missing:
            run.progress.step(member.name, "waiting for its " + ", ".join(listing.missing(member)))
        suspects = [member for member in members if member in missing or member.manages]
        findings = diagnose_nodes(run.survey, pool, endpoints, listing, suspects)
        causes = {name: finding.cause for name, finding in findings.items()}
        at_manager = pool.manager in missing and pool.manager.name in findings
        explained = at_manager or all(member.name in findings for member in missing)
        if (explained and causes == earlier and not patient) or time.monotonic() > deadline:
            unexplained = [pool.manager] if pool.manager in missing else missing
            return Proof(listing, {m.name: not_listed(m, listing) for m in unexplained} | findings)
        earlier = causes
        _advertise_now(run, [member for member in missing if member.name not in findings])


def mend_call_backs(
    run: Run, pool: Pool, plans: Mapping[str, NodePlan], policy: Policy, proof: Proof
) -> Proof:
    """Give nodes that started without a call-back address one more start, and look again."""
    uncallable = call_backs.started_uncallable(plans, proof.listing)
    if not uncallable:
        return proof
    failures = call_backs.restart(run, pool, uncallable, proof.listing, policy)
    _advertise_now(run, [plan.member for plan in uncallable])
    again = await_daemons(run, pool, plans, ignoring=_LATE)
    return Proof(again.listing, again.findings | failures)


def _advertise_now(run: Run, members: Sequence[Member]) -> None:
    """A reconfig makes daemons advertise at once, such as to a collector that has restarted."""
    for_each(members, lambda member: run.survey.connections.run(member.node, "condor_reconfig"))


def prove(
    run: Run, pool: Pool, plans: Mapping[str, NodePlan], policy: Policy, *, patient: bool
) -> Proof:
    """Check the planned nodes, which include the manager."""
    run.progress.note("waiting for `condor_status` to show every daemon")
    proof = await_daemons(run, pool, plans, patient=patient, ignoring=_LATE)
    proof = mend_call_backs(run, pool, plans, policy, proof)
    if proof.listing.missing(pool.manager, _LATE):
        return proof
    endpoints = {name: plan.endpoint for name, plan in plans.items()}
    listed = [p.member for p in plans.values() if not proof.listing.missing(p.member, _LATE)]
    proof.findings = {
        **check_reach(run.survey, pool, endpoints, proof.listing, listed),
        **proof.findings,
    }
    working = [member for member in listed if member.name not in proof.findings]
    for finding in free_slots(run, pool, plans, proof.listing):
        proof.findings.setdefault(str(finding.node), finding)
    proof.closed = _closed_nodes(run, pool, plans, working, proof.listing)
    _prove_by_jobs(run, pool, plans, working, proof)
    for member in working:
        if member.name in proof.closed:
            proof.proofs[member.name] = "connection checked; takes no jobs"
        elif member.name not in proof.proofs:
            proof.proofs[member.name] = "connection checked; no node took a job"
    for finding in check_shared_dirs(run.survey, pool, working):
        proof.findings.setdefault(str(finding.node), finding)
    if late := [member for member in working if proof.listing.missing(member)]:
        _advertise_now(run, late)
        awaited = {member.name: plans[member.name] for member in (pool.manager, *working)}
        proof.findings = await_daemons(run, pool, awaited).findings | proof.findings
    return proof


def free_slots(
    run: Run, pool: Pool, plans: Mapping[str, NodePlan], listing: Listing | None = None
) -> list[Finding]:
    machines = {name: plan.endpoint.machine for name, plan in plans.items()}
    listing = listing or read_listing(run.survey, pool, machines)
    stuck = stuck_slots(run.survey, pool, machines, listing)
    for slot in stuck:
        run.progress.note(f"{slot.member.name}: freeing a stuck slot: {slot}")
    return free_stuck(run.survey, pool, machines, stuck)


def _closed_nodes(
    run: Run, pool: Pool, plans: Mapping[str, NodePlan], working: Sequence[Member], listing: Listing
) -> dict[str, Closure]:
    """An ad may predate the change that has just opened its node, so wait for a newer one."""
    machines = {name: plan.endpoint.machine for name, plan in plans.items()}
    suspects = [member for member in working if closure(member, listing)]
    if changed := [member for member in suspects if plans[member.name].steps]:
        asked = time.monotonic()
        _advertise_now(run, changed)
        while (waited := time.monotonic() - asked) < _ROUND_SECONDS and any(
            ad.age >= waited - 1 for member in changed for ad in listing.ads(member, "startd")
        ):
            time.sleep(0.5)
            listing = read_listing(run.survey, pool, machines)
    return {m.name: closed for m in suspects if (closed := closure(m, listing))}


def _prove_by_jobs(
    run: Run, pool: Pool, plans: Mapping[str, NodePlan], working: Sequence[Member], proof: Proof
) -> None:
    machines = {name: plan.endpoint.machine for name, plan in plans.items()}
    record = run.survey.seen[pool.manager.name].proof_record
    recorded = record.proven if record else {}
    unproven = [
        member
        for member in working
        if plans[member.name].upgrade
        or recorded.get(member.node.id) != jobs.fingerprint(plans[member.name], proof.listing)
    ]
    for member in working:
        if member not in unproven:
            proof.proofs[member.name] = "connection checked; unchanged since its last job"
    pairs = jobs.choose_pairs(working, unproven, closed=proof.closed)
    if not pairs:
        return

    run.progress.note(f"running {len(pairs)} test job(s)")
    finished, failures = jobs.run_jobs(run.survey, pool, pairs, machines)
    proof.proofs.update(_describe(finished, pool.manager))
    listing = proof.listing = read_listing(run.survey, pool, machines)
    for (_, executor), reason in finished.items():
        if reason and (closed := closure(executor, listing)):
            proof.closed[executor.name] = closed  # its earlier ad predated the change
        elif remark := jobs.diverted_remark(executor, reason):
            run.progress.warn(str(remark))
    if failures:
        endpoints = {name: plan.endpoint for name, plan in plans.items()}
        proof.findings |= {str(finding.node): finding for finding in failures}
        suspects = [m for m in working if m.name in proof.findings or not m.executes or m.manages]
        proof.findings |= diagnose_nodes(run.survey, pool, endpoints, listing, suspects)
    proven = {
        member.node.id: jobs.fingerprint(plans[member.name], listing)
        for member in working
        if member.name in proof.proofs.keys() - proof.findings.keys() - proof.closed.keys()
    }
    jobs.save_proofs(run.survey, pool, proven)


def _describe(finished: Mapping[jobs.Pair, str], manager: Member) -> dict[str, str]:
    shown: dict[str, dict[str, None]] = {}
    for submitter, executor in finished:
        shown.setdefault(manager.name, {})["matched"] = None
        shown.setdefault(submitter.name, {})["submitted"] = None
        shown.setdefault(executor.name, {})["ran"] = None
    texts = {name: f"{' and '.join(list(verbs)[-2:])} a job" for name, verbs in shown.items()}
    in_job_slots = {executor.name for (_, executor), reason in finished.items() if not reason}
    for name in {executor.name for _, executor in finished} - in_job_slots:
        texts[name] += " in its probe slot"
    return texts
