"""Progress on a terminal: one live line for each node that is at work, and a bar for the jobs."""

from __future__ import annotations

from collections.abc import Callable

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from kiso_htcondor.api.board import Board
from kiso_htcondor.base.progress import DONE, FAILED

_MARKS = {DONE: Text("✓", "green"), FAILED: Text("✗", "red")}


class TerminalProgress(Board):
    def __init__(self, complete_commands: Callable[[str], str]) -> None:
        super().__init__(complete_commands)
        self._spinner = Spinner("dots")
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def _write(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)

    def _render(self) -> Table | Group:
        nodes = Table.grid(padding=(0, 2))
        for node, doing, seconds in self._rows(max(3, self._console.height - 6)):
            mark = self._spinner if seconds else _MARKS.get(doing, Text())
            nodes.add_row(mark, Text(node), Text(doing), seconds)
        if (counts := self._jobs) is None:
            return nodes
        jobs = Table.grid(padding=(0, 2))
        jobs.add_row(ProgressBar(max(counts.total, 1), counts.ended, width=20), Text(str(counts)))
        return Group(nodes, jobs)
