"""One set of test hosts at a time on this machine, whichever checkout or process starts it."""

import contextlib
import fcntl
import os
import sys
from pathlib import Path

LOCK = Path("/run/lock/kiso-htcondor-test-hosts.lock")


@contextlib.contextmanager
def turn_for_hosts(lock=LOCK):
    """Wait for any other set to end. The kernel frees the lock, however its holder ends."""
    with lock.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = lock.read_text()
            assert holder != str(os.getpid()), "this process already has a set of test hosts"
            print(f"waiting for the test hosts of process {holder} to end", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        lock.write_text(str(os.getpid()))
        try:
            yield
        finally:
            lock.write_text("")
