"""The one reader of a submit node's queue."""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor.errors import StepError
from kiso_htcondor.node_files import PROBE_USER
from kiso_htcondor.remote.channel import Channel

_COUNT_JOBS = Path(__file__).with_name("count_jobs.sh").read_text(encoding="utf-8")


class Schedd:
    """Leaves out the health check's jobs. What cannot be read raises StepError."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def count(self) -> int:
        """The jobs that would be lost with the node. Needs no running schedd, and no Python."""
        answer = self._channel.run(f"PROBE_USER={PROBE_USER}\n{_COUNT_JOBS}")
        if answer.status or not answer.text.strip().isdecimal():
            raise _unreadable("queue", answer.complaint)
        return int(answer.text)


def _unreadable(what: str, evidence: str) -> StepError:
    return StepError(
        f"its {what} cannot be read",
        "Mend what the evidence names, or look in /var/log/condor/SchedLog on the node.",
        evidence,
    )
