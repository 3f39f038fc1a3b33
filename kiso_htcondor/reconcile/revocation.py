"""Voiding the tokens of one node or guest, and letting a node back in. Neither is ever asked."""

from __future__ import annotations

import contextlib
import secrets
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kiso_htcondor.base.errors import Finding, InputError, PoolError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import format_record
from kiso_htcondor.condor.collector import Collector, advertise_now
from kiso_htcondor.inventory.identities import as_observed
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Experiment, Kind, Member, Node, Pool
from kiso_htcondor.model.node_files import POOL_RECORD, STATE_FOLDER
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.collector_acl import denied_readers
from kiso_htcondor.plan.node import fence_variables
from kiso_htcondor.plan.undo import hide_queue, revoke
from kiso_htcondor.pool import LivePool, Snapshot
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


@dataclass
class _LockedPool:
    """Its manager as it was seen under the lock, and its record as it is to be."""

    session: Session
    pool: Pool
    manager: Observation
    record: PoolRecord


def revoke_guest(
    experiment: Experiment, sites: Sites, progress: Progress, pool: Pool, name: str
) -> None:
    with _locked(experiment, sites, progress, pool) as locked:
        _void(locked, locked.record.guests[name].token_id)


def revoke_node(
    experiment: Experiment, sites: Sites, progress: Progress, pool: Pool, node: Node
) -> None:
    """In its own pool, and in those that it flocks to."""
    findings: list[Finding] = []
    with _locked(experiment, sites, progress, pool) as locked:
        record = locked.record
        if own := record.members.get(node.id):
            locked.record = replace(record, barred=record.revoked_nodes | {node.id: own.machine})
            with _gathered(findings):
                _void(locked, own.token_id)
            if locked.manager.has_power_record:
                with _gathered(findings):  # or a job would seem to wait for it to wake
                    locked.session.live.power(pool).keep("slots", {node.id: ""})
            findings += _shut_out(locked, node)
            if Kind.SUBMIT.value in own.kinds:
                findings += _hide_queues(locked, node)
        elif node.id not in record.revoked_nodes:
            cause = "it has never joined the pool"
            raise PoolError([node.finding(cause, "Check the name.", code="not_set_up")])
    for visited in (p for p in experiment.all_pools if node.id in {v.id for v in p.visitors}):
        with _gathered(findings), _locked(experiment, sites, progress, visited) as locked:
            if node.id in locked.record.visitors:
                _void(locked, locked.record.visitors[node.id])
    if findings:
        raise PoolError(findings)


def readmit(
    experiment: Experiment, sites: Sites, progress: Progress, pool: Pool, node: Node
) -> None:
    """Let `up` give the node a new token. Its old ones stay void."""
    with _locked(experiment, sites, progress, pool) as locked:
        live, record = locked.session.live, locked.record
        barred, members = record.revoked_nodes, dict(record.members)
        if barred.pop(node.id, None) is None:
            others = listed(member.name for member in revoked_in(pool, record))
            fix = f"Name one of {others}." if others else "Run `kiso-htcondor up` to set it up."
            raise InputError([Problem(node.place, f"{node.name} is not revoked", fix)])
        if node.id in members:  # a void token on record would still mark it as revoked
            members[node.id] = replace(members[node.id], token_id=secrets.token_hex(16))
        text = format_record(replace(record, members=members, barred=barred))
        try:
            if locked.manager.has_power_record:  # `up` then starts it, if need be
                live.power(pool).change({node.id: (None, None)})
            live.host(pool.head).put(f"{STATE_FOLDER}/{POOL_RECORD}", text.encode())
        except StepError as error:
            raise PoolError([error.about(pool.head.node)]) from error


@contextlib.contextmanager
def _gathered(findings: list[Finding]) -> Iterator[None]:
    """One node's failure must not leave the revoked node its rights on the others."""
    try:
        yield
    except PoolError as error:
        findings += error.findings


@contextlib.contextmanager
def _locked(
    experiment: Experiment, sites: Sites, progress: Progress, pool: Pool
) -> Iterator[_LockedPool]:
    manager = pool.head
    with open_session(experiment, sites, progress) as session:
        snapshot = session.live.lock_and_look([manager])
        record = snapshot.record_of(pool)
        if as_observed(experiment, snapshot, session.live, sites)[0].nodes != experiment.nodes:
            cause = "it answered only after the node had been chosen, and has other names on record"
            raise PoolError(
                [manager.node.finding(cause, "Run the command again.", code="pool_conflict")]
            )
        yield _LockedPool(session, pool, snapshot.seen[manager.name], record)


def _void(locked: _LockedPool, token_id: str) -> None:
    session, pool, record, manager = locked.session, locked.pool, locked.record, locked.pool.head
    collector = session.live.collector(pool, record.machines(pool))
    before, steps = collector.listing(), revoke(locked.manager, record, token_id)
    if findings := session.play_or_find({manager: steps}, Snapshot({manager.name: locked.manager})):
        raise PoolError(findings)
    if collector.listing([manager], 60).missing(manager):
        cause = "the token is revoked, but the manager's daemons have not come back"
        raise PoolError(
            [manager.node.finding(cause, "Run `kiso-htcondor doctor`.", code="daemon_down")]
        )
    out = record.revoked_nodes
    others = [m for m in pool.members if m.node.id not in out and not before.missing(m)]
    _call_back(session.live, collector, others)


def _shut_out(locked: _LockedPool, node: Node) -> list[Finding]:
    """Take a revoked node out of the fences: on such a build, it could forge another token."""
    session, pool, manager = locked.session, locked.pool, locked.manager
    if not manager.safeguards.fence:
        return []
    asleep = session.live.power(pool).read() if manager.has_power_record else PowerView()
    revoked = locked.record.revoked_nodes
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


def _hide_queues(locked: _LockedPool, node: Node) -> list[Finding]:
    """Each submit node but the manager honours a key of its own, and asks no other node."""
    session, pool, record = locked.session, locked.pool, locked.record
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
