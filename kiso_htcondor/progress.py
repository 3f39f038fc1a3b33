"""What the stages say while they work. It all goes to standard error."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_CHANGED_SECONDS, _UNCHANGED_SECONDS = 10, 60  # between a log's lines about jobs
_ENDED = ("succeeded", "failed", "removed")


@dataclass(frozen=True)
class JobCounts:
    states: Mapping[str, int]
    per_second: float | None = None
    seconds_left: float | None = None

    @property
    def total(self) -> int:
        return sum(self.states.values())

    @property
    def ended(self) -> int:
        return sum(self.states.get(state, 0) for state in _ENDED)

    def __str__(self) -> str:
        text = f"{self.ended} of {self.total} jobs ended"
        if counts := [f"{count} {state}" for state, count in self.states.items() if count]:
            text += f" ({', '.join(counts)})"
        if self.per_second:
            rate, unit = self.per_second * 60, "a minute"
            if rate < 1:
                rate, unit = rate * 60, "an hour"
            text += f", {rate:.{0 if rate >= 10 else 1}f} {unit}"
        if self.seconds_left is not None and self.ended < self.total:
            text += f", about {duration(self.seconds_left)} left"
        return text


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours // 24} days {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class Progress:
    """Plain lines, for a log or a pipe. Safe to call from any thread."""

    def __init__(self, complete_commands: Callable[[str], str] = str) -> None:
        self._complete_commands = complete_commands
        self._started = time.monotonic()
        self._steps: dict[str, str] = {}
        self._jobs: JobCounts | None = None
        self._jobs_said = self._started
        self._lock = threading.Lock()

    def step(self, node: str, doing: str) -> None:
        """Say what one node is doing now."""
        if self._steps.get(node) != doing:
            self._steps[node] = doing
            self.note(f"{node}: {doing}")

    def jobs(self, counts: JobCounts) -> None:
        """Say how a run stands. Call it at any rate: a log gets a line only now and then."""
        now, said = time.monotonic(), self._jobs
        if said is not None:
            pause = _UNCHANGED_SECONDS
            if counts.states != said.states:
                pause = 0 if counts.ended == counts.total else _CHANGED_SECONDS
            if now - self._jobs_said < pause:
                return
        self._jobs, self._jobs_said = counts, now
        self.note(str(counts))

    def next_stage(self) -> None:
        """Forget the nodes' steps."""
        self._steps.clear()

    def note(self, text: str) -> None:
        self._write(f"[{time.monotonic() - self._started:5.1f}s] {self._complete_commands(text)}")

    def warn(self, text: str) -> None:
        self._write(f"warning: {self._complete_commands(text)}")

    def close(self) -> None:
        """Give the terminal back."""

    def _write(self, line: str) -> None:
        with self._lock:
            print(line, file=sys.stderr, flush=True)
