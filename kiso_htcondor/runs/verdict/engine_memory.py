"""Jobs of a rehearsal that were killed because its engine ran out of memory."""

from __future__ import annotations

import contextlib

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.rehearsal import REHEARSED
from kiso_htcondor.runs.store.events import Events

_SIGKILL, _KILLED_IN_A_SHELL = 9, 128 + 9


def blame_engine(events: Events) -> set[str]:
    """Say so in their causes, and return their ids. All nodes share the submit node's kernel."""
    run, before = events.run, events.submissions[-1].oom_kills
    if REHEARSED not in run.member.node.settings or before is None:
        return set()
    failed = (job for job in events.jobs.values() if job.state == "failed")
    killed = [
        job for job in failed if job.signal == _SIGKILL or job.exit_code == _KILLED_IN_A_SHELL
    ]
    with contextlib.suppress(StepError):
        if killed and run.call("run_submit", "oom_kills") > before:
            for job in killed:
                job.cause = f"{job.current.cause}, as the container engine ran out of memory"
            return {job.id for job in killed}
    return set()
