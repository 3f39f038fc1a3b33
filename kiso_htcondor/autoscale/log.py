"""What the controller says."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

_WORDS = {
    "wake": "waking",
    "awake": "awake",
    "sleep": "putting it to sleep",
    "asleep": "asleep",
    "keep": "kept awake",
    "failure": "failed",
    "give-up": "left alone",
    "control": "autoscale is at work",
    "stand-by": "autoscale stands by",
    "hold": "autoscale holds back",
    "end": "autoscale has ended",
}


@dataclass(frozen=True)
class Decision:
    time: datetime
    action: str
    node: str | None
    reason: str
    pool: str = ""
    shows_pool: bool = field(default=False, repr=False)

    @property
    def text(self) -> str:
        pool = f"pool {self.pool}" if self.shows_pool else None
        return ": ".join(filter(None, [pool, self.node, _WORDS[self.action], self.reason]))

    def __str__(self) -> str:
        return f"{self.time.astimezone():%Y-%m-%d %H:%M:%S} {self.text}"

    def to_json(self) -> dict[str, Any]:
        keys = {key: getattr(self, key) for key in ("time", "action", "node", "reason", "pool")}
        return {**keys, "time": self.time.isoformat(timespec="milliseconds")}


class Log:
    """Safe to call from any thread. The listener hears one decision at a time."""

    def __init__(self, listener: Callable[[Decision], None], pool: str, *, shown: bool) -> None:
        self._pool, self._shown = pool, shown
        self._listener, self._lock = listener, threading.Lock()
        self._holding: set[tuple[str, str]] = set()

    def say(self, action: str, node: str | None, reason: str) -> None:
        with self._lock:
            now, words = datetime.now(timezone.utc), " ".join(reason.split())
            self._listener(Decision(now, action, node, words, self._pool, self._shown))

    def say_while(self, conditions: Iterable[tuple[str, str]]) -> None:
        """Say each (action, reason) once, for as long as it holds."""
        before, self._holding = self._holding, set(conditions)
        for action, reason in sorted(self._holding - before):
            self.say(action, None, reason)
