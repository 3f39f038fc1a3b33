"""Jobs that count as running on an execute node that has restarted, or no longer answers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from kiso_htcondor.condor.schedd import ask_queue
from kiso_htcondor.model.node_files import PROBE_USER, RUNS_FOLDER
from kiso_htcondor.remote.host import Host

_RUN = re.compile(rf"^{RUNS_FOLDER}/([\w-]+)/", re.ASCII)


@dataclass(frozen=True)
class LostNode:
    machine: str  # HTCondor's name for it
    restarted: bool
    jobs: list[str]
    runs: list[str]  # that those belong to
    lease_left_seconds: int  # the longest that HTCondor would wait for it

    @classmethod
    def parse(cls, logs: list[str], **fields: Any) -> LostNode:
        return cls(runs=sorted({run for log in logs for run in _RUN.findall(log)}), **fields)


class LostJobs:
    """Of one submit node's queue. What cannot be read raises StepError."""

    def __init__(self, host: Host, among: str = "true") -> None:
        self._host, self._among = host, f'Owner =!= "{PROBE_USER}" && ({among})'

    def find(self) -> list[LostNode]:
        """Changes nothing. A node is found once it has been silent for 20 s."""
        return [LostNode.parse(**node) for node in self._call("main")]

    def requeue_restarted(self) -> list[str]:
        """What the node's own watchdog does too. Jobs behind a partition are left alone."""
        return list(self._call("requeue_restarted"))

    def move(self) -> dict[str, list[str]]:
        """Give up on the silent nodes too, and return the requeued jobs by machine."""
        return dict(self._call("move"))

    def let_go(self) -> list[str]:
        """After `condor_rm`: end the wait of the removed jobs that are on such nodes."""
        return list(self._call("let_go"))

    def _call(self, function: str) -> Any:
        return ask_queue(self._host, "lost_jobs", function, {"among": self._among}, 600)
