"""Jobs that called `docker` themselves, and were refused at its socket."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.records import StuckJob
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.docker_for_jobs import plan_docker_for_jobs
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.remote.connect import for_each

_MOST_JOBS = 200  # of the held and of the failed, whose files are read


@dataclass(frozen=True)
class Refusal:
    job: str
    held: bool
    machine: str
    message: str


def diagnose_docker_refusals(
    live: LivePool,
    pool: Pool,
    snapshot: Snapshot,
    machines: Mapping[str, str],
    submitters: Sequence[Member],
) -> list[Finding]:
    """`machines` maps nodes' names to HTCondor's for them."""
    seen = {name: snapshot.seen[name] for name in machines if name in snapshot.seen}
    if not snapshot.has_head(pool) or not any("docker" in o.programs for o in seen.values()):
        return []
    fixes = {machines[name]: fix for name, fix in fixes_by_node(pool, seen).items()}
    findings = []
    for member, outcome in for_each(submitters if fixes else (), partial(_refusals, live)):
        # A queue that cannot be read is named when its jobs are examined.
        if not isinstance(outcome, StepError):
            refusals, cut_short = outcome
            findings += explain(member, refusals, fixes)
            findings += [_not_all_read(member)] if cut_short else []
    return findings


def _not_all_read(submitter: Member) -> Finding:
    finding = submitter.node.finding(
        f"only {_MOST_JOBS} held and {_MOST_JOBS} failed jobs were checked for refusals by Docker",
        "Look for `docker.sock` in the others' `error` files.",
        code="not_analysed",
    )
    return replace(finding, broken=False)


def _refusals(live: LivePool, member: Member) -> tuple[list[Refusal], bool]:
    """Also tell whether jobs were left out."""
    schedd = live.schedd(member)
    held = schedd.held_after_starting(_MOST_JOBS + 1)
    failed = [job for job in schedd.history().jobs if job.failed and job.last_slot]
    jobs = [*held[:_MOST_JOBS], *failed[:_MOST_JOBS]]
    files = [(job.owner, [job.path(job.error), job.path(job.output)]) for job in jobs]
    messages = live.host(member).call("docker_refusals", {"jobs": files}) if jobs else []
    refusals = [
        Refusal(job.id, isinstance(job, StuckJob), job.last_slot.rpartition("@")[2], message)
        for job, message in zip(jobs, messages, strict=True)
        if message
    ]
    return refusals, len(jobs) < len(held) + len(failed)


def fixes_by_node(pool: Pool, seen: Mapping[str, Observation]) -> dict[str, str]:
    """Leave out the nodes that have let jobs in since."""
    fixes = {}
    for name, access in plan_docker_for_jobs(pool, seen).nodes.items():
        if not access.allowed:
            fixes[name] = (
                f"Write `docker_for_jobs: true` in the entry of {name}, or for the whole pool in "
                f"the {pool.head.kind_names[0]} entry, and run `kiso-htcondor up`. "
                "That makes every job root on its node; `universe = docker` does not."
            )
        elif access.change(seen[name]):
            fixes[name] = f"Run `kiso-htcondor up`, which applies `docker_for_jobs` to {name}."
    return fixes


def explain(
    submitter: Member, refusals: Iterable[Refusal], fixes: Mapping[str, str]
) -> list[Finding]:
    """Return one finding for all the jobs, since a workflow fails by the hundred."""
    unmended = [refusal for refusal in refusals if refusal.machine in fixes]
    if not unmended:
        return []
    first, *others = unmended
    cause = "it was refused at Docker's socket"
    if others:
        cause += f" (and so for {len(others)} more)"
    finding = submitter.node.finding(
        cause, fixes[first.machine], first.message, code="docker_refused"
    )
    return [replace(finding, job=first.job, broken=any(refusal.held for refusal in unmended))]
