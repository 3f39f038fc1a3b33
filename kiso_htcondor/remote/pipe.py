"""A command whose input or output is too large to hold in memory."""

from __future__ import annotations

import io
from dataclasses import replace

from kiso_htcondor.remote.channel import Channel, Result
from kiso_htcondor.remote.ssh import STALL_SECONDS, Session

# What a channel that cannot stream, such as Edge's, is given or asked for in one command.
BYTES_PER_CALL = 4 << 20


class BufferedPipe:
    """First write, then read, then `finish`. Errors are those of `Channel.run`."""

    def __init__(self, channel: Channel, command: str) -> None:
        self._channel, self._command = channel, command
        self._input, self._output = io.BytesIO(), io.BytesIO()
        self._result: Result | None = None

    def write(self, data: bytes) -> None:
        self._input.write(data)

    def read(self, size: int) -> bytes:
        """End the input, and return up to `size` bytes of output: none at its end."""
        self._run(STALL_SECONDS)
        return self._output.read(size)

    def finish(self, timeout: float) -> Result:
        """Its `stdout` is what has not been read."""
        return replace(self._run(timeout), stdout=self._output.read())

    def _run(self, timeout: float) -> Result:
        if self._result is None:
            stdin = self._input.getvalue()
            self._result = self._channel.run(self._command, stdin=stdin, timeout=timeout)
            self._output = io.BytesIO(self._result.stdout)
        return self._result


Pipe = BufferedPipe | Session  # which does the same as the data comes
