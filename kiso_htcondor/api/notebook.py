"""Progress in a notebook: one output that is redrawn, and that needs no widget extension."""

from __future__ import annotations

import importlib
import threading
from collections import deque
from collections.abc import Callable
from html import escape

from kiso_htcondor.api.board import Board
from kiso_htcondor.base.markup import html_table, html_text

_REDRAW_SECONDS = 0.5
_NODES_SHOWN = 20
_NOTES_KEPT = 200


class NotebookProgress(Board):
    """Warnings go to standard error, which a notebook marks."""

    def __init__(self, complete_commands: Callable[[str], str]) -> None:
        super().__init__(complete_commands)
        self._notes: deque[str] = deque(maxlen=_NOTES_KEPT)
        self._closed = threading.Event()
        self._drawn = self._render()
        display = importlib.import_module("IPython.display").display
        self._output = display(self._drawn, raw=True, display_id=True)
        self._painter = threading.Thread(target=self._keep_drawing, daemon=True)
        self._painter.start()

    def note(self, text: str) -> None:
        with self._lock:
            self._notes.append(self._complete_commands(text))

    def close(self) -> None:
        self._closed.set()
        self._painter.join()
        self.next_stage()
        self._draw()

    def _keep_drawing(self) -> None:
        while not self._closed.wait(_REDRAW_SECONDS):
            self._draw()

    def _draw(self) -> None:
        if (now := self._render()) != self._drawn:
            self._drawn = now
            self._output.update(now, raw=True)

    def _render(self) -> dict[str, str]:
        with self._lock:
            lines = list(self._notes)
        html = html_text("\n".join(lines))
        if rows := self._rows(_NODES_SHOWN):
            html += html_table((), rows)
        if counts := self._jobs:
            bar = f'<progress value="{counts.ended}" max="{max(counts.total, 1)}"></progress>'
            html += f"<p>{bar} {escape(str(counts))}</p>"
            lines.append(str(counts))
        return {"text/html": html, "text/plain": "\n".join(lines)}
