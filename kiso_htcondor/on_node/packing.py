"""Which of a sweep's tasks a pilot gets next, and how many pilots should wait in the queue."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence

BATCH_SECONDS = 1.5
MOST_IN_BATCH = 200  # these may all have to run singly
LONG_TASK_SECONDS = 10  # from here on, the start of a job costs a task little
PILOT_SECONDS = 60  # then its slot may go to another user, or drain
_MOST_IDLE_PILOTS = 5000


class Backlog:
    """The tasks that no pilot holds."""

    def __init__(self, tasks: Iterable[int], start_seconds: float = 0) -> None:
        """`start_seconds` is what the project's transfer adds to the start of each pilot."""
        self._tasks = deque(tasks)
        self._singles: deque[int] = deque()
        self._mean_seconds: float | None = None
        self._long_seconds = LONG_TASK_SECONDS + 10 * start_seconds
        self._pilot_seconds = PILOT_SECONDS + 20 * start_seconds

    def __len__(self) -> int:
        return len(self._tasks) + len(self._singles)

    def observe(self, seconds: float) -> None:
        before = seconds if self._mean_seconds is None else self._mean_seconds
        self._mean_seconds = 0.9 * before + 0.1 * seconds

    def give_back(self, tasks: Sequence[int], singly: bool = False) -> None:
        (self._singles if singly else self._tasks).extendleft(reversed(tasks))

    def take_single(self) -> list[int]:
        """For a new pilot, which is then to get no other task."""
        return [self._singles.popleft()] if self._singles else []

    def take(self, pilots: int, age: float, longest: float) -> list[int]:
        """For one of `pilots`, which has worked for `age`, and on one task for at most `longest`.

        Batches shrink towards the end, so that all slots finish together.
        """
        if age >= self._pilot_seconds or longest >= self._long_seconds:
            return []
        mean = self._mean_seconds
        fitting = 1 if mean is None else BATCH_SECONDS / max(mean, 1e-3)
        share = math.ceil(len(self._tasks) / (2 * pilots))
        return [
            self._tasks.popleft() for _ in range(min(max(int(fitting), 1), share, MOST_IN_BATCH))
        ]

    def pilots_to_submit(self, working: int, waiting: int, slots: int) -> int:
        """Enough for the free `slots`, and to follow each that ends without a new negotiation."""
        wanted = min(len(self), max(slots - working, working, 2), _MOST_IDLE_PILOTS)
        return wanted - waiting if 2 * (wanted - waiting) >= wanted else 0
