"""A sweep's events. Its jobs are its tasks, and HTCondor's own are its dispatcher and pilots."""

from __future__ import annotations

from dataclasses import replace
from datetime import tzinfo

from kiso_htcondor.accounting import ENDED, Job
from kiso_htcondor.accounting.locator import Locator
from kiso_htcondor.accounting.tasks import TaskLog
from kiso_htcondor.on_node.task_log import TASK_LOG
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.store.run import StoredRun, Submission


class SweepEvents(Events):
    def __init__(
        self, run: StoredRun, locator: Locator, zone: tzinfo, output: Output | None
    ) -> None:
        super().__init__(run, locator, zone, output)
        self.tasks = TaskLog(run.record.command)
        self.jobs = self.tasks.tasks
        self.numbers_taken = 0

    @property
    def dispatcher(self) -> Job | None:
        return self.log.jobs.get(self.current[0])

    @property
    def all_ended(self) -> bool:
        return bool(self.dispatcher and self.dispatcher.state in ENDED)

    @property
    def all_succeeded(self) -> bool:
        return self.tasks.counts["succeeded"] == len(self.jobs)

    @property
    def ended(self) -> int:
        return sum(self.tasks.counts[state] for state in ENDED)

    @property
    def counts(self) -> dict[str, int]:
        return {state: count for state, count in self.tasks.counts.items() if count}

    @property
    def unreadable(self) -> int:
        return self.log.unreadable + self.tasks.unreadable

    @property
    def never_queued(self) -> int:
        return 0

    def read(self, seconds: float = 0) -> bool:
        if news := super().read(seconds):
            self.tasks.place(self.log.jobs)
            if (dispatcher := self.dispatcher) and dispatcher.state in ENDED:
                is_removed = dispatcher.state == "removed" and dispatcher.cause
                cause = dispatcher.cause if is_removed else "removed, as its sweep could not go on"
                self.tasks.abandon(str(cause), dispatcher.ended)
        return news

    def _add(self, submission: Submission) -> None:
        assert submission.sweep
        self.tasks.add_submission(len(self.submissions) + 1, submission.sweep)
        self.numbers_taken = len(submission.sweep["tasks"])
        self.submissions.append(replace(submission, sweep=None))  # which is large
        self.current = submission.ids

    def _apply(self, number: int, file: str, data: bytes) -> None:
        if file == TASK_LOG:
            self.tasks.feed(data, number)
        else:
            super()._apply(number, file, data)


def events_for(run: StoredRun, locator: Locator, zone: tzinfo, output: Output | None) -> Events:
    return (SweepEvents if run.record.sweep else Events)(run, locator, zone, output)
