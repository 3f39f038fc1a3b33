"""The one reader of HTCondor's text event logs, on the nodes and on the laptop.

HTCondor's own reader is a compiled package, and takes a file rather than chunks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

_EVENT_END = b"\n...\n"
_EVENT_HEADER = re.compile(
    r"(\d{3}) \((-?\d+)\.(-?\d+)\.-?\d+\) "
    r"((?:\d{4}-\d\d-\d\d|\d\d/\d\d)[ T]\d\d:\d\d):(\d\d(?:\.\d+)?)(Z?) "
)
_TERMINATION = re.compile(r"\n\s+\(\d\) \w+ termination \((?:return value (-?\d+)|signal (\d+))\)")
_DAG_NODE = re.compile(r'\n    (?:DAG Node: (.*)|\[.*\bDAGNodeName = "((?:[^"\\]|\\.)*)")')


class EventType(IntEnum):
    """As condor_event.h has them."""

    SUBMIT = 0
    EXECUTE = 1
    EXECUTABLE_ERROR = 2
    JOB_EVICTED = 4
    JOB_TERMINATED = 5
    IMAGE_SIZE = 6
    SHADOW_EXCEPTION = 7
    JOB_ABORTED = 9
    JOB_HELD = 12
    JOB_RELEASED = 13
    NODE_EXECUTE = 14  # one node of a parallel job
    POST_SCRIPT_TERMINATED = 16
    REMOTE_ERROR = 21  # the starter's
    JOB_RECONNECT_FAILED = 24
    CLUSTER_SUBMIT = 35
    CLUSTER_REMOVE = 36
    DATAFLOW_JOB_SKIPPED = 46


class Event(NamedTuple):
    type: int
    cluster: int
    job: str
    time: float  # 0, if the log was read without a clock
    text: str  # all that follows the time

    def line(self, number: int) -> str:
        return "".join(self.text.split("\n")[number : number + 1]).strip()

    def ending(self) -> tuple[int | None, int | None] | None:
        """The exit code and the signal, if the event tells of a program's end."""
        found = _TERMINATION.search(self.text)
        if not found:
            return None
        return (int(found[1]), None) if found[1] else (None, int(found[2]))

    def dag_node(self) -> str | None:
        """Only a job's submission tells."""
        found = _DAG_NODE.search(self.text)
        return (found[1] or re.sub(r"\\(.)", r"\1", found[2] or "")) if found else None


class EventLog:
    """One file, fed in chunks of any size. `clock` takes a minute, a second, and whether in UTC."""

    def __init__(self, clock: Callable[[str, str, bool], float] = lambda *_: 0) -> None:
        self._clock = clock
        self.unfinished = b""

    def feed(self, chunk: bytes) -> Iterator[Event | None]:
        """Yield None for an event that is damaged."""
        *events, self.unfinished = (self.unfinished + chunk).split(_EVENT_END)
        return map(self._parse, events)

    def _parse(self, content: bytes) -> Event | None:
        text = content.decode(errors="replace")
        header = _EVENT_HEADER.match(text)
        if not header:
            return None
        number, cluster, process, minute, second, utc = header.groups()
        try:
            moment = self._clock(minute, second, bool(utc))
        except ValueError:
            return None
        job = f"{int(cluster)}.{int(process)}"
        return Event(int(number), int(cluster), job, moment, text[header.end() :])


def events_in(data: bytes) -> Iterator[Event]:
    """Those that are whole and sound."""
    return filter(None, EventLog().feed(data))


def read_events(path: str | Path) -> Iterator[Event]:
    """As `events_in`. A log that is not there yet, or is no plain file, has none."""
    if Path(path).is_file():
        log = EventLog()
        with Path(path).open("rb") as file:
            for chunk in iter(lambda: file.read(1 << 20), b""):
                yield from filter(None, log.feed(chunk))


def whole_events_length(data: bytes) -> int:
    """How many of the bytes come before an event that is still being written."""
    end = data.rfind(_EVENT_END)
    return 0 if end < 0 else end + len(_EVENT_END)
