"""The loop: look at the pool, decide, write the decision down, and have it carried out."""

from __future__ import annotations

import contextlib
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from kiso_htcondor.autoscale.decision import Machine, decide
from kiso_htcondor.autoscale.log import Decision, Log
from kiso_htcondor.autoscale.look import Look, Looker
from kiso_htcondor.autoscale.scaled_pool import ScaledPool
from kiso_htcondor.autoscale.transitions import Transition, Transitions
from kiso_htcondor.base.errors import KisoHTCondorError, PoolError, StepError
from kiso_htcondor.load import choose, load
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.model.records import Power
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.power import FAILURES_ALLOWED, PowerView
from kiso_htcondor.sites.sites import Sites

_PAUSE_SECONDS = 1
_HEARTBEAT_SECONDS = 3
_MISSING_SECONDS = 60  # a node that restarts is back in the pool within this time
_RETRY_SECONDS = 5  # after a transition that ended in an error of the pool's

Spawn = Callable[[Callable[[], None]], None]


def in_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


class Controller:
    """All that it must remember is on the manager. One at a time holds the lease there."""

    def __init__(
        self,
        live: LivePool,
        declared: Experiment,
        sites: Sites,
        listener: Callable[[Decision], None],
        spawn: Spawn = in_thread,
    ) -> None:
        self._live, self._spawn = live, spawn
        self._scaled_pool = ScaledPool.find(live, declared, sites)
        self._log = Log(listener, self._scaled_pool.pool.name, shown=declared.names_pools)
        self._book = live.power(self._scaled_pool.pool, secrets.token_hex(8))
        self._looker, self._transitions = Looker(live), Transitions(self._book, self._log)
        self._versions: object = None  # of the file and the records, when they were last read
        self._at_work: set[str] = set()  # node ids
        self._news, self._closed = threading.Event(), threading.Event()
        self._bug: BaseException | None = None
        self._view = PowerView()

    def work_until(self, is_over: Callable[[], bool]) -> None:
        in_thread(self._keep_lease)
        while not is_over():
            began = time.monotonic()
            self.tick()
            # Looks take at most a third of the time, however large the pool.
            self._pause(max(_PAUSE_SECONDS, 2 * (time.monotonic() - began)))

    def finish(self, *, wind_down: bool = False) -> None:
        """Wake no more nodes, and wait for those that are on their way."""
        while True:
            was_at_work = bool(self._at_work)
            if not (self.tick(last=True, at_once=wind_down) or was_at_work):
                return
            self._pause(_PAUSE_SECONDS)

    def nudge(self) -> None:
        self._news.set()

    def close(self) -> None:
        self._closed.set()
        self._transitions.close()
        with contextlib.suppress(StepError):
            if self._view.ours:
                self._say_what_is_left(self._book.release_lease())

    def tick(self, *, last: bool = False, at_once: bool = False) -> bool:
        """Return whether anything was begun. `at_once` does not wait for `idle_seconds`."""
        if self._bug:
            raise self._bug
        at_work = set(self._at_work)  # first, as the record may be read before one's last word
        try:
            if not (view := self._take_control()):
                return False
            look = self._looker.look(self._scaled_pool, view)
            held = (("hold", f"{why}, so no node is stopped") for why in look.unread)
            pool = self._scaled_pool.pool
            scope = f"{len(pool.scaled)} node(s) of the pool {pool.name} may sleep"
            self._log.say_while([("control", scope), *held])
            return self._act(look, at_work, last=last, at_once=at_once)
        except PoolError as error:
            [finding, *_] = error.findings
            if not self._closed.is_set():
                self._log.say_while([("hold", f"{finding.cause}. {finding.fix}")])
            return False

    def _take_control(self) -> PowerView | None:
        view = self._view = self._book.read()
        self._follow_file(view)
        if view.record.file != self._scaled_pool.digest:
            if view.ours:
                self._view = self._book.release_lease()
            name = self._scaled_pool.declared.path.name
            why = f"the pool is not as {name} has it. Run `kiso-htcondor up`, or let it finish."
            self._log.say_while([("hold", why)])
            return None
        if not view.ours:
            view = self._view = self._book.take_lease()
        if not view.ours:
            self._log.say_while([("stand-by", "another controller is at work")])
            return None
        return view

    def _follow_file(self, view: PowerView) -> None:
        """An edit counts once `up` has applied it, or at once if it is only to `autoscale`."""
        scaled_pool = self._scaled_pool
        versions = _changed_at(scaled_pool.declared), view.record.file, view.roster_version
        if versions == self._versions:
            return
        self._scaled_pool = ScaledPool.find(self._live, scaled_pool.declared, scaled_pool.sites)
        with contextlib.suppress(KisoHTCondorError):  # it is being edited
            edited = choose(load(scaled_pool.declared.path), scaled_pool.declared.chosen)
            if any(pool.scaled for pool in edited.pools):
                newer = ScaledPool.find(self._live, edited, scaled_pool.sites)
                self._scaled_pool = newer if newer.digest == view.record.file else self._scaled_pool
        self._versions = versions

    def _act(self, look: Look, at_work: set[str], *, last: bool, at_once: bool) -> bool:
        scaled_pool, view, now = self._scaled_pool, look.view, look.view.now
        powers = {
            member: power if member.node.id in at_work else self._timed(member, power, look)
            for member in scaled_pool.pool.scaled
            if (power := view.of(member)) and member.node.id not in scaled_pool.revoked
        }
        machines = [
            Machine(member.name, "awake", look.slots.get(member.name, ()))
            for member in scaled_pool.pool.members
            if not member.options.autoscale and look.listing.job_slots(member)
        ]
        scaled = (self._as_machine(m, power, look, at_work) for m, power in powers.items())
        for machine in filter(None, scaled):
            if at_once and machine.rule:
                machine = replace(machine, rule=replace(machine.rule, idle_seconds=0))
            machines.append(machine)
        scaling = decide(machines, look.shapes)

        due = {}
        for member, power in list(powers.items()):
            if member.node.id in at_work or power.retry_at > now:
                continue
            if member.name in scaling.wake and not last:
                powers[member] = replace(power, state="starting", since=now)
                due[member] = "wake", scaling.wake[member.name]
            elif power.state == "starting":
                due[member] = "wake", "it was left half woken"
            elif why := scaling.sleep.get(member.name) or self._must_stop(member, power, look):
                due[member] = "sleep", why
        changes = {
            m.node.id: (view.of(m), power) for m, power in powers.items() if power != view.of(m)
        }
        refused = changes.keys() - self._book.change(changes).done if changes else set()
        for member, (action, reason) in due.items():
            if member.node.id not in refused:
                self._log.say(action, member.name, reason)
                unused = not (
                    look.listing.ads(member, "startd") or self._may_have_jobs(member, look)
                )
                self._begin(action, Transition(scaled_pool, member, powers[member], unused))
        return bool(due)

    def _timed(self, member: Member, power: Power, look: Look) -> Power:
        """Note since when an awake node has had no job, or has not been in the pool."""
        if power.state != "awake":
            return power
        now = look.view.now
        if not (slots := look.listing.ads(member, "startd")):
            return replace(power, idle_since=None, missing_since=power.missing_since or now)
        if self._may_have_jobs(member, look):
            return replace(power, idle_since=None, job_starts=None, missing_since=None)
        starts = max(slot.job_starts for slot in slots)
        since = power.idle_since if power.job_starts == starts else None
        return replace(power, idle_since=since or now, job_starts=starts, missing_since=None)

    def _as_machine(
        self, member: Member, power: Power, look: Look, at_work: set[str]
    ) -> Machine | None:
        """None for one that no job can count on."""
        view, slots = look.view, look.slots.get(member.name, ())
        machine = Machine(member.name, "waking", slots, member.options.autoscale)
        if power.state == "starting":
            return machine
        if member.node.id in at_work:
            return None
        if power.state == "asleep" and view.can_wake(member) and power.retry_at <= view.now:
            return replace(machine, state="asleep", failures=power.failures)
        if power.state != "awake":
            return None
        if power.missing_since:
            return None if self._is_lost(power, view.now) else machine
        idle = None if power.idle_since is None else view.now - power.idle_since
        stays = self._is_gateway(member, power)
        return replace(machine, state="awake", idle_seconds=idle, stays_awake=stays)

    def _is_gateway(self, member: Member, power: Power) -> bool:
        return power.gateway or member.node.id in self._scaled_pool.gateways

    def _must_stop(self, member: Member, power: Power, look: Look) -> str | None:
        if self._is_gateway(member, power):
            return None
        if power.state == "stopping" and power.stop_failures < FAILURES_ALLOWED:
            return "its machine has not stopped yet"
        if self._may_have_jobs(member, look):
            return None
        if power.state == "faulty":
            return "it failed to wake"
        if power.state == "awake" and self._is_lost(power, look.view.now):
            return "it has dropped out of the pool, and has no job"
        return None

    def _may_have_jobs(self, member: Member, look: Look) -> bool:
        return bool(look.unread) or self._scaled_pool.machines.get(member.name) in look.busy

    def _is_lost(self, power: Power, now: float) -> bool:
        patience = max(_MISSING_SECONDS, self._scaled_pool.oldest_fresh_ad)
        return power.missing_since is not None and now - power.missing_since > patience

    def _begin(self, action: str, transition: Transition) -> None:
        def work() -> None:
            try:
                transitions = self._transitions
                (transitions.wake if action == "wake" else transitions.put_to_sleep)(transition)
            except KisoHTCondorError as error:  # the record says where to go on
                if not self._closed.is_set():
                    self._log.say("hold", transition.member.name, str(error))
                    self._closed.wait(_RETRY_SECONDS)
            except BaseException as bug:  # noqa: BLE001 (`tick` raises it again)
                self._bug = bug
            finally:
                self._at_work.discard(transition.member.node.id)
                self._news.set()

        self._at_work.add(transition.member.node.id)
        self._spawn(work)

    def _pause(self, seconds: float) -> None:
        self._news.wait(seconds)
        self._news.clear()

    def _keep_lease(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(StepError):
                self._book.renew_lease()

    def _say_what_is_left(self, view: PowerView) -> None:
        scaled = self._scaled_pool.pool.scaled
        running = {m: power for m in scaled if (power := view.of(m)) and power.state != "asleep"}
        gateways = Counter(m.options.autoscale for m in running if self._is_gateway(m, running[m]))
        rules = {member.options.autoscale for member in scaled}
        least = sum(max(rule.least, gateways[rule]) for rule in rules if rule)
        if len(running) > least:
            reason = f"{len(running)} node(s) stay on until `kiso-htcondor autoscale` runs"
            self._log.say("end", None, reason)


def _changed_at(declared: Experiment) -> int | None:
    with contextlib.suppress(OSError):
        return declared.path.stat().st_mtime_ns
    return None
