"""A queue takes no jobs between its last count and its removal."""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.node_files import CONFIG_FOLDER
from kiso_htcondor.remote.host import Host

CLOSED_FILE = "zz-queue-closed"  # in CONFIG_FOLDER, and read after the user's settings
LOCK_FILE = "/run/kiso-htcondor.lock"  # whoever closes a queue holds it on that node

_SCRIPT = Path(__file__).with_name("closed_queue.sh").read_text(encoding="utf-8")
_BUSY, _DEAF = 75, 76


def close_queue(host: Host) -> None:
    """Once this returns, the schedd refuses every new job."""
    _do(host, "close", "closed", lock="")


def reopen_queue(host: Host, *, holding_lock: bool = False) -> None:
    """Open a queue that a killed command left closed. An open one costs one round trip.

    Raises StepError while the command that closed it is still at work.
    """
    _do(host, "reopen", "opened", lock="" if holding_lock else LOCK_FILE)


def _do(host: Host, function: str, done: str, *, lock: str) -> None:
    variables = f"MARKER={CONFIG_FOLDER}/{CLOSED_FILE} LOCK={lock} BUSY={_BUSY} DEAF={_DEAF}"
    answer = host.run(f"{variables}\n{_SCRIPT}\n{function}\n", timeout=150)
    if answer.status == _BUSY:
        raise StepError(
            "its queue is closed, because another command is removing it",
            "Let that command finish, then run `kiso-htcondor up`.",
            code="queue_closed",
        )
    if answer.status == _DEAF:
        raise StepError(
            f"its queue cannot be {done}, as the schedd does not take up new settings",
            "Run `kiso-htcondor doctor`, and look in /var/log/condor/SchedLog on the node.",
            code="queue_unreadable",
        )
    if answer.status:
        cause = f"its queue cannot be {done}"
        raise StepError(
            cause, "Check the node's free disk.", answer.complaint, code="command_failed"
        )
