"""Holding a run's jobs that fail at every start, as in a missing image. HTCondor never gives up."""

from __future__ import annotations

import shlex
import time
from collections import defaultdict

from kiso_htcondor.condor.records import CANNOT_START_SUBCODE, QueueStates
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.doctor.queues import Queue
from kiso_htcondor.runs.store.run import StoredRun

_STANDSTILL_SECONDS = 30
_MOST_IDS = 2000  # in one command


class FailedStarts:
    """While other jobs get on, one node may be at fault, and these may yet run on another."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._size, self._since = run, 0, time.monotonic()

    def hold_if_nothing_moves(self, queue: Queue, states: QueueStates) -> None:
        if (size := states.idle + states.running + states.held) != self._size:
            self._size, self._since = size, time.monotonic()
        by_error = defaultdict(list)
        for job in queue.stuck:
            if job.restarting and job.start_error:
                by_error[job.start_error].append(job.id)
        if (
            not by_error
            or time.monotonic() - self._since < _STANDSTILL_SECONDS
            or queue.offers.home.runs_others
            or Schedd(self._run.host).has_job_in_slot(for_seconds=20)
        ):
            return
        for error, jobs in by_error.items():
            options = ["-reason", error, "-subcode", str(CANNOT_START_SUBCODE)]
            self._run.host.run(shlex.join(["condor_hold", *options, *jobs[:_MOST_IDS]]))
