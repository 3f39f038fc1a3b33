"""The health check of `up`: wait for the daemons, test the connections, then run real jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.model.experiment import ExternalPool, JoinedPool, Member
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.reconcile.watch import LATE_DAEMONS, Findings, Watch, by_node
from kiso_htcondor.remote.connect import for_each, side_by_side
from kiso_htcondor.verify import jobs
from kiso_htcondor.verify.reach import check_reach
from kiso_htcondor.verify.shared_dirs import check_shared_dirs
from kiso_htcondor.verify.slots import Closure, closure
from kiso_htcondor.verify.visits import NO_ROOM, visit


@dataclass
class Proof:
    listing: Listing
    findings: Findings
    working: Sequence[Member] = ()  # listed, and their connections are sound
    shown: dict[str, str] = field(default_factory=dict)  # by each working node, in plain words
    closed: dict[str, Closure] = field(default_factory=dict)  # sound, but they take no job
    proven: dict[str, str] = field(default_factory=dict)  # the record of proofs, as it now stands
    states: dict[str, str] = field(default_factory=dict)  # the working nodes' fingerprints, by id


def prove(watch: Watch, before: Snapshot, policy: Policy, *, new_address: bool) -> Proof:
    live, pool, manager = watch.session.live, watch.pool, watch.pool.head
    watch.session.progress.note("waiting for `condor_status` to show every daemon")
    listing, findings = watch.await_callable(policy, ignoring=LATE_DAEMONS, new_address=new_address)
    if listing.error or any(listing.missing(m, LATE_DAEMONS) for m in pool.managers):
        return Proof(listing, findings)
    listed = [member for member in watch.members if not listing.missing(member, LATE_DAEMONS)]
    findings = check_reach(live, pool, watch.endpoints, listing, listed) | findings
    working = [member for member in listed if member.name not in findings]
    findings = by_node(watch.free_slots(listing)) | findings
    proof = Proof(listing, findings, working, closed=watch.closed_nodes(working, listing))

    record = before.seen[manager.name].proof_record
    proof.proven = dict(record.proven) if record else {}
    unproven = _unproven(watch, proof)
    if isinstance(pool, JoinedPool):
        ran_jobs = _prove_as_guests(watch, pool.external, unproven, proof)
        no_submitter = (
            f"listed by {pool.external.name}; no job ran, as we have no submit node there"
        )
        without_job = NO_ROOM if pool.submitters else no_submitter
    else:
        ran_jobs = _prove_by_jobs(watch, unproven, proof)
        is_whole = pool.submitters and any(member.executes for member in pool.members)
        why = "no node took a job" if is_whole else "its jobs are those of its links"
        without_job = f"connection checked; {why}"
    if ran_jobs:
        proof.proven = _proven(watch, proof)
    for member in working if pool.is_linked else ():
        proof.states[member.node.id] = jobs.fingerprint(watch.plans[member.name], proof.listing)
    for member in working:
        if member.name in proof.closed:
            proof.shown[member.name] = "connection checked; takes no jobs"
        proof.shown.setdefault(member.name, without_job)

    unshared = check_shared_dirs(live, pool, before.seen, working)
    proof.findings = by_node(unshared) | proof.findings
    last = [lambda: jobs.save_proofs(live.host(manager), proof.proven)] if ran_jobs else []
    if late := [member for member in working if proof.listing.missing(member)]:
        last += [lambda: watch.advertise_now(late), lambda: _await_late(watch, proof)]
    side_by_side(*last)
    return proof


def _await_late(watch: Watch, proof: Proof) -> None:
    _, unlisted = watch.narrowed_to(member.name for member in proof.working).await_daemons()
    proof.findings = unlisted | proof.findings


def _unproven(watch: Watch, proof: Proof) -> list[Member]:
    unproven = []
    for member in proof.working:
        plan = watch.plans[member.name]
        state = jobs.fingerprint(plan, proof.listing)
        if plan.upgrade or proof.proven.get(member.node.id) != state:
            unproven.append(member)
        else:
            proof.shown[member.name] = "connection checked; unchanged since its last job"
    return unproven


def _prove_as_guests(
    watch: Watch, other: ExternalPool, unproven: Sequence[Member], proof: Proof
) -> bool:
    """A submit node with no execute node of ours beside it sends its job to any of the pool's."""
    machines = proof.listing.machines
    places: dict[Member, dict[str, str]] = {}
    for submitter, executor in jobs.choose_pairs(proof.working, unproven, closed=proof.closed):
        places.setdefault(submitter, {})[executor.name] = machines[executor.name]
    places |= {m: {} for m in unproven if m.submits and m not in places}
    if places:
        count = sum(len(own) or 1 for own in places.values())
        watch.session.progress.note(f"running {count} test job(s) in the pool of {other.name}")

    def send(member: Member) -> tuple[dict[str, str | None], list[Finding]]:
        collectors = dict.fromkeys(places[member] or [other.name], other.address)
        return visit(watch.session.live.host(member), member, collectors, places[member])

    for member, outcome in for_each(places, send):
        if isinstance(outcome, StepError):
            outcome = {}, [outcome.about(member.node)]
        ran, failures = outcome
        proof.findings |= by_node(failures)
        for name, machine in ((name, machine) for name, machine in ran.items() if machine):
            proof.shown |= {name: "ran a job"} if name in places[member] else {}
            proof.shown[member.name] = f"submitted a job, which ran on {machine}"
    return bool(places)


def _prove_by_jobs(watch: Watch, unproven: Sequence[Member], proof: Proof) -> bool:
    """Return whether any job was needed."""
    live, progress, working = watch.session.live, watch.session.progress, proof.working
    pairs = jobs.choose_pairs(working, unproven, closed=proof.closed)
    if not pairs:
        return False

    progress.note(f"running {len(pairs)} test job(s)")
    finished, failures = jobs.run_jobs(live, watch.pool, pairs, proof.listing.machines)
    proof.shown |= _describe(finished, working)
    proof.listing = watch.collector.listing()
    for (_, executor), reason in finished.items():
        if reason and (closed := closure(executor, proof.listing)):
            proof.closed[executor.name] = closed  # its earlier ad predated the change
        elif remark := jobs.diverted_remark(executor, reason):
            progress.warn(str(remark))
    if failures:
        proof.findings |= by_node(failures)
        suspects = [m for m in working if m.name in proof.findings or not m.executes or m.manages]
        proof.findings |= watch.diagnose(proof.listing, suspects)
    return True


def _proven(watch: Watch, proof: Proof) -> dict[str, str]:
    """Nodes that were not watched keep their proofs, which a change or a restart voids anyway."""
    unwatched = {m.node.id for m in watch.pool.members if m.name not in watch.plans}
    passed = proof.shown.keys() - proof.findings.keys() - proof.closed.keys()
    return {node_id: proof.proven[node_id] for node_id in unwatched & proof.proven.keys()} | {
        member.node.id: jobs.fingerprint(watch.plans[member.name], proof.listing)
        for member in proof.working
        if member.name in passed
    }


def _describe(finished: Mapping[jobs.Pair, str], working: Sequence[Member]) -> dict[str, str]:
    shown = {m.name: dict.fromkeys(["matched"]) for m in working if m.manages and finished}
    for submitter, executor in finished:
        shown.setdefault(submitter.name, {})["submitted"] = None
        shown.setdefault(executor.name, {})["ran"] = None
    texts = {name: f"{' and '.join(list(verbs)[-2:])} a job" for name, verbs in shown.items()}
    in_job_slots = {executor.name for (_, executor), reason in finished.items() if not reason}
    for name in {executor.name for _, executor in finished} - in_job_slots:
        texts[name] += " in its probe slot"
    return texts
