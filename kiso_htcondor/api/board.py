"""Progress that is redrawn in place."""

from __future__ import annotations

import time
from collections.abc import Callable

from kiso_htcondor.base.progress import DONE, FAILED, JobCounts, Progress, tally

RESTING = (DONE, FAILED)


class Board(Progress):
    def __init__(self, complete_commands: Callable[[str], str]) -> None:
        super().__init__(complete_commands)
        self._since: dict[str, float] = {}

    def step(self, node: str, doing: str) -> None:
        if self._steps.get(node) != doing:
            self._since[node] = time.monotonic()
            self._steps[node] = doing

    def jobs(self, counts: JobCounts) -> None:
        self._jobs = counts

    def _rows(self, room: int) -> list[tuple[str, str, str]]:
        """Return each node, its step and its time. With too many, the longest at work."""
        steps = list(self._steps.items())
        if len(steps) > room:
            steps.sort(key=lambda step: (step[1] in RESTING, self._since[step[0]]))
        now = time.monotonic()
        rows = [
            (node, doing, "" if doing in RESTING else f"{now - self._since[node]:.0f} s")
            for node, doing in steps[:room]
        ]
        if len(steps) > room:
            rows.append((f"and {len(steps) - room} more", tally(steps[room:]), ""))
        return rows
