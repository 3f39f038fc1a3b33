"""What would be lost with a submit node: the jobs in its queue, and unfetched results."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.closed_queue import close_queue, reopen_queue
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.model.node_files import RUNS_FOLDER, RUNS_USER
from kiso_htcondor.remote.host import Host


@dataclass(frozen=True)
class Holdings:
    jobs: int = 0
    by_run: Mapping[str, int] | None = None  # "" is for the jobs of no run; None with no schedd
    unfetched: Sequence[str] = ()  # the ids of runs, which matter once the queue is empty

    def __str__(self) -> str:
        if self.jobs:
            return f"its queue still holds {self.jobs} job(s)"
        return f"nobody has fetched the results of run {', '.join(self.unfetched)}"


def holdings(host: Host) -> Holdings | None:
    """What cannot be read raises StepError."""
    if jobs := Schedd(host).count():
        with contextlib.suppress(StepError):
            return Holdings(jobs, Schedd(host, 10).sizes_of_runs())
        return Holdings(jobs)
    runs = _unfetched_runs(host)
    return Holdings(unfetched=runs) if runs else None


def _unfetched_runs(host: Host) -> list[str]:
    """A node that has had no run needs no Python."""
    if host.run(f'set -- {RUNS_FOLDER}/*/run.json; [ -e "$1" ] || echo none').text == "none\n":
        return []
    arguments = {"runs": RUNS_FOLDER, "stand_in": RUNS_USER, "ask_fetched": True}
    return [run["id"] for run in host.call("run_records", arguments)["runs"] if not run["fetched"]]


def close_if_empty(host: Host) -> Holdings | None:
    """The last look, at a queue that was seen empty. If it still is, it takes no more jobs.

    One that is in use must not be closed at all, since a DAG's next node would fail.
    """
    close_queue(host)
    if held := holdings(host):
        with contextlib.suppress(StepError):  # or the next `up` or `run` does
            reopen_queue(host, holding_lock=True)
    return held


def reason_to_keep(loss: Holdings | StepError) -> str:
    return str(loss) if isinstance(loss, Holdings) else f"its queue cannot be checked: {loss.cause}"
