"""Progress on a terminal: one live line for each node that is at work."""

from __future__ import annotations

import time

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from kiso_htcondor.progress import Progress

_RESTING = {"done": Text("✓", "green"), "failed": Text("✗", "red")}


class TerminalProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._since: dict[str, float] = {}
        self._spinner = Spinner("dots")
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start()

    def step(self, node: str, doing: str) -> None:
        if self._steps.get(node) != doing:
            self._since[node] = time.monotonic()
            self._steps[node] = doing

    def close(self) -> None:
        self._live.stop()

    def _write(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)

    def _render(self) -> Table:
        grid = Table.grid(padding=(0, 2))
        steps = list(self._steps.items())
        room = max(3, self._console.height - 4)
        if len(steps) > room:
            steps.sort(key=lambda step: (step[1] in _RESTING, self._since[step[0]]))
        for node, doing in steps[:room]:
            seconds = "" if doing in _RESTING else f"{time.monotonic() - self._since[node]:.0f} s"
            grid.add_row(_RESTING.get(doing, self._spinner), Text(node), Text(doing), seconds)
        if len(steps) > room:
            grid.add_row("", f"and {len(steps) - room} more")
        return grid
