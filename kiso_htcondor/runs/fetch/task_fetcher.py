"""Fetching a sweep's `files/TASK/`, some tasks at a time, so that memory holds no list of all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kiso_htcondor.accounting import Job
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.files import Entry
from kiso_htcondor.runs.fetch.fetcher import Fetched, Fetcher
from kiso_htcondor.runs.fetch.shared_folders import SharedFolders
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.store.sweep_events import SweepEvents

_TASKS_AT_ONCE = 2000


class TaskFetcher(Fetcher):
    def __init__(
        self, events: SweepEvents, output: Output, shared: SharedFolders, progress: Progress
    ) -> None:
        super().__init__(events, output, shared, progress)
        self._tasks = events.tasks
        self._here: set[str] = set()  # the tasks that this command has fetched whole
        self._again: dict[str, set[str]] = {}  # those that have run before, to their files

    def fetch_settled(self) -> bool:
        """An earlier attempt's files must first make way, which is left to the end."""
        ended, self._tasks.news = self._tasks.news, []
        for tasks, entries, lost in self._listed([t for t in ended if len(t.attempts) == 1]):
            if not (self._download(entries) or lost):
                self._here.update(task.id for task in tasks)
        self._shared.fetch_before_sleep()
        return False

    def fetch_all(self, *, finished: bool) -> Fetched:
        started = [task for task in self._tasks.tasks.values() if task.attempts]
        again, lost = list[Entry](), list[str]()
        for _, entries, gone in self._listed([t for t in started if len(t.attempts) > 1]):
            again += entries
            lost += gone
        self._again = {}
        for entry in again:
            self._again.setdefault(entry.name.partition("/")[0], set()).add(entry.name)
        fetched = super().fetch_all(finished=finished)
        missing = self._download(again)
        others = [t for t in started if len(t.attempts) == 1 and t.id not in self._here]
        for _, entries, gone in self._listed(others):
            missing |= self._download(entries)
            lost += gone
        is_absent = (t for t in lost if not (self._output.files / t).is_dir())
        incomplete = {
            task: "its results are gone from the submit node"
            for task in is_absent
            if self._tasks.tasks[task].state == "succeeded"
        }
        return replace(fetched, missing=fetched.missing | missing, incomplete=incomplete)

    def _is_kept(self, name: str) -> bool:
        task = name.partition("/")[0]
        if task in self._again:
            return name == task or name in self._again[task]
        return task in self._tasks.tasks or super()._is_kept(name)

    def _listed(
        self, tasks: Sequence[Job]
    ) -> Iterator[tuple[Sequence[Job], list[Entry], list[str]]]:
        """Yield some tasks, their files, and those of them that have no folder."""
        for start in range(0, len(tasks), _TASKS_AT_ONCE):
            some, folder = tasks[start : start + _TASKS_AT_ONCE], self._run.record.folder
            numbers = [int(task.id) for task in some]
            answer = self._run.call("task_results", "main", folder=folder, tasks=numbers)
            yield some, [Entry(*e) for e in answer["entries"]], list(map(str, answer["lost"]))
