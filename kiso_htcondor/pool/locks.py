"""One change at a time: on this machine, and through the managers on any machine."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.condor.closed_queue import LOCK_FILE
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.remote.ssh import Session, SshChannel

HEARTBEAT_SECONDS = 20.0
_ANSWER_SECONDS = 60  # with a heartbeat, less than the 90 s after which a manager lets go
_PATIENCE = 3600
_WAITING = "waiting for another `up` or `down` of this pool to finish"
# The first line names the lock in a way that no experiment file has a say in. The lock goes with
# the connection, or when a laptop has been silent for 90 s.
_HOLD = """
exec 9>{file}
echo "$(cat /proc/sys/kernel/random/boot_id) $(stat -c '%d %i' {file})"
flock -n 9
case $? in 0) ;; 1) echo busy; flock -w {seconds} 9 || exit ;; *) exit ;; esac
echo locked
while [ -n "$(timeout 90 head -n 1 9>&-)" ]; do echo locked; done
"""


@contextlib.contextmanager
def local_lock(state_folder: Path, progress: Progress) -> Iterator[None]:
    with locked(state_folder / "lock", on_wait=lambda: progress.note(_WAITING)):
        yield


class ManagerLocks:
    """All are tried at once. If one is busy, all are given up and then taken in one order, which
    every laptop shares, so that two changes never wait for each other.

    A lost lock halts the connections, and with them the change.
    """

    def __init__(self, connections: Connections, progress: Progress) -> None:
        self._connections, self._progress = connections, progress
        self._nodes: dict[str, Node] = {}  # by the name of their lock
        self._tried: set[str] = set()
        self._held: dict[str, Session] = {}
        self._failed: dict[str, StepError] = {}
        self.doomed: set[str] = set()  # the ids of nodes whose locks are expected to end

    def try_to_take(self, node: Node) -> None:
        if node.name in self._failed:
            raise self._failed[node.name]
        if node.name not in self._tried:
            self._take(node, wait=False)
            self._tried.add(node.name)

    def wait_for_busy(self) -> bool:
        """Return whether any was busy, in which case what was seen meanwhile is out of date."""
        if self._held.keys() == self._nodes.keys():
            return False
        self._progress.note(_WAITING)
        self.close()
        for _, node in sorted(self._nodes.items()):
            try:
                self._take(node, wait=True)
            except StepError as error:
                self._failed[node.name] = error
        self._nodes = {name: self._nodes[name] for name in self._held}
        return True

    def close(self) -> None:
        while self._held:
            _, session = self._held.popitem()
            session.hang_up()

    def _take(self, node: Node, *, wait: bool) -> None:
        with contextlib.ExitStack() as stack:
            channel = stack.enter_context(self._connections.to(node))
            if not isinstance(channel, SshChannel):
                return  # an Edge container cannot hold a lock for us
            script = _HOLD.format(file=LOCK_FILE, seconds=_PATIENCE if wait else 0)
            session = stack.enter_context(channel.session(script))
            name = session.read_line(_ANSWER_SECONDS)
            answer = name and session.read_line(_ANSWER_SECONDS)
            if answer not in ("busy", "locked"):
                raise StepError(
                    f"the pool's lock, {LOCK_FILE}, cannot be used",
                    "Check that /run is writable on the node, and that `flock` is installed.",
                    session.complaint,
                    code="command_failed",
                )
            self._nodes[name] = node
            if answer == "busy" and not wait:
                return
            if answer == "busy" and session.read_line(_PATIENCE + _ANSWER_SECONDS) != "locked":
                raise StepError(
                    f"the pool's lock, {LOCK_FILE}, was held by another for an hour",
                    "Stop the other `up` or `down` of this pool, or let it finish.",
                    code="pool_locked",
                )
            session.ignore_stderr()
            # The keeper owns the session from here, so that no two threads use it.
            arguments = (node, session, stack.pop_all())
            threading.Thread(target=self._keep, args=arguments, daemon=True).start()
            self._held[name] = session

    def _keep(self, node: Node, session: Session, owned: contextlib.ExitStack) -> None:
        evidence = ""
        with owned:
            try:
                while session.stays_silent(HEARTBEAT_SECONDS):
                    session.send(b"alive\n")
                    if session.read_line(_ANSWER_SECONDS) != "locked":
                        break
            except StepError as error:
                evidence = error.cause
        if not (session.hung_up or node.id in self.doomed):
            cause = f"the pool's lock on {node.name} was lost, so the change was stopped"
            fix = f"Check that {node.name} is running, then run the command again."
            self._connections.halt(StepError(cause, fix, evidence, code="pool_locked"))
