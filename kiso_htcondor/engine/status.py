"""`status`: the nodes that the file expects, against those that the pool has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kiso_htcondor.condor import names
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.records import History, QueueStates
from kiso_htcondor.condor.schedd import HISTORY_HOURS, HISTORY_JOBS, Schedd
from kiso_htcondor.engine.existing import located
from kiso_htcondor.engine.identities import as_recorded
from kiso_htcondor.engine.report import PoolReport, pool_reports
from kiso_htcondor.errors import StepError, UnreachableError
from kiso_htcondor.model import Experiment, Kind, Member, Pool
from kiso_htcondor.node_files import POOL_RECORD, STATE_FOLDER
from kiso_htcondor.observe import Survey, daemons
from kiso_htcondor.observe.sections import as_text, read_sections
from kiso_htcondor.records import PoolRecord
from kiso_htcondor.remote.connect import Connections, for_each
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.state import parse_record
from kiso_htcondor.table import table
from kiso_htcondor.verify.listing import read_listing
from kiso_htcondor.verify.slots import closure, judge_closures
from kiso_htcondor.verify.stuck import by_member, stuck_slots

_SUBMITTING = {Kind.SUBMIT.value, Kind.PERSONAL.value}
_RECORD = f"section record; cat {STATE_FOLDER}/{POOL_RECORD}\n"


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


@dataclass(frozen=True)
class StatusReport:
    nodes: Sequence[NodeStatus]
    pools: Sequence[PoolReport]
    healthy: bool

    @property
    def queue(self) -> dict[str, int]:
        return {
            state: sum((node.jobs or {}).get(state, 0) for node in self.nodes)
            for state in ("running", "idle", "held")
        }

    @property
    def failed(self) -> Failures:
        each = [node.failed for node in self.nodes if node.failed]
        jobs, dags = sum(own.jobs for own in each), sum(own.dags for own in each)
        return Failures(jobs, dags, any(own.cut_short for own in each))

    def to_json(self) -> dict[str, Any]:
        totals = {"queue": self.queue, "failed": asdict(self.failed)}
        return {**asdict(self), **totals}

    def __str__(self) -> str:
        rows = [
            (
                *(n.site, n.name, n.address, ", ".join(n.kinds), n.state),
                *(n.slots, f"{n.free_cpus} of {n.cpus}", f"{n.memory_mb} MB"),
            )
            if n.slots
            else (n.site, n.name, n.address, ", ".join(n.kinds), n.state, None, None, None)
            for n in sorted(self.nodes, key=lambda node: node.site)
        ]
        headings = ("SITE", "NODE", "ADDRESS", "KINDS", "STATE", "SLOTS", "FREE CPUS", "MEMORY")
        ready = sum(node.state == "ready" for node in self.nodes)
        hint = "" if self.healthy else " `kiso-htcondor doctor` says why."
        verdict = f"{ready} of {len(self.nodes)} nodes are ready.{hint}"
        return "\n".join([table(headings, rows), "", *self._causes(), *self._jobs(), verdict])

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
        if self.failed.jobs or self.failed.dags:
            yield f"{self.failed} `kiso-htcondor doctor` names them."


@dataclass(frozen=True)
class _View:
    """A pool as its manager lists it."""

    listing: Listing
    machines: dict[str, str] = field(default_factory=dict)
    stuck: Mapping[Member, Sequence[object]] = field(default_factory=dict)
    takes_jobs: bool = True
    record: PoolRecord | None = None

    @classmethod
    def failed(cls, cause: str) -> _View:
        return cls(Listing([], {}, 0, cause))


@dataclass
class _Glance:
    """What a node says of itself, because the collector lists a dead one for minutes."""

    daemons: frozenset[str]
    view: _View | None = None
    queue: QueueStates | None = None
    failed: Failures | None = None
    unread: str | None = None


def watch_status(experiment: Experiment, sites: Sites) -> Iterator[StatusReport]:
    """Yield a new report each time, over the same connections."""
    experiment = located(experiment, sites)
    with closing(Connections(connect_seconds=3)) as connections:
        survey = Survey(connections)
        while True:
            glances = _glances(experiment, survey)
            records = {
                member.name: glance.view.record
                for member, glance in glances.items()
                if isinstance(glance, _Glance) and glance.view and glance.view.record
            }
            guessed, experiment = experiment, as_recorded(experiment, records, sites)
            if experiment.nodes != guessed.nodes:
                glances = _glances(experiment, survey)
            yield _report(experiment, glances)


def _glances(experiment: Experiment, survey: Survey) -> dict[Member, _Glance | StepError]:
    pools = {member: pool for pool in experiment.pools for member in pool.members}
    return dict(for_each(pools, lambda member: _glance(survey, pools[member], member)))


def _report(experiment: Experiment, glances: dict[Member, _Glance | StepError]) -> StatusReport:
    def view(pool: Pool) -> _View:
        manager = glances[pool.manager]
        seen = manager.view if isinstance(manager, _Glance) else None
        return seen or _View.failed("its manager cannot be asked")

    pools = experiment.pools
    nodes = [_node_status(m, glances[m], view(pool)) for pool in pools for m in pool.members]
    sound = all(node.state in ("ready", "closed") for node in nodes)
    return StatusReport(
        nodes, pool_reports(pools), sound and all(view(p).takes_jobs for p in pools)
    )


def _glance(survey: Survey, pool: Pool, member: Member) -> _Glance:
    script = daemons.SCRIPT + (_RECORD if member.manages else "") + "section end"
    with survey.connections.to(member.node) as channel:
        answer = as_text(read_sections(channel, script, timeout=15))
        if "end" not in answer:
            raise StepError("its answer was cut short", "Check its free memory and disk.")
        glance = _Glance(daemons.parse(answer["processes"]))
        if member.submits and "schedd" in glance.daemons:
            schedd = Schedd(channel, seconds=5)
            try:
                glance.queue = schedd.states()
                glance.failed = Failures.of(schedd.history())
            except StepError as error:
                glance.unread = _one_line(error)
    if member.manages:
        glance.view = _view(survey, pool, answer["record"])
    return glance


def _view(survey: Survey, pool: Pool, text: str) -> _View:
    if not text:
        return _View.failed("its manager has no record of it")
    try:
        record = parse_record(PoolRecord, text, POOL_RECORD)
    except StepError as error:
        return _View.failed(error.cause)
    members = record.members
    machines = {m.name: members[m.node.id].machine for m in pool.members if m.node.id in members}
    listing = read_listing(survey, pool, machines)
    stuck = by_member(stuck_slots(survey, pool, machines, listing))
    closed = {m.name: each for m in pool.members if (each := closure(m, listing))}
    takes_jobs = not any(finding.broken for finding in judge_closures(pool, closed))
    return _View(listing, machines, stuck, takes_jobs, record)


def _node_status(member: Member, glance: _Glance | StepError, view: _View) -> NodeStatus:
    node = member.node
    machine = view.machines.get(node.name)
    status = NodeStatus(node.name, node.address, node.site, member.kind_names, "ready", machine)
    if isinstance(glance, StepError):
        state = "dead" if isinstance(glance, UnreachableError) else "unreachable"
        return replace(status, state=state if node.login else "absent", cause=_one_line(glance))
    if glance.queue:
        counts = {state: getattr(glance.queue, state) for state in ("running", "idle", "held")}
        jobs = {state: count for state, count in counts.items() if count}
        status = replace(status, jobs=jobs, failed=glance.failed)
    if stopped := [name for name in names.daemons(member) if name not in glance.daemons]:
        return replace(status, state="stopped", cause=f"not running: {', '.join(stopped)}")
    slots = [ad for ad in view.listing.job_slots(member) if not ad.dynamic]
    state, cause = "ready", glance.unread
    if absence := _absence(member, glance, view.listing):
        state, cause = "missing", absence
    elif stuck := view.stuck.get(member):
        state, cause = "stuck", f"{len(stuck)} slot(s) still hold jobs that have left"
    elif closed := closure(member, view.listing):
        state, cause = "closed", closed.finding.cause
    return replace(
        status,
        state=state,
        cause=cause,
        slots=len(slots),
        cpus=int(sum(slot.total_cpus for slot in slots)),
        free_cpus=int(sum(slot.cpus for slot in slots if slot.state == "Unclaimed")),
        memory_mb=int(sum(slot.total_memory for slot in slots)),
    )


def _absence(member: Member, glance: _Glance, listing: Listing) -> str | None:
    """Why a node whose daemons run is not in the pool."""
    if listing.error:
        return f"the pool could not be listed: {listing.error}"
    if missing := listing.missing(member):
        return f"the manager does not list its {', '.join(missing)}"
    return glance.unread if glance.queue is None else None


def _one_line(error: StepError) -> str:
    evidence = " ".join(error.evidence.split())
    return f"{error.cause} ({evidence})" if evidence else error.cause
