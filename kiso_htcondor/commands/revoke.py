"""`revoke`: void the tokens of one node, or of one guest; and let a node back in."""

from __future__ import annotations

import contextlib
import secrets
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kiso_htcondor.base.errors import Finding, InputError, Place, PoolError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.state import format_record
from kiso_htcondor.condor.collector import Collector, advertise_now
from kiso_htcondor.inventory.existing import existing, nodes_called
from kiso_htcondor.inventory.identities import as_observed, read_records
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Experiment, JoinedPool, Kind, Member, Node, Pool
from kiso_htcondor.model.node_files import POOL_RECORD, STATE_FOLDER
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.collector_acl import denied_readers
from kiso_htcondor.plan.node import fence_variables
from kiso_htcondor.plan.undo import hide_queue, revoke
from kiso_htcondor.pool import LivePool, Snapshot, connect
from kiso_htcondor.pool.power import PowerView
from kiso_htcondor.reconcile.revoked import revoked_in
from kiso_htcondor.reconcile.session import Session, open_session
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.sites import Sites

# A daemon reads its files some time after it has been told to.
_AWAIT_DENIAL = """for _ in $(seq 100); do
    timeout 10 condor_config_val -schedd DENY_READ | tr ', ' '\\n\\n' |
        grep -qxF -- {identity} && exit
    sleep 0.2
done
exit 1"""


@dataclass(frozen=True)
class Revocation(Result):
    revoked: str
    pool: str
    undone: bool = False  # it was revoked, and is back in the pool
    is_guest: bool = for_text(False)
    names_pool: bool = for_text(False)
    summary_of_up: str = for_text("")  # which follows the undoing

    @property
    def summary(self) -> str:
        if self.undone:
            return f"{self.revoked} is no longer revoked. {self.summary_of_up}"
        text = f"{self.revoked} is revoked{f' in the pool {self.pool}' if self.names_pool else ''}."
        if self.is_guest:
            return text
        return f"{text} It stays out until `kiso-htcondor revoke --undo {self.revoked}`."


def revoke_holder(
    experiment: Experiment, sites: Sites, word: str, progress: Progress
) -> tuple[str, Pool, bool]:
    """Return its name, its pool, and whether it is a guest.

    The node is not even asked: it may be in other hands.
    """
    experiment = existing(experiment, sites)
    if host := _pool_of_guest(experiment, name := word.lower()):
        with _locked(experiment, sites, host, progress) as (session, snapshot, record):
            _void(session, host, snapshot, record, record.guests[name].token_id)
        return name, host, True
    node, pool = _token_holder(word, experiment)
    findings: list[Finding] = []
    with _locked(experiment, sites, pool, progress) as (session, snapshot, record):
        if own := record.members.get(node.id):
            record = replace(record, barred=record.revoked_nodes | {node.id: own.machine})
            with _gathered(findings):
                _void(session, pool, snapshot, record, own.token_id)
            if snapshot.seen[pool.head.name].has_power_record:
                with _gathered(findings):  # or a job would seem to wait for it to wake
                    session.live.power(pool).keep("slots", {node.id: ""})
            findings += _shut_out(session, pool, snapshot.seen[pool.head.name], node)
            if Kind.SUBMIT.value in own.kinds:
                findings += _hide_queues(session, pool, record, node)
        elif node.id not in record.revoked_nodes:
            raise PoolError(
                [node.finding("it has never joined the pool", "Check the name.", code="not_set_up")]
            )
    for visited in (p for p in experiment.all_pools if node.id in {v.id for v in p.visitors}):
        with (
            _gathered(findings),
            _locked(experiment, sites, visited, progress) as (session, snapshot, record),
        ):
            if node.id in record.visitors:
                _void(session, visited, snapshot, record, record.visitors[node.id])
    if findings:
        raise PoolError(findings)
    return node.name, pool, False


def lift_revocation(
    experiment: Experiment, sites: Sites, word: str, progress: Progress
) -> tuple[str, Pool]:
    """Let `up` give the node a new token. Its old ones stay void. Return its name and its pool."""
    experiment = existing(experiment, sites)
    if _pool_of_guest(experiment, word.lower()):
        message, fix = f"{word} is a guest", "Invite it again, which gives it a new token."
        raise InputError([Problem(Place("--undo"), message, fix)])
    node, pool = _token_holder(word, experiment)
    with _locked(experiment, sites, pool, progress) as (session, snapshot, record):
        barred, members = record.revoked_nodes, dict(record.members)
        if barred.pop(node.id, None) is None:
            others = listed(member.name for member in revoked_in(pool, record))
            fix = f"Name one of {others}." if others else "Run `kiso-htcondor up` to set it up."
            raise InputError([Problem(node.place, f"{node.name} is not revoked", fix)])
        if node.id in members:  # a void token on record would still mark it as revoked
            members[node.id] = replace(members[node.id], token_id=secrets.token_hex(16))
        text = format_record(replace(record, members=members, barred=barred))
        try:
            if snapshot.seen[pool.head.name].has_power_record:  # `up` then starts it, if need be
                session.live.power(pool).change({node.id: (None, None)})
            session.live.host(pool.head).put(f"{STATE_FOLDER}/{POOL_RECORD}", text.encode())
        except StepError as error:
            raise PoolError([error.about(pool.head.node)]) from error
    return node.name, pool


def _token_holder(word: str, experiment: Experiment) -> tuple[Node, Pool]:
    node, *others = nodes_called(word, experiment)
    if others:
        names = ", ".join(each.name for each in (node, *others))
        raise InputError([Problem(node.place, f"{word} is several nodes", f"Name one of {names}.")])
    pool = next((p for p in experiment.pools if any(m.name == node.name for m in p.members)), None)
    if isinstance(pool, JoinedPool):
        message = f"the token of {node.name} is not ours, but that of {pool.external.name}"
        fix = "Ask that pool's administrator to revoke it, or take the node out of the file."
        raise InputError([Problem(node.place, message, fix)])
    if pool is None or pool.head.name == node.name:
        fix = "Name a submit or execute node; for the manager, run `kiso-htcondor rotate-key`."
        raise InputError([Problem(node.place, f"{node.name} holds no node token", fix)])
    return node, pool


def _pool_of_guest(experiment: Experiment, name: str) -> Pool | None:
    """A node's own name goes before a guest's, and a guest's before a label."""
    if any(node.name == name for node in experiment.nodes):
        return None
    with connect(connect_seconds=3) as live:
        records = read_records([pool.head for pool in experiment.pools], live)
    hosts = [
        p for p in experiment.pools if (own := records.get(p.head.name)) and name in own.guests
    ]
    if len(hosts) > 1:
        fix = f"Add --pool with one of {listed(pool.name for pool in hosts)}."
        raise InputError([Problem(Place(name), "several pools have a guest of this name", fix)])
    return hosts[0] if hosts else None


@contextlib.contextmanager
def _gathered(findings: list[Finding]) -> Iterator[None]:
    """One node's failure must not leave the revoked node its rights on the others."""
    try:
        yield
    except PoolError as error:
        findings += error.findings


@contextlib.contextmanager
def _locked(
    experiment: Experiment, sites: Sites, pool: Pool, progress: Progress
) -> Iterator[tuple[Session, Snapshot, PoolRecord]]:
    manager = pool.head
    with open_session(experiment, sites, progress) as session:
        snapshot = session.live.lock_and_look([manager])
        record = snapshot.record_of(pool)
        if as_observed(experiment, snapshot, session.live, sites)[0].nodes != experiment.nodes:
            cause = "it answered only after the node had been chosen, and has other names on record"
            raise PoolError(
                [manager.node.finding(cause, "Run the command again.", code="pool_conflict")]
            )
        yield session, snapshot, record


def _void(
    session: Session, pool: Pool, snapshot: Snapshot, record: PoolRecord, token_id: str
) -> None:
    manager = pool.head
    collector = session.live.collector(pool, record.machines(pool))
    before, steps = collector.listing(), revoke(snapshot.seen[manager.name], record, token_id)
    if findings := session.play_or_find({manager: steps}, snapshot):
        raise PoolError(findings)
    if collector.listing([manager], 60).missing(manager):
        cause = "the token is revoked, but the manager's daemons have not come back"
        raise PoolError(
            [manager.node.finding(cause, "Run `kiso-htcondor doctor`.", code="daemon_down")]
        )
    out = record.revoked_nodes
    others = [m for m in pool.members if m.node.id not in out and not before.missing(m)]
    _call_back(session.live, collector, others)


def _shut_out(session: Session, pool: Pool, manager: Observation, node: Node) -> list[Finding]:
    """Take a revoked node out of the fences: on such a build, it could forge another token."""
    if not manager.safeguards.fence:
        return []
    asleep = session.live.power(pool).read() if manager.has_power_record else PowerView()
    revoked = {node.id, *(manager.pool_record.revoked_nodes if manager.pool_record else ())}
    members = [m for m in pool.members if m.node.id not in revoked and not asleep.is_away(m)]
    snapshot = session.live.look(members)
    work: dict[Member, Steps] = {}
    for member in (member for member in members if member.name in snapshot.seen):
        if (fence := snapshot.seen[member.name].safeguards.fence) and node.id in fence.peers:
            peers = {node_id: a for node_id, a in fence.peers.items() if node_id != node.id}
            work[member] = {Step.FENCE: fence_variables(replace(fence, peers=peers))}
    return [
        replace(finding, cause=f"{node.name} may still reach its port: {finding.cause}")
        for finding in (*snapshot.findings(members), *session.play_or_find(work, snapshot))
    ]


def _hide_queues(session: Session, pool: Pool, record: PoolRecord, node: Node) -> list[Finding]:
    """Each submit node but the manager honours a key of its own, and asks no other node."""
    queues = {i for i, own in record.members.items() if Kind.SUBMIT.value in own.kinds}
    staying = queues - record.revoked_nodes.keys()
    others = [member for member in pool.members if member.node.id in staying]
    snapshot = session.live.look(others)
    seen = {m: own for m in others if (own := snapshot.seen.get(m.name)) and own.has_queue}
    findings = snapshot.findings(others)
    work = {member: hide_queue(seen[member], record) for member in seen if not member.manages}
    findings += session.play_or_find(work, snapshot)
    failed = {finding.node for finding in findings}
    running = [m for m in seen if "schedd" in seen[m].daemons and m.name not in failed]
    findings += _await_denial(session.live, running, record)
    again = f"Then run `kiso-htcondor revoke {node.name}` again."
    return [
        replace(f, cause=f"{node.name} may still read its queue: {f.cause}", fix=f"{f.fix} {again}")
        for f in findings
    ]


def _await_denial(live: LivePool, members: Sequence[Member], record: PoolRecord) -> list[Finding]:
    script = "\n".join(
        f"({_AWAIT_DENIAL.format(identity=shlex.quote(identity))}) || exit"
        for identity in denied_readers(record)
    )

    def wait(member: Member) -> None:
        if live.host(member).run(script, timeout=90).status:
            raise StepError(
                "its schedd has not taken up the change",
                "See that the schedd answers, and that the file sets no SCHEDD.DENY_READ.",
                code="daemon_down",
            )

    return [error.about(member.node) for member, error in for_each(members, wait) if error]


def _call_back(live: LivePool, collector: Collector, members: list[Member]) -> None:
    """Or the pool would look broken until their next updates, the first of which is lost."""
    for seconds in (0, 3, 10):
        listing = collector.listing(members, seconds)
        for_each([live.host(m) for m in members if listing.missing(m)], advertise_now)
