"""What the stages say while they work. It all goes to standard error."""

from __future__ import annotations

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

Listener = Callable[[bytes, bool], None]  # gets what a job prints, and whether to standard error

DONE, FAILED = "done", "failed"  # the steps at which a node rests

_CHANGED_SECONDS, _UNCHANGED_SECONDS = 10, 60  # between a log's lines about jobs
_ENDED = ("succeeded", "failed", "removed")
_NODES_ONE_BY_ONE = 32  # past these, a log counts the nodes at each step
_TALLY_SECONDS = 5
_STEPS_COUNTED, _NODES_NAMED = 6, 3


@dataclass(frozen=True)
class JobCounts:
    states: Mapping[str, int]
    per_second: float | None = None
    seconds_left: float | None = None
    failed_attempts: int = 0  # after which a job was run again
    noun: str = "jobs"

    @property
    def total(self) -> int:
        return sum(self.states.values())

    @property
    def ended(self) -> int:
        return sum(self.states.get(state, 0) for state in _ENDED)

    def __str__(self) -> str:
        text = f"{self.ended} of {self.total} {self.noun} ended"
        if counts := [f"{count} {state}" for state, count in self.states.items() if count]:
            text += f" ({', '.join(counts)})"
        if self.failed_attempts:
            text += f", {self.failed_attempts} failed attempt(s) retried"
        if self.per_second:
            rate, unit = self.per_second * 60, "a minute"
            if rate < 1:
                rate, unit = rate * 60, "an hour"
            text += f", {rate:.{0 if rate >= 10 else 1}f} {unit}"
        if self.seconds_left is not None and self.ended < self.total:
            text += f", about {duration(self.seconds_left)} left"
        return text


def print_piece(piece: bytes, is_error: bool) -> None:
    """A notebook's streams take only text."""
    stream = sys.stderr if is_error else sys.stdout
    stream.write(piece.decode(errors="replace"))
    stream.flush()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours // 24} days {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def tally(steps: Iterable[tuple[str, str]]) -> str:
    """Count the nodes at each step. The few that the others have left behind are named."""
    nodes = defaultdict(list)
    for node, doing in steps:
        nodes[doing].append(node)
    groups = sorted(nodes.items(), key=lambda group: -len(group[1]))
    parts = [
        f"{', '.join(names) if len(names) <= _NODES_NAMED else f'{len(names)} nodes'}: {doing}"
        for doing, names in groups[:_STEPS_COUNTED]
    ]
    if others := sum(len(names) for _, names in groups[_STEPS_COUNTED:]):
        parts.append(f"{others} at other steps")
    return "; ".join(parts)


class Progress:
    """Plain lines, for a log or a pipe. Safe to call from any thread."""

    def __init__(self, complete_commands: Callable[[str], str] = str) -> None:
        self._complete_commands = complete_commands
        self._started = time.monotonic()
        self._steps: dict[str, str] = {}
        self._jobs: JobCounts | None = None
        self._jobs_said = self._started
        self._tally_due: threading.Timer | None = None
        self._lock = threading.RLock()

    def step(self, node: str, doing: str) -> None:
        """Say what one node is doing now."""
        with self._lock:
            if self._steps.get(node) == doing:
                return
            self._steps[node] = doing
            if len(self._steps) <= _NODES_ONE_BY_ONE:
                self.note(f"{node}: {doing}")
            elif self._tally_due is None:
                self._tally_due = threading.Timer(_TALLY_SECONDS, self._say_tally)
                self._tally_due.daemon = True
                self._tally_due.start()

    def jobs(self, counts: JobCounts) -> None:
        """Say how a run stands. Call it at any rate: a log gets a line only now and then."""
        now, said = time.monotonic(), self._jobs
        if said is not None:
            pause = _UNCHANGED_SECONDS
            if (counts.states, counts.failed_attempts) != (said.states, said.failed_attempts):
                pause = 0 if counts.ended == counts.total else _CHANGED_SECONDS
            if now - self._jobs_said < pause:
                return
        self._jobs, self._jobs_said = counts, now
        self.note(str(counts))

    def next_stage(self) -> None:
        """Forget the nodes' steps."""
        self._say_tally()
        self._steps.clear()

    def note(self, text: str) -> None:
        self._say_tally()
        self._write(f"[{time.monotonic() - self._started:5.1f}s] {self._complete_commands(text)}")

    def warn(self, text: str) -> None:
        self._write(f"warning: {self._complete_commands(text)}")

    def close(self) -> None:
        """Give the terminal back."""
        self._say_tally()

    def _say_tally(self) -> None:
        """If there is news since the last one."""
        with self._lock:
            due, self._tally_due = self._tally_due, None
            if due:
                due.cancel()
                self.note(tally(self._steps.items()))

    def _write(self, line: str) -> None:
        with self._lock:
            print(line, file=sys.stderr, flush=True)
