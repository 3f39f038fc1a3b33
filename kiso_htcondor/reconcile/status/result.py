"""What `status` reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone

from kiso_htcondor.base.progress import duration
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.table import Table
from kiso_htcondor.condor.lost_jobs import LostNode
from kiso_htcondor.condor.records import History
from kiso_htcondor.condor.schedd import HISTORY_HOURS, HISTORY_JOBS
from kiso_htcondor.doctor.lost_nodes import jobs_and_wait
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Kind
from kiso_htcondor.reconcile.result import PoolReport, with_pool_column
from kiso_htcondor.sites.base import Lease

_SUBMITTING = {Kind.SUBMIT.value, Kind.PERSONAL.value}


@dataclass(frozen=True)
class Failures:
    """What has lately ended in failure. It is the jobs' own affair, so the pool stays healthy."""

    jobs: int = 0
    dags: int = 0
    cut_short: bool = False  # older ones were not looked at

    @classmethod
    def of(cls, history: History) -> Failures:
        failures = history.failures
        dags = sum(job.is_dag for job in failures)
        return cls(len(failures) - dags, dags, history.cut_short)

    def __str__(self) -> str:
        period = f"in the last {HISTORY_HOURS} hours"
        if self.cut_short:
            period = f"among each queue's last {HISTORY_JOBS} jobs"
        return f"Failed {period}: {self.jobs} job(s), {self.dags} DAG(s)."


@dataclass(frozen=True)
class NodeStatus:
    name: str
    address: str | None
    site: str
    kinds: list[str]
    state: str
    machine: str | None = None
    slots: int = 0
    cpus: int = 0
    free_cpus: int = 0
    memory_mb: int = 0
    jobs: dict[str, int] | None = None  # in its queue, by state
    failed: Failures | None = None
    cause: str | None = None  # why it is not ready, or what could not be read
    pool: str = ""
    lost: list[LostNode] = field(default_factory=list)  # where jobs of its queue are stranded


@dataclass(frozen=True)
class GuestStatus:
    name: str
    pool: str
    purposes: list[str]
    state: str  # invited, present, expired or revoked
    expires: datetime
    machines: list[str]

    def __str__(self) -> str:
        until = f"{self.expires.astimezone():%Y-%m-%d %H:%M %Z}"
        state = {
            "invited": f"invited until {until}; none of its machines is listed",
            "present": f"present until {until}, with {listed(self.machines)}",
            "expired": f"expired at {until}",
            "revoked": "revoked",
        }[self.state]
        return f"Guest {self.name} of the pool {self.pool} ({', '.join(self.purposes)}): {state}."


@dataclass(frozen=True)
class StatusReport(Result):
    nodes: Sequence[NodeStatus]
    pools: Sequence[PoolReport]
    healthy: bool
    queue: dict[str, int] = field(init=False)
    failed: Failures = field(init=False)
    leases: Sequence[Lease] = ()
    guests: Sequence[GuestStatus] = ()
    names_pools: bool = for_text(False)

    def __post_init__(self) -> None:
        queue = {
            state: sum((node.jobs or {}).get(state, 0) for node in self.nodes)
            for state in ("running", "idle", "held")
        }
        each = [node.failed for node in self.nodes if node.failed]
        jobs, dags = sum(own.jobs for own in each), sum(own.dags for own in each)
        object.__setattr__(self, "queue", queue)
        object.__setattr__(self, "failed", Failures(jobs, dags, any(own.cut_short for own in each)))

    @property
    def table(self) -> Table:
        order = {pool.name: number for number, pool in enumerate(self.pools) if self.names_pools}
        nodes = sorted(self.nodes, key=lambda node: (order.get(node.pool, 0), node.site))
        rows = [(n.site, n.name, n.address, ", ".join(n.kinds), n.state, *_room(n)) for n in nodes]
        headings = ("SITE", "NODE", "ADDRESS", "KINDS", "STATE", "SLOTS", "FREE CPUS", "MEMORY")
        pools = [node.pool for node in nodes]
        return with_pool_column(Table(headings, rows), pools, shown=self.names_pools)

    @property
    def summary(self) -> str:
        ready = sum(node.state == "ready" for node in self.nodes)
        hint = "" if self.healthy else " `kiso-htcondor doctor` says why."
        asleep = sum(node.state == "asleep" for node in self.nodes)
        rest = f", and {asleep} asleep" if asleep else ""
        verdict = f"{ready} of {len(self.nodes)} nodes are ready{rest}.{hint}"
        guests = (str(guest) for guest in self.guests if guest.state != "revoked")
        leases = map(_lease, self.leases)
        return "\n".join([*self._causes(), *self._jobs(), *guests, *leases, verdict])

    def _causes(self) -> list[str]:
        by_cause: dict[str, list[str]] = {}
        for node in self.nodes:
            if node.cause:
                by_cause.setdefault(node.cause, []).append(node.name)
        return [f"{', '.join(nodes)}: {cause}" for cause, nodes in by_cause.items()]

    def _jobs(self) -> Iterator[str]:
        counts = ", ".join(f"{count} {state}" for state, count in self.queue.items())
        queues = [node for node in self.nodes if _SUBMITTING.intersection(node.kinds)]
        unread = [node.name for node in queues if node.jobs is None]
        if unread and len(unread) == len(queues):
            yield "Jobs: unknown, because no queue could be read."
        elif unread:
            yield f"Jobs: {counts}, and an unknown number on {', '.join(unread)}."
        else:
            yield f"Jobs: {counts}."
        names = {(node.pool, node.machine): node.name for node in self.nodes}
        for node, lost in ((each, lost) for each in queues for lost in each.lost):
            name = names.get((node.pool, lost.machine), lost.machine)
            state = "has restarted" if lost.restarted else "does not answer"
            yield f"{name} {state}, and {jobs_and_wait(lost, node.name)}."
        if self.failed.jobs or self.failed.dags:
            yield f"{self.failed} `kiso-htcondor doctor` names them."


def _room(node: NodeStatus) -> Sequence[object]:
    cells = node.slots, f"{node.free_cpus} of {node.cpus}", f"{node.memory_mb} MB"
    return cells if node.slots else (None, None, None)


def _lease(lease: Lease) -> str:
    if lease.ends is None:
        return f"The end of the lease on {lease.site} is unknown: {lease.cause}."
    left = (lease.ends - datetime.now(timezone.utc)).total_seconds()
    when = f"{lease.ends.astimezone():%Y-%m-%d %H:%M %Z}"
    if left <= 0:
        return f"The lease on {lease.site} ended at {when}."
    return f"The lease on {lease.site} ends in {duration(left)}, at {when}."
