"""The examination of one pool: its nodes, then its jobs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.lost_jobs import LostJobs
from kiso_htcondor.doctor.containers import diagnose_containers
from kiso_htcondor.doctor.docker_refusals import diagnose_docker_refusals
from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.doctor.lost_nodes import explain_lost, nodes_by_machine
from kiso_htcondor.doctor.nodes import diagnose_nodes, not_listed
from kiso_htcondor.doctor.offers import Matchmaker
from kiso_htcondor.doctor.power import SleepingNodes
from kiso_htcondor.doctor.queues import Queue, read_queue
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.verify.flocking import diagnose_links
from kiso_htcondor.verify.shared_dirs import check_shared_dirs
from kiso_htcondor.verify.slots import closures, judge_closures
from kiso_htcondor.verify.stuck import explain_stuck, stuck_slots


def examine_pool(
    live: LivePool, pool: Pool, snapshot: Snapshot, sleeping: SleepingNodes
) -> list[Finding]:
    findings: dict[str, Finding] = {}
    endpoints = {}
    for member in pool.members:
        seen = snapshot.seen.get(member.name)
        record = seen.node_record if seen and seen.installed else None
        if record and record.kinds == member.kind_names:
            endpoints[member.name] = record.endpoint
        elif seen:
            cause = f"it has not been set up as {' and '.join(member.kind_names)}"
            findings[member.name] = member.node.finding(
                cause, "Run `kiso-htcondor up`.", code="not_set_up"
            )
    deployed = [member for member in pool.members if member.name in endpoints]
    machines = {name: endpoint.machine for name, endpoint in endpoints.items()}
    if pool.head not in deployed:
        return [
            *findings.values(),
            *diagnose_nodes(live, pool, {}, Listing([], {}, 0), deployed).values(),
        ]

    listing = live.collector(pool, machines).listing()
    findings |= diagnose_nodes(live, pool, endpoints, listing, deployed)
    suspects = [pool.head] if listing.missing(pool.head) else deployed
    for member in filter(listing.missing, suspects):
        findings.setdefault(member.name, not_listed(member, listing))
    submitters = [member for member in deployed if member.submits and not listing.error]
    working = [member for member in deployed if member.name not in findings]
    # A node that is dead or asleep cannot tell its name, and the collector may still list it.
    pool_record = snapshot.seen[pool.head.name].pool_record
    all_machines = (pool_record.machines(pool) if pool_record else {}) | machines

    def queue_of(member: Member) -> Queue:
        host, record = live.host(member), snapshot.seen[member.name].node_record
        matchmaker = Matchmaker(host, pool, all_machines, sleeping, record.links if record else [])
        return read_queue(live.schedd(member), host, matchmaker)

    return [
        *findings.values(),
        *explain_stuck(stuck_slots(live, pool, listing)),
        *judge_closures(pool, closures(working, listing)),
        *_missing_accounts(working, snapshot),
        *diagnose_links(live, pool, snapshot),
        *check_shared_dirs(live, pool, snapshot.seen, working),
        *diagnose_containers(live, snapshot.seen, listing, working),
        *diagnose_docker_refusals(live, pool, snapshot, machines, submitters),
        *_lost_jobs(live, pool, all_machines, submitters),
        *_diagnose_queues(pool, for_each(submitters, queue_of), working),
    ]


def _missing_accounts(members: Sequence[Member], snapshot: Snapshot) -> Iterator[Finding]:
    cause = "accounts that its jobs run under are missing"
    fix = "Run `kiso-htcondor up`, which makes them again."
    for member in members:
        if accounts := snapshot.seen[member.name].missing_accounts:
            yield member.node.finding(cause, fix, ", ".join(accounts), code="not_set_up")


def _lost_jobs(
    live: LivePool, pool: Pool, machines: Mapping[str, str], submitters: list[Member]
) -> list[Finding]:
    """A queue that cannot be read has its finding from the examination of its jobs."""
    nodes = nodes_by_machine(pool, machines)
    return [
        explain_lost(lost, member.node, nodes)
        for member, answer in for_each(submitters, lambda m: LostJobs(live.host(m)).find())
        if not isinstance(answer, StepError)
        for lost in answer
    ]


def _diagnose_queues(
    pool: Pool, outcomes: Sequence[tuple[Member, Queue | StepError]], working: Sequence[Member]
) -> Iterator[Finding]:
    queues = [queue for _, queue in outcomes if isinstance(queue, Queue)]
    for member, outcome in outcomes:
        if isinstance(outcome, Queue):
            home = outcome.offers.home
            # A stuck slot calls itself claimed, so slots are believed only of queues not read.
            jobs_run = any(queue.has_job_in_slot for queue in queues) or home.runs_others
            jobs_run |= home.jobs_run and len(queues) < len(pool.submitters)
            outcome.offers = replace(outcome.offers, home=replace(home, jobs_run=jobs_run))
            yield from diagnose_jobs(member.node, outcome)
        elif member in working:  # otherwise the node's own finding says why
            yield outcome.about(member.node)
