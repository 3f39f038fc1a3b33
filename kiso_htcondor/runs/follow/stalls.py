"""Why a run's jobs wait, and whether they would do so for ever."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.records import QueueStates, Shape
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.doctor.added_clauses import reason_for
from kiso_htcondor.doctor.failed_jobs import diagnose_failing
from kiso_htcondor.doctor.flocking import prospects
from kiso_htcondor.doctor.idle_jobs import lacks_room
from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.doctor.lost_nodes import explain_lost, nodes_by_machine
from kiso_htcondor.doctor.offers import Match, Matchmaker
from kiso_htcondor.doctor.power import SleepingNodes, diagnose_power
from kiso_htcondor.doctor.queues import Queue, read_waiting
from kiso_htcondor.model.experiment import JoinedPool, Pool
from kiso_htcondor.model.records import LinkRecord
from kiso_htcondor.pool import LivePool
from kiso_htcondor.runs.follow.failed_starts import FailedStarts
from kiso_htcondor.runs.store.run import NOT_A_RUNNING_DRIVER, StoredRun
from kiso_htcondor.verify.stuck import free_stuck, stuck_slots

_ABSENCE_SECONDS = 90  # a node that restarts is listed again within this time
_SILENCE_SECONDS = 300  # of a pool that jobs could flock to
_STARVED_SECONDS = 15  # with jobs idle and none running
_HAND_OVER_SECONDS = 20  # controllers let go while `up` applies a change, and then come back


@dataclass(frozen=True)
class Waiting:
    findings: list[Finding] = field(default_factory=list)
    hopeless: bool = False


class _Grace:
    """The time that a fault has to mend itself."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def lasts(self, fault: bool) -> bool:
        self._since = (self._since or time.monotonic()) if fault else None
        return self._since is not None and time.monotonic() - self._since <= self._seconds

    def is_over(self, fault: bool) -> bool:
        return not self.lasts(fault) and fault


class StallDetector:
    def __init__(
        self,
        run: StoredRun,
        live: LivePool,
        pool: Pool,
        machines: Mapping[str, str],
        links: Sequence[LinkRecord],
        pools: Sequence[Pool],
    ) -> None:
        """`pools` has all of the file's."""
        self._run, self._live, self._pool = run, live, pool
        self._machines, self._links = machines, links
        self._always_awake = {
            each.name: sum(m.executes and not m.options.autoscale for m in each.members)
            for each in pools
        }
        self._absence, self._silence = _Grace(_ABSENCE_SECONDS), _Grace(_SILENCE_SECONDS)
        self._starvation, self._hand_over = _Grace(_STARVED_SECONDS), _Grace(_HAND_OVER_SECONDS)
        self._failed_starts = FailedStarts(run)

    def examine(self) -> Waiting:
        """Raises StepError if the queue cannot be read."""
        run = self._run
        schedd = run.schedd(NOT_A_RUNNING_DRIVER)
        states = schedd.states()
        if states.idle + states.held or schedd.stuck():  # one that restarts often runs
            waiting = self._examine_waiting(schedd, states)
        else:
            waiting = Waiting()
            for grace in (self._absence, self._silence, self._hand_over):
                grace.lasts(False)  # nobody sees these faults mend now, and the next is a new one
        if waiting.hopeless:
            return waiting
        lost = self._lost_nodes() if states.running else []
        if self._starvation.is_over(bool(states.idle) and not states.running):
            lost += self._free_stuck_slots()
        failing = diagnose_failing(run.member.node, schedd.failing())
        return Waiting([*lost, *failing, *waiting.findings])

    def _free_stuck_slots(self) -> list[Finding]:
        """A starter whose shadow has crashed keeps its slot for ten minutes."""
        if any(member.name not in self._machines for member in self._pool.members):
            return []
        collector = self._live.collector(self._pool, self._machines)
        stuck = stuck_slots(self._live, self._pool, collector.listing())
        return free_stuck(self._live, collector, stuck)

    def _lost_nodes(self) -> list[Finding]:
        """The submit node requeues a restarted node's jobs too, unless its watchdog is missing."""
        run, nodes = self._run, nodes_by_machine(self._pool, self._machines)
        jobs = run.lost_jobs()
        found = jobs.find()
        if any(lost.restarted for lost in found):
            jobs.requeue_restarted()
        return [explain_lost(lost, run.member.node, nodes) for lost in found]

    def _examine_waiting(self, schedd: Schedd, states: QueueStates) -> Waiting:
        run, pool = self._run, self._pool
        sleeping = SleepingNodes.read(self._live, pool) if pool.scaled else SleepingNodes()
        matchmaker = Matchmaker(run.host, pool, self._machines, sleeping, self._links)
        queue = read_waiting(schedd, run.host, matchmaker)
        uncontrolled = bool(sleeping.view.record.file) and not sleeping.view.controlled
        home = replace(queue.offers.home, controlled=not self._hand_over.is_over(uncontrolled))
        if home.error:
            cause = "the pool's slots cannot be listed, so its waiting jobs may not start"
            raise StepError(
                cause, "Run `kiso-htcondor doctor`.", home.error, code="collector_unreadable"
            )
        queue.offers = replace(queue.offers, home=home)
        queue.matches = {key: self._with_line(match) for key, match in queue.matches.items()}
        self._failed_starts.hold_if_nothing_moves(queue, states)
        findings = diagnose_jobs(run.member.node, queue)
        stalled = (
            not states.running
            and queue.waiting == states.idle + states.held
            and not any(job.restarting for job in queue.stuck)
            and all(fits_no_slot(shape, queue) for shape in queue.idle)
        )
        settled = self._is_settled(queue, sleeping) or not queue.idle
        broken = [finding for finding in findings if finding.broken]
        watched = schedd.under_policy() if stalled or broken else 0
        if stalled and settled and not watched and not self._script_runs():
            final = [replace(finding, broken=True) for finding in findings]
            return Waiting([*final, *diagnose_power(pool, sleeping.view)], hopeless=True)
        return Waiting([] if watched >= queue.waiting else broken)

    def _with_line(self, match: Match) -> Match:
        commands = reason_for(match).commands if match.unmet else ()
        lines = (self._submit_lines.get(command.lower()) for command in commands)
        return replace(match, line=next(filter(None, lines), ""))

    @cached_property
    def _submit_lines(self) -> dict[str, str]:
        """By command. A DAG has many files, and a job does not say which one made it."""
        record = self._run.record
        if record.dag or record.command:
            return {}
        return dict(self._run.call("job_files", "commands", folder=record.folder, name=record.job))

    def _is_settled(self, queue: Queue, sleeping: SleepingNodes) -> bool:
        """Whether every slot that is to be expected has been seen, or has had its time."""
        home, targets = queue.offers.home, queue.offers.targets
        own = (m for m in self._pool.members if m.executes and not sleeping.view.is_away(m))
        absent = (
            not {self._machines.get(member.name) for member in own} <= set(home.machines)
            or (isinstance(self._pool, JoinedPool) and not home.machines)
            or any(len(t.machines) < (self._always_awake.get(t.name) or 1) for t in targets)
        )
        silent = any(target.error for target in targets)
        return not any([self._absence.lasts(absent), self._silence.lasts(silent)])

    def _script_runs(self) -> bool:
        run = self._run
        return run.record.dag and run.call(
            "run_records", "dag_script_runs", folder=run.record.folder
        )


def fits_no_slot(shape: Shape, queue: Queue) -> bool:
    if any(other.outlook not in ("never", "unread") for other in prospects(shape, queue)):
        return False
    home = queue.offers.home
    if not (match := queue.match(shape, home)):
        return not home.sizes
    if match.unmet and reason_for(match).passes:
        return False
    return lacks_room(shape, match) or (not match.awake and not (match.asleep and home.controlled))
