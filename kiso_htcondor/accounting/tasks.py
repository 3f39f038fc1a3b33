"""A sweep's tasks, as its dispatcher's log tells of them. Each is a job, whatever pilot ran it."""

from __future__ import annotations

import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kiso_htcondor.accounting.jobs import ENDED, NEVER_STARTED, Attempt, Job, State
from kiso_htcondor.on_node.placeholders import filled
from kiso_htcondor.on_node.task_log import parse_records

_CLOCK_SECONDS = 2  # by which a task may seem to start before its pilot


@dataclass(slots=True)
class Task(Job):
    """Its id is its number. What can be made of that and of its parameters is not kept."""

    command: Sequence[str] = ()

    @property
    def current(self) -> Attempt:
        return self.last if self.last.submission == self.submission else NEVER_STARTED

    @property
    def wait_seconds(self) -> float | None:
        own = (each.started for each in self.attempts if each.submission == self.submission)
        started = next(own, None)
        return started and round(max(started - (self.submitted or started), 0.0), 3)

    @property
    def task(self) -> int:
        return int(self.id)

    def described(self) -> Job:
        own = (
            f"files/{self.id}/{name}" if self.attempts else None for name in ("stdout", "stderr")
        )
        arguments = shlex.join(filled(self.command, self.parameters))
        return replace(self, arguments=arguments, output=next(own), error=next(own))


class TaskLog:
    def __init__(self, command: Sequence[str]) -> None:
        self.tasks: dict[str, Job] = {}
        self.counts: Counter[State] = Counter()
        self.unreadable = 0
        self.failure: str | None = None  # why the latest dispatcher gave up
        self.news: list[Job] = []  # the tasks that have ended, until someone takes them
        self._command, self._unplaced = command, list[Attempt]()
        self._requests: dict[int, Mapping[str, Any]] = {}  # by submission

    def add_submission(self, number: int, sweep: Mapping[str, Any]) -> None:
        names, pending = tuple(sweep["names"]), set(sweep["pending"])
        self._requests[number], self.failure = sweep["requests"], None
        for position, values in enumerate(sweep["tasks"]):
            task = self.tasks.get(name := str(position))
            if values is None:  # it had not succeeded, and has left the grid or table
                self.counts.subtract([self.tasks.pop(name).state] if task else [])
            elif position in pending:
                if not task:
                    task = self.tasks[name] = Task(name, command=self._command)
                    task.parameter_names = names
                    task.parameter_values = tuple(map(sys.intern, values))
                    self.counts["idle"] += 1
                self._move(task, "idle", None, None)
                task.submitted, task.submission, task.metrics = sweep["time"], number, None

    def feed(self, data: bytes, submission: int) -> None:
        for record in parse_records(data):
            if not record:
                self.unreadable += 1
                continue
            self.failure = record.get("failure", self.failure)
            if not (task := self.tasks.get(str(record.get("task")))):
                continue
            attempt = task.last
            if attempt.id != record["job"] or attempt.ended is not None:
                job, known = sys.intern(record["job"]), self._requests[submission]
                attempt = Attempt(
                    job, None, None, record["started"], submission=submission, **known
                )
                task.attempts = [*task.attempts, attempt]
                self._unplaced.append(attempt)
            state = _conclude(attempt, record) if "ended" in record else "running"
            if task.submission == submission:
                self._apply(task, state, record)

    def place(self, pilots: Mapping[str, Job]) -> None:
        """Give attempts their pilots' nodes, once HTCondor's log has told those."""
        waiting = []
        for attempt in self._unplaced:
            starts = pilots[attempt.id].attempts if attempt.id in pilots else []
            earlier = (s for s in reversed(starts) if s.started <= attempt.started + _CLOCK_SECONDS)
            if start := next(earlier, starts[0] if starts else None):
                attempt.node, attempt.site, attempt.pool = start.node, start.site, start.pool
                attempt.slot_cpus = start.slot_cpus
            else:
                waiting.append(attempt)
        self._unplaced = waiting

    def abandon(self, cause: str, moment: float | None) -> None:
        """The dispatcher has ended, so no further task will."""
        if self.counts["idle"] + self.counts["running"]:
            for task in (each for each in self.tasks.values() if each.state not in ENDED):
                if task.current.id and task.current.ended is None:
                    task.current.outcome, task.current.ended = "removed", moment
                self._move(task, "removed", cause, moment)

    def _apply(self, task: Job, state: State, record: Mapping[str, Any]) -> None:
        if state not in ENDED:
            self._move(task, state, None, None)
            return
        self._move(task, state, task.last.cause or record.get("flaw"), task.last.ended)
        task.metrics = {sys.intern(k): v for k, v in record.get("metrics", {}).items()} or None
        self.news.append(task)

    def _move(self, task: Job, state: State, cause: str | None, ended: float | None) -> None:
        self.counts[task.state] -= 1
        self.counts[state] += 1
        task.state, task.cause, task.ended = state, cause and sys.intern(cause), ended


def _conclude(attempt: Attempt, record: Mapping[str, Any]) -> State:
    """Return its task's state."""
    attempt.ended = record["ended"]
    if "outcome" in record:
        attempt.outcome, attempt.cause = record["outcome"], record["cause"]
        return "failed" if record["blamed"] else "idle"
    attempt.exit(record.get("exit_code"), record.get("signal"), 0)
    attempt.cpu_seconds, attempt.used_memory_mb = record.get("cpu_seconds"), record.get("memory_mb")
    attempt.output_bytes = record["bytes"]
    if "timeout" in record and attempt.outcome == "failed":
        attempt.cause, attempt.timed_out = f"a timeout after {record['timeout']:g} s", True
    return "succeeded" if attempt.outcome == "succeeded" else "failed"
