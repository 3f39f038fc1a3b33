"""What the stages say while they work. It all goes to standard error."""

from __future__ import annotations

import sys
import threading
import time


class Progress:
    """Plain lines, for a log or a pipe. Safe to call from any thread."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._steps: dict[str, str] = {}
        self._lock = threading.Lock()

    def step(self, node: str, doing: str) -> None:
        """Say what one node is doing now."""
        if self._steps.get(node) != doing:
            self._steps[node] = doing
            self.note(f"{node}: {doing}")

    def note(self, text: str) -> None:
        self._write(f"[{time.monotonic() - self._started:5.1f}s] {text}")

    def warn(self, text: str) -> None:
        self._write(f"warning: {text}")

    def close(self) -> None:
        """Give the terminal back."""

    def _write(self, line: str) -> None:
        with self._lock:
            print(line, file=sys.stderr, flush=True)
