"""Proof by real jobs: one from every submit node, and one on every execute node."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.base.state import format_record
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE, daemons
from kiso_htcondor.condor.timing import intervals, slowest_negotiation
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import ProofRecord
from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.plan.config import without_roster
from kiso_htcondor.plan.wanted import NodePlan
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import Host

Pair = tuple[Member, Member]  # a submit node and an execute node


def fingerprint(plan: NodePlan, listing: Listing) -> str:
    """It changes when the node is changed or restarted, and then the node needs a new proof."""
    starts = [
        max((ad.started_at for ad in listing.ads(plan.member, daemon)), default=0)
        for daemon in daemons(plan.member)
        if daemon != "master"  # its ad may not have come yet, and the others restart with it
    ]
    state = json.dumps([without_roster(plan.config), plan.token_id, starts], sort_keys=True)
    return hashlib.sha256(state.encode()).hexdigest()[:16]


def choose_pairs(
    working: Sequence[Member], unproven: Sequence[Member], closed: Collection[str] = ()
) -> list[Pair]:
    """Cover every unproven node with few jobs, across sites where there is a choice."""
    submitters = [member for member in working if member.submits]
    executors = [member for member in working if member.executes and member.name not in closed]
    if not (submitters and executors and unproven):
        return []
    targets = (member for member in unproven if member.executes and member.name not in closed)
    pairs = list(zip(itertools.cycle(submitters), targets, strict=False))
    to_prove = [member for member in unproven if member.submits]
    if not (to_prove or pairs) and any(member.manages for member in unproven):
        to_prove = submitters[:1]
    for member in to_prove:
        far = max(executors, key=lambda e: (e.node.zone != member.node.zone, e is not member))
        own = [executor for submitter, executor in pairs if submitter is member]
        if not own or (far.node.zone != member.node.zone and far not in own):
            pairs.append((member, far))
    return pairs


def run_jobs(
    live: LivePool, pool: Pool, pairs: Sequence[Pair], machines: Mapping[str, str]
) -> tuple[dict[Pair, str], list[Finding]]:
    """Return the pairs whose job finished, and what went wrong with the others.

    With each pair comes why its job took the probe slot, or nothing if it took a job slot.
    """
    targets: dict[str, list[Member]] = {}
    for submitter, executor in pairs:
        targets.setdefault(submitter.name, []).append(executor)
    cycle_gap = max(intervals(len(pool.members))[1], slowest_negotiation(pool))
    seconds = 60 + 4 * cycle_gap + len(pairs) // 2

    def submit(member: Member) -> Any:
        arguments = {
            "user": node_files.PROBE_USER,
            "slot_attribute": PROBE_SLOT_ATTRIBUTE,
            "machines": [machines[executor.name] for executor in targets[member.name]],
            "seconds": seconds,
            "match_seconds": 10 + 4 * cycle_gap + len(pairs) // 4,
        }
        try:
            host = live.host(member)
            return host.call("probe_jobs", arguments, timeout=seconds + 200, raises=[RefusedError])
        except RefusedError as refusal:
            cause = "an ordinary user cannot submit jobs or query the pool here"
            fix = "Remove the setting of yours that refuses it, or see /var/log/condor/SchedLog."
            raise StepError(cause, fix, str(refusal), code="job_not_queued") from refusal

    finished, findings = {}, []
    for submitter, answer in for_each([m for m in pool.members if m.name in targets], submit):
        if isinstance(answer, StepError):
            findings.append(answer.about(submitter.node))
        else:
            for executor in targets[submitter.name]:
                job = answer[machines[executor.name]]
                if job["state"] == "finished":
                    finished[submitter, executor] = job["detail"]
                else:
                    findings.append(_failed_job(submitter, executor, job, seconds))
    return finished, findings


def diverted_remark(executor: Member, reason: str) -> Finding | None:
    """A busy node is worth no word."""
    cause = {
        "refused": "its job slots refuse a job that asks for nothing special",
        "unmatched": "a job slot was free, and the pool did not give it to a plain job",
    }.get(reason)
    fix = (
        "Nothing, if your policy means that. If not, submit a job, and `kiso-htcondor doctor` "
        "names what keeps it out."
    )
    return executor.node.finding(cause, fix, code="job_refused") if cause else None


def save_proofs(manager: Host, proofs: Mapping[str, str]) -> None:
    path = f"{node_files.STATE_FOLDER}/{node_files.PROOF_RECORD}"
    with suppress(StepError):  # the next `up` merely runs the jobs again
        manager.put(path, format_record(ProofRecord(dict(proofs))).encode())


def _failed_job(submitter: Member, executor: Member, job: dict[str, str], seconds: int) -> Finding:
    subject = f"a test job from {submitter.name}"
    cause, log = {
        "failed": (f"{subject} failed here", "StarterLog.* on this node"),
        "evicted": (f"{subject} started here and was evicted", "StartLog on this node"),
        "started": (
            f"{subject} started here and did not end within {seconds} s",
            "StarterLog.* on this node",
        ),
        "matched": (
            f"it is listed but cannot be claimed: {subject} was matched and never started",
            f"StartLog on this node and SchedLog on {submitter.name}",
        ),
        "idle": (
            f"{subject} was not matched to it within {seconds} s",
            "NegotiatorLog on the central manager",
        ),
    }[job["state"]]
    fix = f"Take back your last change to the configuration, or see /var/log/condor/{log}."
    return executor.node.finding(cause, fix, job["detail"], code="test_job_failed")
