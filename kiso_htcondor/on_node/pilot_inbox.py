"""The dispatcher's end of a pilot's mailbox: the tasks that it holds, and what it has sent."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.files import write_json
from kiso_htcondor.on_node.mailbox import MESSAGE_BYTES, OUTBOX
from kiso_htcondor.on_node.task_results import TaskFolder

_CLOSED = "closed"


class PilotInbox:
    def __init__(self, mailboxes: Path, job: str, results: str, ended: Container[int]) -> None:
        """`ended` has the tasks whose messages were dealt with before a restart."""
        self.job, self._folder, self._results, self._ended = job, mailboxes / job, results, ended
        self._outbox = self._folder / OUTBOX
        self.held: dict[int, None] = {}  # in their order
        self.running: dict[str, Any] | None = None  # its record so far
        self.answers, self.is_waiting, self.is_single = 0, False, False
        self.began = self.longest = 0.0
        self.is_closed = (self._folder / _CLOSED).exists()
        self._offset = 0
        self._task_folder: TaskFolder | None = None

    @property
    def has_begun(self) -> bool:
        return self._outbox.exists()

    def read(self, give_back: Callable[[list[int]], None]) -> Iterator[dict[str, Any]]:
        """Yield the record of each task that has ended. A damaged message is a ValueError."""
        for (kind, *details), data in self._messages():
            if kind == "want":
                self._want()
            elif kind == "return":
                returned = [task for task in details[0] if task in self.held]
                for task in returned:
                    del self.held[task]
                give_back(returned)
            elif details[0] in self.held:
                yield from self._about_task(kind, *details, data=data)

    def answer(self, tasks: list[tuple[int, list[str]]], is_single: bool) -> None:
        answer = {"tasks": tasks, "time": time.time(), "single": is_single}
        write_json(self._folder / str(self.answers), answer)
        self._hold(answer)

    def close(self) -> None:
        """An empty outbox stays, by which a later start of the job knows that it is too late."""
        self.is_closed, self.running, self.held = True, None, {}
        (self._folder / _CLOSED).touch()
        self._outbox.write_bytes(b"")

    def _want(self) -> None:
        path = self._folder / str(self.answers)
        self.is_waiting = True
        if path.exists():
            self._hold(json.loads(path.read_text()))

    def _hold(self, answer: dict[str, Any]) -> None:
        self.held.update((task, None) for task, _ in answer["tasks"] if task not in self._ended)
        self.is_single |= answer["single"]
        self.began = self.began or answer["time"]
        self.answers, self.is_waiting = self.answers + 1, False

    def _about_task(self, kind: str, task: int, *details: Any, data: bytes) -> Iterator[Any]:
        if kind == "start":
            self.running = {"task": task, "job": self.job, "started": float(details[0])}
            self._task_folder = TaskFolder(self._results, task)
        elif not (self.running and self._task_folder and self.running["task"] == task):
            raise ValueError(f"task {task} has not started")
        elif kind == "file":
            self._task_folder.append(details[0], details[1], data)
        elif kind == "folder":
            self._task_folder.make_folder(details[0])
        else:
            ending = details[0]
            record = {**self.running, "bytes": self._task_folder.size}
            numbers = ("ended", "exit_code", "signal", "timeout", "cpu_seconds", "memory_mb")
            record.update((key, ending[key] + 0) for key in numbers if ending.get(key) is not None)
            record["metrics"], record["flaw"] = self._task_folder.finish(ending["links"])
            self.longest = max(self.longest, record["ended"] - record["started"])
            self.running = None
            del self.held[task]
            yield record

    def _messages(self) -> Iterator[tuple[list[Any], bytes]]:
        try:
            size = 0 if self.is_closed else self._outbox.stat().st_size
        except FileNotFoundError:
            return
        if size <= self._offset:
            return
        with self._outbox.open("rb") as file:
            file.seek(self._offset)
            while self._offset < size:
                line = file.readline(16 * MESSAGE_BYTES)
                if not line.endswith(b"\n"):
                    return
                length, *message = json.loads(line)
                data = file.read(min(length, MESSAGE_BYTES)) if length > 0 else b""
                if len(data) < length:
                    return
                self._offset = file.tell()
                yield message, data
