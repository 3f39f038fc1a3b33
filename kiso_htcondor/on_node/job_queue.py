"""On a submit node: the one reader of its queue and history. What cannot be read is a ToolError."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator

from kiso_htcondor.on_node.errors import StillQueuedError, ToolError
from kiso_htcondor.on_node.tools import check_status, run_tool

NOT_ENDED = "JobStatus != 4 && (JobStatus != 3 || LeaveJobInQueue =!= true)"
NEEDS_SLOT = "(JobUniverse != 7 && JobUniverse != 12)"  # not the scheduler or local universe
CUT_SHORT = "its answer was cut short"


def main(query: list[str], seconds: int) -> list[str]:
    return list(query_lines(*query, seconds=seconds))


def queue_query(constraint: str) -> list[str]:
    return ["condor_q", "-allusers", "-constraint", constraint]


def history_query(constraint: str, since: float) -> list[str]:
    """Ask it after the queue: then a job that ends meanwhile is seen twice rather than never."""
    too_old = f"EnteredCurrentStatus < {int(since) - 60}"
    return ["condor_history", "-since", too_old, "-constraint", constraint]


def logging_in(folder: str) -> str:
    """A constraint for the jobs whose event log is there. That tells a run's jobs from others."""
    return f'substr(DAGManNodesLog ?: "", 0, {len(folder) + 1}) =?= "{folder}/"'


def query_lines(*query: str, seconds: int = 30) -> Iterator[str]:
    """One at a time, as a queue may be very large."""
    with subprocess.Popen(
        ["timeout", str(seconds), *query],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as tool:
        assert tool.stdout
        assert tool.stderr
        line = b"\n"
        for line in tool.stdout:
            if line.endswith(b"\n"):
                yield line[:-1].decode(errors="replace")
        complaint = tool.stderr.read().decode(errors="replace")
    check_status(query[0], tool.returncode, complaint, seconds)
    if not line.endswith(b"\n"):
        raise ToolError(query[0], CUT_SHORT)


def remove_jobs(constraint: str, seconds: float) -> None:
    """Return only once the schedd itself says that none is left. DAGMan may add some meanwhile."""
    deadline = time.monotonic() + seconds
    any_left = [*queue_query(f"{constraint} && {NOT_ENDED}"), "-limit", "1", "-af", "ProcId"]
    while True:
        said = run_tool("condor_rm", "-constraint", constraint, seconds=600)
        if not any(list(query_lines(*any_left))):
            return
        if time.monotonic() > deadline:
            raise StillQueuedError((said.stderr or said.stdout).strip())
        time.sleep(0.3)
