"""How a sweep's pilot talks to its dispatcher: through a folder of its own on the submit node.

The pilot appends messages to OUTBOX, each a line of JSON that may announce bytes after it. The
dispatcher answers the pilot's Nth `want` with a file called N. Either can be read again, so
nothing is lost when the submit node restarts.
"""

from __future__ import annotations

import errno
import json
import time
from collections.abc import Callable
from typing import Any, TypeVar

from kiso_htcondor.on_node.chirp import Chirp, RemoteStatus

OUTBOX = "outbox"
MESSAGE_BYTES = 1 << 20
_LEASE_SECONDS = 2400  # for which HTCondor lets a job run without its submit node
_LEAST_PAUSE_SECONDS = 0.1

_Answer = TypeVar("_Answer")


class Mailbox:
    """The pilot's end. Raises FileExistsError if an earlier start of its job has had it."""

    def __init__(self, folder: str) -> None:
        self._folder, self._outbox = folder, f"{folder}/{OUTBOX}"
        self._chirp = Chirp()
        self._chirp.make_folder(folder)
        self._file = self._chirp.open(self._outbox, "wcxa", 0o600)
        self._identity = self._chirp.status(self._file).identity
        self._unsent, self._sent_bytes, self._wants = bytearray(), 0, 0
        self._next_send = 0.0

    def post(self, *message: object, data: bytes = b"") -> None:
        self._unsent += json.dumps([len(data), *message]).encode() + b"\n" + data
        if len(self._unsent) >= 4 * MESSAGE_BYTES:
            self.send()

    def send_if_due(self) -> float:
        """Return the seconds after which to call it again."""
        if time.monotonic() >= self._next_send:
            self.send()
        return max(self._next_send - time.monotonic(), 0) if self._unsent else 1

    def send(self) -> None:
        if self._unsent:
            began = time.monotonic()
            self._patiently(self._append)
            self._sent_bytes += len(self._unsent)
            self._unsent.clear()
            # Over a slow network, short tasks would otherwise wait for it most of the time.
            pause = min(max(20 * (time.monotonic() - began), _LEAST_PAUSE_SECONDS), 2)
            self._next_send = time.monotonic() + pause

    def ask(self, is_stopped: Callable[[], bool]) -> Any:
        """Return the dispatcher's answer, or None if there will be none."""
        self.post("want")
        self.send()
        path, began = f"{self._folder}/{self._wants}", time.monotonic()
        self._wants += 1
        while not is_stopped() and time.monotonic() < began + _LEASE_SECONDS:
            time.sleep(min(0.005 + (time.monotonic() - began) / 5, 1))
            try:
                return json.loads(self._patiently(lambda: self._read(path)))
            except FileNotFoundError:
                continue
        return None

    def _read(self, path: str) -> bytes:
        self._chirp.status(path)  # which fails safely where `open` does not
        return b"".join(self._chirp.read(path))

    def _append(self) -> None:
        """The outbox stays open. After a restart of the submit node, its number is another's."""
        try:
            status: RemoteStatus | None = self._chirp.status(self._file)
        except OSError:
            status = None
        if not status or status.identity != self._identity:
            status = self._chirp.status(self._outbox)
            self._file = self._chirp.open(self._outbox, "wa", 0o600)
            self._identity = status.identity
        starts = range(max(status.size - self._sent_bytes, 0), len(self._unsent), MESSAGE_BYTES)
        blocks = (bytes(self._unsent[start : start + MESSAGE_BYTES]) for start in starts)
        self._chirp.write_to(self._file, blocks, self._outbox)

    def _patiently(self, call: Callable[[], _Answer]) -> _Answer:
        deadline, again = time.monotonic() + _LEASE_SECONDS, False
        while True:
            try:
                if again:
                    self._chirp = Chirp()
                return call()
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOSPC) or time.monotonic() > deadline:
                    raise
            again = True
            time.sleep(1)
