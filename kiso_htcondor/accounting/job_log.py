"""Jobs, as their event logs tell of them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from datetime import timezone, tzinfo

from kiso_htcondor.accounting.clock import Clock
from kiso_htcondor.accounting.jobs import ENDED, Attempt, Job, Outcome, State
from kiso_htcondor.accounting.locator import Locator
from kiso_htcondor.accounting.usage import copy_usage, number
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.names import SITE_ATTRIBUTE
from kiso_htcondor.condor.records import DOMAIN_ATTRIBUTE
from kiso_htcondor.on_node.event_log import Event, EventLog, EventType

_SLOT = re.compile(r"\n\tSlotName: (\S+)")
_ALIAS = re.compile(r"[?&]alias=([^&>]+)")
_SITE = re.compile(rf'\n\t{SITE_ATTRIBUTE} = "(.*)"')
_DOMAIN = re.compile(rf'\n\t{DOMAIN_ATTRIBUTE} = "(.*)"')
_COLLECTOR = re.compile(r'(?i)\n\tCOLLECTOR_HOST_STRING = "(.*)"')
_SLOT_CPUS = re.compile(r"\n\tCpus = (.*)")
_MEMORY = re.compile(r"\n\t(\d+)  -  MemoryUsage")
_EVICTION_REASON = re.compile(r"Bytes Received By Job\n\t(?!Partitionable)(?:Reason: )?(.*)")
_HOLD_CODE = re.compile(r"\n\tCode (-?\d+) Subcode")
# A hold or a removal first stops the attempt, which has an event of its own.
_SAME_INCIDENT_SECONDS = 5
SUBMITTED_ON_HOLD = 15  # the hold code
_ON_HOLD = SUBMITTED_ON_HOLD, "submitted on hold at user's request"


class JobLog:
    """Feed it each log's bytes once, in order and in chunks of any size."""

    def __init__(self, locator: Locator | None = None, zone: tzinfo = timezone.utc) -> None:
        self.jobs: dict[str, Job] = {}  # by id, without those that were superseded
        self.counts: Counter[State] = Counter()
        self.materializing: set[int] = set()  # clusters whose jobs have not all appeared
        self.unreadable = 0  # damaged events, such as a full disk leaves
        self.failed_attempts: list[Attempt] = []  # of the latest submission, that were run again
        # No log tells of these three, so whoever knows sets them before feeding one.
        self.submission: int | None = None  # that the jobs which appear belong to
        self.success_codes: dict[str, int] = {}  # by id, where `success_exit_code` is not 0
        self.submitted_on_hold: set[str] = set()
        self._latest_submission = 0
        self._locator, self._zone = locator or Locator(), zone
        self._logs: dict[str, EventLog] = {}
        self._dag_nodes: dict[tuple[str, str, str], str] = {}  # log, node and process, to an id
        self._node_jobs: defaultdict[int, list[Job]] = defaultdict(list)  # by cluster
        self._superseded: dict[str, Job] = {}
        self._awaited: dict[str, str] = {}  # an id not yet seen, to the one that it supersedes
        self._handlers: dict[int, Callable[[Job, Event], None]] = {
            EventType.EXECUTE: self._started,
            EventType.NODE_EXECUTE: self._started,
            EventType.IMAGE_SIZE: self._measured,
            EventType.JOB_EVICTED: self._evicted,
            EventType.JOB_TERMINATED: self._terminated,
            EventType.EXECUTABLE_ERROR: self._lost,
            EventType.SHADOW_EXCEPTION: self._lost,
            EventType.JOB_RECONNECT_FAILED: self._lost,
            EventType.JOB_ABORTED: self._removed,
            EventType.JOB_HELD: self._held,
            EventType.JOB_RELEASED: self._released,
            EventType.DATAFLOW_JOB_SKIPPED: self._skipped,
        }

    def feed(self, chunk: bytes, log: str = "", ignoring: Container[str] = ()) -> None:
        """Within one `log`, a job supersedes an earlier one for the same DAG node."""
        if log not in self._logs:
            self._logs[log] = EventLog(Clock(self._zone).read)
        events = self._logs[log].feed(chunk)
        if self._logs[log].unfinished.startswith((b"<", b"{")):
            raise StepError(
                f"the event log {log} is in XML or JSON, and only text can be read",
                "Take `log_xml` out of the submit file.",
                code="run_unreadable",
            )
        for event in events:
            if event is None:
                self.unreadable += 1
            # Cluster 0 has DAGMan's notes on nodes that submit nothing.
            elif event.cluster > 0 and event.job not in ignoring:
                self._apply(event, log)

    def supersede(self, old_id: str, new_id: str) -> None:
        """Make one job of two, with the attempts of both. The new one need not have appeared."""
        if new_id not in self.jobs:
            self._awaited[new_id] = old_id
        elif old_id != new_id and (old := self.jobs.pop(old_id, None)):
            self.counts[old.state] -= 1
            self._superseded[old_id] = old
            self.jobs[new_id].attempts[:0] = old.attempts

    def found_on_hold(self, ids: Iterable[str]) -> None:
        """For jobs that the queue, but only later, shows to have been submitted on hold."""
        for job in filter(None, map(self.jobs.get, ids)):
            if job.state == "idle":
                job.state, (job.hold_code, job.cause) = "held", _ON_HOLD
                self._recount(job, "idle")

    def found_success_code(self, job: Job, code: int) -> None:
        """Likewise for a `success_exit_code`."""
        for attempt in (a for a in job.attempts if a.id == job.id and a.exit_code is not None):
            attempt.exit(attempt.exit_code, None, code)
        if job.exit_code is not None and (before := job.state) != "removed":
            job.cause = job.current.cause
            job.state = "failed" if job.cause else "succeeded"
            self._recount(job, before)

    def found_dag_done(self, job: Job) -> None:
        """Likewise for a node of a DAG that has no node left to do."""
        before = job.state
        job.note_dag_done()
        self._recount(job, before)

    def _apply(self, event: Event, log: str) -> None:
        if event.type == EventType.CLUSTER_SUBMIT:
            self.materializing.add(event.cluster)
        elif event.type == EventType.CLUSTER_REMOVE:
            self.materializing.discard(event.cluster)
        elif event.type == EventType.POST_SCRIPT_TERMINATED:
            self._judged(event)
        elif event.type == EventType.SUBMIT and event.job not in self._superseded:
            self._submitted(event, log)
        elif handler := self._handlers.get(event.type):
            if old := self._superseded.get(event.job):
                handler(old, event)  # its attempts are its successor's too
                return
            job = self.jobs.get(event.job) or self._add(event.job)
            before = job.state
            handler(job, event)
            self._recount(job, before)

    def _recount(self, job: Job, before: State) -> None:
        self.counts[before] -= 1
        self.counts[job.state] += 1

    def _add(self, job_id: str) -> Job:
        job = self.jobs[job_id] = Job(job_id, submission=self.submission)
        if (self.submission or 0) > self._latest_submission:
            self._latest_submission, self.failed_attempts = self.submission or 0, []
        if job_id in self.submitted_on_hold:
            job.state, (job.hold_code, job.cause) = "held", _ON_HOLD
        self.counts[job.state] += 1
        if job_id in self._awaited:
            self.supersede(self._awaited.pop(job_id), job_id)
        return job

    def _submitted(self, event: Event, log: str) -> None:
        job = self.jobs.get(event.job) or self._add(event.job)
        job.submitted = event.time
        if node := event.dag_node():
            job.dag_node = node
            work = log, job.dag_node, job.id.partition(".")[2]
            if earlier := self.jobs.get(self._dag_nodes.get(work, "")):
                self._count_if_failed(earlier)
                self.supersede(earlier.id, job.id)
            self._dag_nodes[work] = job.id
            self._node_jobs[event.cluster].append(job)

    def _count_if_failed(self, job: Job) -> None:
        if job.current.outcome == "failed" and (job.submission or 0) == self._latest_submission:
            self.failed_attempts.append(job.current)

    def _started(self, job: Job, event: Event) -> None:
        slot = _first(_SLOT, event) or _first(_ALIAS, event)
        told = (_first(pattern, event) for pattern in (_SITE, _DOMAIN, _COLLECTOR))
        node, site, pool = self._locator.of_event(slot, *told)
        if event.type != EventType.EXECUTE and job.state == "running":
            return
        if not node and job.state == "running":  # a parallel job, after its nodes' own events
            return
        _stop(job, event, "lost", "it was started again, with no word of this attempt's end")
        cpus = number(_first(_SLOT_CPUS, event) or "")
        attempt = Attempt(job.id, node, site, event.time, slot_cpus=cpus, pool=pool)
        attempt.submission = job.submission
        job.attempts.append(attempt)
        job.state, job.cause, job.ended = "running", None, None

    def _measured(self, job: Job, event: Event) -> None:
        if job.current.id and (megabytes := int(_first(_MEMORY, event) or 0)):
            job.current.used_memory_mb = max(megabytes, job.current.used_memory_mb or 0)

    def _evicted(self, job: Job, event: Event) -> None:
        if result := event.ending():  # `max_retries` or `on_exit_remove` sends it round again
            self._exit(job, event, *result)
            self._count_if_failed(job)
        elif attempt := _stop(job, event, "evicted", _first(_EVICTION_REASON, event)):
            copy_usage(event, attempt)
        _wait_again(job)

    def _terminated(self, job: Job, event: Event) -> None:
        result = event.ending()
        if not result:
            self.unreadable += 1
            job.state, job.cause = "failed", "its log does not say how it ended"
            job.ended = event.time
            _stop(job, event, "lost", job.cause)
            return
        if not job.current.id:
            job.attempts.append(Attempt(job.id, None, None, event.time, submission=job.submission))
        self._exit(job, event, *result)
        job.state = "succeeded" if job.current.outcome == "succeeded" else "failed"
        job.cause, job.ended = job.current.cause, event.time

    def _exit(self, job: Job, event: Event, exit_code: int | None, signal: int | None) -> None:
        if job.current.id:
            job.current.ended = event.time
            job.current.exit(exit_code, signal, self.success_codes.get(job.id, 0))
            copy_usage(event, job.current)

    def _judged(self, event: Event) -> None:
        """The event names a node's first job, and is about them all."""
        for job in self._node_jobs.pop(event.cluster, ()):
            if job.id in self.jobs and (result := event.ending()):
                before = job.state
                job.judge(*result)
                self._recount(job, before)

    def _lost(self, job: Job, event: Event) -> None:
        _stop(job, event, "lost", event.line(1) or event.line(0))
        _wait_again(job)

    def _held(self, job: Job, event: Event) -> None:
        _interrupt(job, event, "held")
        job.state, job.cause = "held", event.line(1)
        if code := _first(_HOLD_CODE, event):
            job.hold_code = int(code)

    def _released(self, job: Job, _: Event) -> None:
        if job.state == "held":
            job.state, job.cause, job.hold_code = "idle", None, None

    def _removed(self, job: Job, event: Event) -> None:
        if job.state in ENDED:  # one that `leave_in_queue` had kept
            return
        _interrupt(job, event, "removed")
        job.remove(event.line(1))
        job.ended = event.time

    def _skipped(self, job: Job, event: Event) -> None:
        """`skip_if_dataflow` found its output up to date."""
        job.state, job.ended = "succeeded", event.time


def _first(pattern: re.Pattern[str], event: Event) -> str | None:
    found = pattern.search(event.text)
    return found[1] if found else None


def _wait_again(job: Job) -> None:
    if job.state == "running":
        job.state = "idle"


def _stop(job: Job, event: Event, outcome: Outcome, cause: str | None) -> Attempt | None:
    """End the attempt that is under way, if there is one."""
    attempt = job.current
    if not attempt.id or attempt.ended is not None:
        return None
    attempt.ended, attempt.outcome, attempt.cause = event.time, outcome, cause
    return attempt


def _interrupt(job: Job, event: Event, outcome: Outcome) -> None:
    attempt = job.current
    just_ended = event.time - (attempt.ended or 0) <= _SAME_INCIDENT_SECONDS
    if just_ended and attempt.outcome in ("evicted", "lost"):
        attempt.outcome, attempt.cause = outcome, event.line(1)
    _stop(job, event, outcome, event.line(1))
