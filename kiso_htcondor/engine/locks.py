"""One change at a time: on this machine, and through the manager on any machine."""

from __future__ import annotations

import contextlib
import fcntl
import threading
from collections.abc import Iterator
from pathlib import Path

from kiso_htcondor.errors import StepError
from kiso_htcondor.model import Node
from kiso_htcondor.progress import Progress
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.remote.ssh import SshChannel

_PATIENCE = 3600
_WAITING = "waiting for another `up` or `down` of this pool to finish"
# The lock goes with the connection, or when a laptop has been silent for 90 s.
_HOLD = f"""
exec 9>/run/kiso-htcondor.lock
flock -n 9 || {{ echo waiting; flock -w {_PATIENCE} 9 || exit; }}
echo locked
while [ -n "$(timeout 90 head -n 1)" ]; do :; done
"""


@contextlib.contextmanager
def local_lock(state_folder: Path, progress: Progress) -> Iterator[None]:
    state_folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (state_folder / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.note(_WAITING)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def manager_lock(connections: Connections, node: Node, progress: Progress) -> Iterator[bool]:
    """Yield whether there was a wait. An Edge container cannot hold a lock for us."""
    with connections.to(node) as channel:
        if not isinstance(channel, SshChannel):
            yield False
            return
        with channel.session(_HOLD, _PATIENCE + 60) as session:
            waited = False
            for line in session.makefile("r"):
                if line.strip() == "locked":
                    break
                if line.strip() == "waiting":
                    waited = True
                    progress.note(_WAITING)
            else:
                channel.run("true")  # names the cause, if it is sudo
                raise StepError(
                    "the pool's lock, /run/kiso-htcondor.lock, could not be taken",
                    "Stop the other `up` or `down` of this pool, or let it finish.",
                )
            released = threading.Event()

            def keep_alive() -> None:
                with contextlib.suppress(OSError, EOFError):
                    while not released.wait(20):
                        session.sendall(b"alive\n")

            threading.Thread(target=keep_alive, daemon=True).start()
            try:
                yield waited
            finally:
                released.set()
