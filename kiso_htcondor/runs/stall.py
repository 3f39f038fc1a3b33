"""Why a run's jobs wait, and whether they would do so for ever."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kiso_htcondor.condor.records import HELD, StuckJob
from kiso_htcondor.doctor.idle_jobs import Capacity
from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.doctor.queues import Queue, read_waiting
from kiso_htcondor.doctor.sleepers import Reserve, diagnose_sleepers
from kiso_htcondor.errors import Finding, StepError
from kiso_htcondor.model import Pool
from kiso_htcondor.pool import LivePool
from kiso_htcondor.runs.stored import IS_DAGMAN, StoredRun

_ABSENCE_SECONDS = 90  # a node that restarts is listed again within this time
_HAND_OVER_SECONDS = 20
_NOT_A_RUNNING_DAGMAN = f"!({IS_DAGMAN} && JobStatus != {HELD})"


@dataclass(frozen=True)
class Waiting:
    findings: list[Finding] = field(default_factory=list)
    hopeless: bool = False


class Examiner:
    def __init__(
        self, run: StoredRun, live: LivePool, pool: Pool, machines: Mapping[str, str]
    ) -> None:
        self._run, self._live, self._pool = run, live, pool
        self._collector = live.collector(pool, machines)
        self._absent_since: float | None = None
        self._controlled_at = time.monotonic()

    def examine(self) -> Waiting:
        """Raises StepError if the queue cannot be read."""
        schedd = self._run.schedd(_NOT_A_RUNNING_DAGMAN)
        states = schedd.states()
        if not states.idle + states.held:
            return Waiting()
        listing = self._collector.listing()
        if listing.error or not listing.machines:
            cause = "the pool's slots cannot be listed, so its waiting jobs may not start"
            raise StepError(cause, "Run `kiso-htcondor doctor`.", listing.error)
        reserve = Reserve.read(self._live, self._pool) if self._pool.scaled else Reserve()
        executors = [m for m in self._pool.members if m.executes and not reserve.view.is_away(m)]
        slots = [slot for member in executors for slot in listing.job_slots(member)]
        machines = sorted({slot.machine for slot in slots})
        queue = read_waiting(schedd, self._run.host, machines, reserve.ads)
        capacity = Capacity.of(
            [*slots, *reserve.slots],
            jobs_run=any(slot.state == "Claimed" for slot in slots),
            controlled=self._is_controlled(reserve),
        )
        findings = diagnose_jobs(self._run.member.node, queue, capacity)

        if all(listing.job_slots(member) for member in executors):
            self._absent_since = None
        else:
            self._absent_since = self._absent_since or time.monotonic()
        settled = not self._absent_since or time.monotonic() - self._absent_since > _ABSENCE_SECONDS
        watched = schedd.under_policy()
        hopeless = (
            not states.running
            and len(queue.stuck) == states.idle + states.held
            and all(
                job.id not in watched
                and (job.status == HELD or (settled and _fits_no_slot(job, queue, capacity)))
                for job in queue.stuck
            )
            and not self._script_runs()
        )
        if hopeless:
            broken = [replace(finding, broken=True) for finding in findings]
            return Waiting([*broken, *diagnose_sleepers(self._pool, reserve.view)], hopeless)
        if len(watched) >= len(queue.stuck):
            return Waiting()
        return Waiting([finding for finding in findings if finding.broken])

    def _is_controlled(self, reserve: Reserve) -> bool:
        """Controllers let go while `up` applies a change, and take a moment to come back."""
        if reserve.view.controlled or not reserve.view.record.file:
            self._controlled_at = time.monotonic()
        return time.monotonic() - self._controlled_at < _HAND_OVER_SECONDS

    def _script_runs(self) -> bool:
        run = self._run
        return run.record.dag and run.call(
            "run_records", "dag_script_runs", folder=run.record.folder
        )


def _fits_no_slot(job: StuckJob, queue: Queue, capacity: Capacity) -> bool:
    match = queue.matches.get(job.shape)
    if match is None:
        return not capacity.sizes
    return not match.willing or (match.willing == match.asleep and not capacity.controlled)
