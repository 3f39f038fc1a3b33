"""Asking each node and each manager how things stand, quickly and without a lock."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.state import parse_record
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.lost_jobs import LostJobs, LostNode
from kiso_htcondor.condor.records import QueueStates
from kiso_htcondor.model.experiment import Experiment, Member, Pool
from kiso_htcondor.model.node_files import POOL_RECORD, POWER_RECORD, STATE_FOLDER
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.observe import daemons
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.power import PowerView
from kiso_htcondor.reconcile.revoked import judge_revoked, revoked_in
from kiso_htcondor.reconcile.status.result import Failures
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import Host
from kiso_htcondor.remote.python import find_python_function
from kiso_htcondor.verify.slots import closures, judge_closures
from kiso_htcondor.verify.stuck import by_member, stuck_slots

_RECORD = f"section record; cat {STATE_FOLDER}/{POOL_RECORD}\n"
_RECORD += f"section power; ls {STATE_FOLDER}/{POWER_RECORD}\n"


@dataclass(frozen=True)
class PoolView:
    """A pool as its manager lists it."""

    listing: Listing
    stuck: Mapping[Member, Sequence[object]] = field(default_factory=dict)
    takes_jobs: bool = True
    record: PoolRecord | None = None
    power: PowerView = field(default_factory=PowerView)
    revoked: Collection[str] = ()  # the members' names

    @classmethod
    def failed(cls, cause: str) -> PoolView:
        return cls(Listing([], {}, 0, cause))


@dataclass
class Glance:
    """What a node says of itself, because the collector lists a dead one for minutes."""

    daemons: frozenset[str]
    view: PoolView | None = None
    queue: QueueStates | None = None
    failed: Failures | None = None
    lost: Sequence[LostNode] = ()
    unread: str | None = None


def glance_at(experiment: Experiment, live: LivePool) -> dict[Member, Glance | StepError]:
    pools = {member: pool for pool in experiment.pools for member in pool.members}

    def ask(members: Iterable[Member]) -> dict[Member, Glance | StepError]:
        return dict(for_each(members, lambda member: _glance(live, pools[member], member)))

    glances = ask(member for member in pools if not member.may_sleep)
    for pool in (pool for pool in experiment.pools if pool.scaled):
        power = view_of(pool, glances).power
        glances |= ask(member for member in pool.scaled if not power.is_away(member))
    return glances


def view_of(pool: Pool, glances: dict[Member, Glance | StepError]) -> PoolView:
    keepers = (glances[member] for member in pool.members if member.keeps_record)
    views = [each.view for each in keepers if isinstance(each, Glance) and each.view]
    nobody = "its manager cannot be asked" if pool.managers else "no node with its record answers"
    return min(views, key=lambda view: bool(view.listing.error), default=PoolView.failed(nobody))


def _glance(live: LivePool, pool: Pool, member: Member) -> Glance:
    answer = _first_answer(live.host(member), member)
    glance = Glance(daemons.parse(answer["processes"]))
    schedd = live.schedd(member, seconds=5)

    def view() -> None:
        glance.view = _view(live, replace(pool, head=member), answer["record"])
        if answer.get("power", "").strip():
            glance.view = replace(glance.view, power=live.power(pool).read())

    def queue() -> None:
        glance.queue = schedd.states()
        if glance.queue.running:
            glance.lost = LostJobs(live.host(member)).find()

    def history() -> None:
        glance.failed = Failures.of(schedd.history())

    questions = [view] if member.keeps_record else []
    if member.submits and "schedd" in glance.daemons:
        questions += [queue, history]
    for question, error in for_each(questions, lambda question: question()):
        if error and question is view:
            raise error
        if error and not glance.unread:
            glance.unread = one_line(error)
    return glance


def _first_answer(host: Host, member: Member) -> dict[str, str]:
    script = daemons.SCRIPT
    if member.keeps_record:
        script += _RECORD
        if not host.python:  # spares the listing a round trip
            script += f"{find_python_function()}section python; find_python\n"
    answer = host.text_sections(script, timeout=15)
    host.python = host.python or answer.get("python", "").strip() or None
    return answer


def _view(live: LivePool, pool: Pool, text: str) -> PoolView:
    if not text:
        return PoolView.failed("its manager has no record of it")
    try:
        record = parse_record(PoolRecord, text, POOL_RECORD)
    except StepError as error:
        return PoolView.failed(error.cause)
    listing = live.collector(pool, record.machines(pool)).listing()
    stuck = by_member(stuck_slots(live, pool, listing))
    closed = closures(pool.members, listing)
    revoked = revoked_in(pool, record)
    findings = [*judge_closures(pool, closed), *judge_revoked(pool, revoked)]
    takes_jobs = not any(finding.broken for finding in findings)
    return PoolView(listing, stuck, takes_jobs, record, revoked={member.name for member in revoked})


def one_line(error: StepError) -> str:
    evidence = " ".join(error.evidence.split())
    return f"{error.cause} ({evidence})" if evidence else error.cause
