"""Taking a node from sleep into the pool, or back. A successor can take up any step.

A node joins, and is emptied, under the pool's lock, so `up` never meets either half done.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kiso_htcondor.accounting.setup import keep_setups
from kiso_htcondor.autoscale.batch import Batch
from kiso_htcondor.autoscale.log import Log
from kiso_htcondor.autoscale.scaled_pool import ScaledPool
from kiso_htcondor.base.errors import Finding, InputError, PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.inventory.gateways import find_gateways
from kiso_htcondor.inventory.identities import read_records
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.records import PoolRecord, Power
from kiso_htcondor.model.steps import Step
from kiso_htcondor.plan.digests import settings_digest
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.power import FAILURES_ALLOWED, PowerBook, PowerView
from kiso_htcondor.reconcile.scripts import reconcile_after_scripts
from kiso_htcondor.reconcile.session import Session, open_session
from kiso_htcondor.reconcile.switching import answers, turn_off, turn_on
from kiso_htcondor.verify.effective import as_finding

_LOOK_AGAIN_SECONDS = 30
_NO_SLOT = Finding("it offers no slot", "Run `kiso-htcondor doctor`.", code="takes_no_jobs")


@dataclass(frozen=True)
class Transition:
    scaled_pool: ScaledPool
    member: Member
    power: Power  # as it is on record
    unused: bool = False  # the collector does not list it, and no queue has a job on it
    silent: bool = False


class _Quiet(Progress):
    def _write(self, line: str) -> None:
        pass


class Transitions:
    """Any change to the record fails once `up`, or another controller, has taken the node over."""

    def __init__(self, book: PowerBook, log: Log) -> None:
        self._book, self._log = book, log
        self._joining, self._emptying = Batch(self._join), Batch(self._empty)
        self._in_use: LivePool | None = None
        self._closed = False

    def wake(self, transition: Transition) -> None:
        """The node is on record as `starting`."""
        began, scaled_pool = time.monotonic(), transition.scaled_pool
        try:
            with self._joining.coming():
                turn_on(transition.member, scaled_pool.sites.afresh(scaled_pool.declared))
        except PoolError as error:
            self._fail(transition, error.findings[0])
            return
        booted = time.monotonic()
        if self._joining.do(transition):
            times = f"{booted - began:.1f} s to boot, and {time.monotonic() - booted:.1f} s to join"
            self._log.say("awake", transition.member.name, f"it took {times}")

    def put_to_sleep(self, transition: Transition) -> None:
        stopping: Transition | None = transition
        if transition.power.state != "stopping":
            with self._emptying.coming():
                silent = transition.unused and not answers(transition.member.node)
            stopping = self._emptying.do(replace(transition, silent=silent))
        if stopping:
            self._stop(stopping)

    def close(self) -> None:
        self._closed = True
        if live := self._in_use:
            live.connections.halt(_ended())

    def _join(self, due: list[Transition]) -> list[bool]:
        with self._locked(due[0].scaled_pool) as (session, scaled_pool, view):
            ours = {each.member.name: each for each in due if _still_holds(each, view)}
            findings: Sequence[Finding] = ()
            try:
                if ours:
                    reconcile_after_scripts(
                        session, scaled_pool.experiment, scaled_pool.sites, Policy(), only=ours
                    )
            except PoolError as error:
                findings = error.findings
            except InputError as error:
                findings = [as_finding(each.member, error.problems[0]) for each in ours.values()]
            session.live.connections.raise_if_halted()
            faults = {finding.node: finding for finding in reversed(findings) if finding.broken}
            records = read_records([scaled_pool.pool.head], session.live).values()
            joined = self._note_joined([ours[n] for n in ours if n not in faults], records)
            other = next((replace(f, cause=f"{f.node}: {f.cause}") for f in findings), _NO_SLOT)
            for name in ours.keys() - joined:
                self._fail(ours[name], faults.get(name, other))
        return [transition.member.name in joined for transition in due]

    def _note_joined(self, due: list[Transition], records: Iterable[PoolRecord]) -> set[str]:
        known = {node_id: own.machine for each in records for node_id, own in each.members.items()}
        ids = {transition.member.node.id: transition for transition in due}
        stored = self._book.keep_slots({node_id: known[node_id] for node_id in ids.keys() & known})
        now = self._book.read().now
        changes = {
            node_id: (ids[node_id].power, Power("awake", now, settings_digest(ids[node_id].member)))
            for node_id in stored
        }
        return {ids[node_id].member.name for node_id in self._book.change(changes).done}

    def _empty(self, due: list[Transition]) -> list[Transition | None]:
        with self._locked(due[0].scaled_pool) as (session, scaled_pool, view):
            members = {member.node.id: member for member in scaled_pool.pool.members}
            ours = {members[each.member.node.id]: each for each in due if _still_holds(each, view)}
            snapshot = session.live.look(m for m, each in ours.items() if not each.silent)
            # The first release's `up` has recorded no gateway.
            gateways = find_gateways(scaled_pool.experiment, snapshot)
            for member in [member for member in ours if member.node.id in gateways]:
                self._log.say("keep", member.name, "other nodes are reached through it")
                self._note(ours.pop(member), gateway=True)
            installed = [m for m in ours if (seen := snapshot.seen.get(m.name)) and seen.installed]
            sound = [member for member in installed if ours[member].power.state == "awake"]
            self._book.keep_slots(
                {m.node.id: scaled_pool.machines[m.name] for m in sound if not ours[m].unused}
            )
            keep_setups(session.live, scaled_pool.pool, sound)
            park = {Step.PARK: {"htcondor_service_state": "parked"}}
            outcomes = session.play(dict.fromkeys(installed, park), snapshot)
            now, stopping = self._book.read().now, {}
            for member, transition in ours.items():
                seen = snapshot.seen.get(member.name)
                error = snapshot.failed.get(member.name)
                if member in installed:
                    error = outcomes[member.name].error
                may_have_jobs = not transition.unused or (seen and "startd" in seen.daemons)
                if error and may_have_jobs:
                    self._log.say("keep", member.name, error.cause)
                    self._note(transition, idle_since=None, retry_at=now + _LOOK_AGAIN_SECONDS)
                elif noted := self._note(transition, state="stopping", since=now, retry_at=0):
                    stopping[member.node.id] = replace(noted, member=member)
        return [stopping.get(transition.member.node.id) for transition in due]

    def _stop(self, transition: Transition) -> None:
        member, power, scaled_pool = transition.member, transition.power, transition.scaled_pool
        if not self._note(transition):  # the lease is ours, and so is the node
            return
        doubt = {}
        try:
            turn_off(member, scaled_pool.sites.afresh(scaled_pool.declared))
        except PoolError as error:
            [finding, *_] = error.findings
            if answers(member.node):
                failures = power.stop_failures + 1
                retry_at = self._book.read().now + _back_off(failures)
                if self._note(
                    transition, stop_failures=failures, retry_at=retry_at, **_why(finding)
                ):
                    self._report(member, finding, failures)
                return
            # A machine that never started cannot be stopped either, and the first cause matters.
            doubt = {} if power.failures else _why(finding)
            self._log.say("failure", member.name, f"{finding.cause}, but it does not answer")
        now = self._book.read().now
        asleep = Power("asleep", now, power.settings, **doubt)  # type: ignore[arg-type]
        if power.failures:
            retry_at = now + _back_off(power.failures)
            asleep = replace(power, state="asleep", since=now, stop_failures=0, retry_at=retry_at)
        if self._book.change({member.node.id: (power, asleep)}).done:
            self._log.say("asleep", member.name, "its machine is stopped")

    def _fail(self, transition: Transition, finding: Finding) -> None:
        failures = transition.power.failures + 1
        if self._note(transition, state="faulty", failures=failures, retry_at=0, **_why(finding)):
            self._report(transition.member, finding, failures)

    def _report(self, member: Member, finding: Finding, failures: int) -> None:
        evidence = f" ({finding.evidence})" if finding.evidence else ""
        tries = f"try {failures} of {FAILURES_ALLOWED}"
        self._log.say("failure", member.name, f"{finding.cause}{evidence}; {tries}")
        if failures >= FAILURES_ALLOWED:
            self._log.say("give-up", member.name, f"{finding.fix} Then run `kiso-htcondor up`.")

    def _note(self, transition: Transition, **changes: object) -> Transition | None:
        power = replace(transition.power, **changes)  # type: ignore[arg-type]
        done = self._book.change({transition.member.node.id: (transition.power, power)}).done
        return replace(transition, power=power) if done else None

    @contextlib.contextmanager
    def _locked(self, scaled_pool: ScaledPool) -> Iterator[tuple[Session, ScaledPool, PowerView]]:
        """Yield the pool as it is once the lock is ours, since `up` may have had it before."""
        with open_session(scaled_pool.declared, scaled_pool.sites, _Quiet()) as session:
            self._in_use = session.live
            session.live.lock(scaled_pool.pool.head)
            view = self._book.read()
            if self._closed or not view.ours or view.record.file != scaled_pool.digest:
                raise _ended()
            found = ScaledPool.find(session.live, scaled_pool.declared, scaled_pool.sites)
            yield session, found, view


def _still_holds(transition: Transition, view: PowerView) -> bool:
    now = view.of(transition.member)
    return bool(now and (now.state, now.since) == (transition.power.state, transition.power.since))


def _back_off(failures: int) -> float:
    return float(5 * 3 ** (failures - 1))


def _why(finding: Finding) -> dict[str, str]:
    return {"cause": finding.cause, "fix": finding.fix, "evidence": finding.evidence}


def _ended() -> StepError:
    return StepError(
        "the pool has changed, or passed to another controller", "Nothing.", code="pool_locked"
    )
