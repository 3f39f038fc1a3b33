"""Following a run: its events, its results as they come, and its end."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import Finding, StepError, UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.runs.fetch.fetcher import Fetched, Fetcher
from kiso_htcondor.runs.follow.stalls import StallDetector, Waiting
from kiso_htcondor.runs.follow.throughput import Throughput
from kiso_htcondor.runs.store.events import Events

_WAIT_SECONDS = 2  # for an event, in one call
_FETCH_SECONDS = 2  # after a job's end: more than the node gives a file to settle
_QUIET_SECONDS = 3  # with no event, before the queue is asked
_EXAMINE_SECONDS = 60  # between such questions, while events keep coming
_UNREADABLE_SECONDS = 300


@dataclass(frozen=True)
class Ending:
    finished: bool  # no job is left in the queue
    findings: list[Finding] = field(default_factory=list)  # what keeps it from succeeding


class Follower:
    def __init__(
        self, events: Events, fetcher: Fetcher, detector: StallDetector, progress: Progress
    ) -> None:
        self._run, self._events, self._fetcher = events.run, events, fetcher
        self._detector, self._progress = detector, progress
        self._fetch_at: float | None = None
        self._fetch_seconds, self._ended = 0.0, 0
        self._said: set[tuple[Code, str | None]] = set()
        self._unreadable_since: float | None = None

    def look(self) -> Ending:
        """How the run stands now."""
        self._events.read()
        return self._ending() or Ending(finished=False)

    def follow(self, throughput: Throughput, deadline: float = math.inf) -> Ending:
        """The `deadline` is by `time.time`."""
        ending = self._follow(throughput, deadline)
        self._show(throughput)  # the last events may have come with the end
        return ending

    def _follow(self, throughput: Throughput, deadline: float) -> Ending:
        events, began = self._events, time.monotonic()
        events.read()
        last_news = examined = began
        pause, doubted, examine_seconds = _QUIET_SECONDS, False, 0.0
        second_look = 2 * _QUIET_SECONDS if self._run.record.dag or self._run.record.command else 1
        while time.time() < deadline:
            self._show(throughput)
            if events.all_ended and (ending := self._ending()):
                return ending
            if events.log.materializing and events.submissions[-1].skipped:
                self._run.remove_skipped_jobs()
            self._fetch_if_due(leisure := self._leisure(throughput, time.monotonic() - began))
            now = time.monotonic()
            quiet = min(now - last_news, now - examined) >= pause
            # A large queue is slow to examine, and its schedd starts no job meanwhile.
            if quiet or now - examined >= max(_EXAMINE_SECONDS, 20 * examine_seconds):
                waiting = self._examine()
                # DAGMan, or a factory, may be about to submit more: so it must be seen twice.
                if waiting.hopeless and doubted and not events.read():
                    return Ending(finished=False, findings=waiting.findings)
                if quiet and (ending := self._ending()):
                    return ending
                doubted, examined = waiting.hopeless, time.monotonic()
                examine_seconds = examined - now
                pause = second_look if doubted else min(2 * pause, _EXAMINE_SECONDS)
            if events.read(0.1 if events.all_ended else _WAIT_SECONDS):
                if not events.all_ended:  # a long run is in no hurry, and each call costs the node
                    time.sleep(max(min((time.monotonic() - began) / 60, 1), leisure))
                last_news, pause, doubted = time.monotonic(), _QUIET_SECONDS, False
            elif self._run.record.has_driver:
                time.sleep(0.1)  # it may print without pause
        return self.look()

    def fetch_all(self, ending: Ending) -> Fetched:
        return self._fetcher.fetch_all(finished=ending.finished)

    def _leisure(self, throughput: Throughput, followed: float) -> float:
        """A sweep always has news, and looking at it takes cores from a small pool's tasks."""
        nearest_end = min(followed, throughput.seconds_left or 0)  # early estimates are poor
        return min(nearest_end / 6, 4) if self._run.record.sweep else 0

    def _fetch_if_due(self, leisure: float) -> None:
        """Soon after a job's end, but so seldom that most of the time goes to following."""
        more = False
        if self._fetch_at and (began := time.monotonic()) >= self._fetch_at:
            more = self._fetcher.fetch_settled()
            self._fetch_at, self._fetch_seconds = None, time.monotonic() - began
        if not self._fetch_at and (more or self._events.ended != self._ended):
            self._ended = self._events.ended
            pause = max(_FETCH_SECONDS, 3 * self._fetch_seconds, 4 * leisure)
            self._fetch_at = time.monotonic() + pause

    def _show(self, throughput: Throughput) -> None:
        throughput.show(self._events.tally)

    def _ending(self) -> Ending | None:
        """The queue has the last word: a job leaves it only after its last file and event."""
        events = self._events
        try:
            if self._run.schedd().size(or_ended=bool(events.log.materializing)):
                return None
        except UnreachableError:
            raise
        except StepError:
            if not events.all_ended or events.never_queued:
                return None
        events.read()
        if events.all_ended:
            return Ending(finished=True)
        if events.read(_WAIT_SECONDS) or self._run.schedd().size():
            return None
        return Ending(finished=True, findings=[self._unlogged()])

    def _unlogged(self) -> Finding:
        run = self._run
        cause = "jobs of this run have left the queue, and its log does not say how they ended"
        fix = f"Make room for {run.records}, then run {run.resume_command}."
        if self._events.disk_is_full:
            cause = "the disk under the run's event log is full, so jobs' ends are not recorded"
            return run.member.node.finding(cause, fix, code="disk_full")
        return run.member.node.finding(cause, fix, code="run_unreadable")

    def _examine(self) -> Waiting:
        if self._events.disk_is_full:  # HTCondor runs a job again until its end is logged
            return Waiting([self._unlogged()], hopeless=True)
        try:
            waiting = self._detector.examine()
            self._unreadable_since = None
        except UnreachableError:
            raise
        except StepError as error:
            self._unreadable_since = self._unreadable_since or time.monotonic()
            if time.monotonic() - self._unreadable_since > _UNREADABLE_SECONDS:
                raise
            waiting = Waiting([error.about(self._run.member.node)])
        if not waiting.hopeless:
            news = [each for each in waiting.findings if (each.code, each.node) not in self._said]
            for finding in news:
                self._said.add((finding.code, finding.node))
                self._progress.warn(str(finding))
        return waiting
