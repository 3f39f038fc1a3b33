"""A job and its attempts, whether an event log or the pool's history told of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal, get_args

from kiso_htcondor.base.redaction import redact_arguments, redact_values
from kiso_htcondor.condor.exits import ending, is_removed_with_dag, is_success

State = Literal["idle", "running", "held", "removed", "failed", "succeeded"]
Outcome = Literal["running", "succeeded", "failed", "evicted", "lost", "held", "removed"]
Metric = float | str | bool

STATES: tuple[State, ...] = get_args(State)
ENDED: frozenset[State] = frozenset({"removed", "failed", "succeeded"})


@dataclass(slots=True)
class Attempt:
    """One start of a job on a node. Times are seconds since 1970, and None is "not reported"."""

    id: str  # of the job at the time: a DAG's retry and `resume` submit a new one
    node: str | None
    site: str | None
    started: float
    ended: float | None = None
    outcome: Outcome = "running"
    exit_code: int | None = None
    signal: int | None = None
    cause: str | None = None
    slot_cpus: float | None = None  # what the slot held, which may be more than was asked for
    cpu_seconds: float | None = None
    request_cpus: float | None = None
    request_memory_mb: float | None = None
    used_memory_mb: float | None = None
    request_disk_kb: float | None = None
    used_disk_kb: float | None = None
    request_gpus: float | None = None
    used_gpus: float | None = None
    pool: str | None = None
    submission: int | None = None
    input_bytes: int | None = None
    output_bytes: int | None = None
    transfer_seconds: float | None = None  # for which it held its slot and did not run
    timed_out: bool = False

    def exit(self, exit_code: int | None, signal: int | None, success_code: int) -> None:
        self.exit_code, self.signal = exit_code, signal
        if is_success(exit_code, signal, success_code):
            self.outcome, self.cause = "succeeded", None
        else:
            self.outcome, self.cause = "failed", ending(exit_code, signal, success_code)

    @property
    def seconds(self) -> float | None:
        return None if self.ended is None else round(max(self.ended - self.started, 0.0), 3)

    @property
    def cores(self) -> float:
        """0 for DAGMan and local jobs, which take no slot."""
        return self.slot_cpus or 0

    @property
    def used_cpus(self) -> float | None:
        """The mean over the attempt."""
        seconds = self.seconds
        if not seconds or self.cpu_seconds is None:
            return None
        return round(self.cpu_seconds / seconds, 2)


NEVER_STARTED = Attempt("", None, None, 0.0)


@dataclass(frozen=True)
class JobRow:
    """A row of `jobs.csv`. The node, the seconds and the resources are the last attempt's."""

    id: str
    state: State
    exit_code: int | None
    node: str | None
    seconds: float | None
    cause: str | None
    cluster: int | None  # a spreadsheet reads the ids 7.1 and 7.10 as one number
    process: int | None
    signal: int | None
    site: str | None
    dag_node: str | None
    arguments: str | None
    submitted: str | None  # the three times are ISO 8601, in UTC
    started: str | None
    ended: str | None
    wait_seconds: float | None
    attempts: int
    request_cpus: float | None
    used_cpus: float | None
    request_memory_mb: float | None
    used_memory_mb: float | None
    request_disk_kb: float | None
    used_disk_kb: float | None
    request_gpus: float | None
    used_gpus: float | None
    pool: str | None
    submission: int | None
    input_bytes: int | None
    output_bytes: int | None
    transfer_seconds: float | None
    output: str | None  # these two are from the folder of the run's results
    error: str | None
    task: int | None = field(default=None, kw_only=True)  # of a sweep
    params: dict[str, str | None] = field(default_factory=dict, kw_only=True)
    metrics: dict[str, Metric | None] = field(default_factory=dict, kw_only=True)

    def to_json(self) -> dict[str, Any]:
        cells = dict(vars(self))
        params, metrics = cells.pop("params"), cells.pop("metrics")
        if self.task is None:
            del cells["task"]
        cells.update((f"param.{name}", value) for name, value in params.items())
        cells.update((f"metric.{name}", value) for name, value in metrics.items())
        return cells


@dataclass(slots=True)
class Job:
    id: str
    state: State = "idle"
    submitted: float | None = None
    ended: float | None = None
    cause: str | None = None  # why it is held, was removed or failed
    hold_code: int | None = None
    dag_node: str | None = None
    ended_with_dag: bool = False  # it was removed because its DAG ended
    attempts: list[Attempt] = field(default_factory=list)
    submission: int | None = None  # of its run, from 1: each `resume` makes another
    # An event log has none of these, so whoever learns them fills them in.
    arguments: str | None = None
    output: str | None = None
    error: str | None = None
    error_tail: str | None = None
    output_tail: str | None = None  # where it wrote no error
    parameter_names: tuple[str, ...] = ()  # apart from the values, so that jobs can share them
    parameter_values: tuple[str, ...] = ()
    metrics: Mapping[str, Metric] | None = None

    @property
    def parameters(self) -> dict[str, str]:
        return dict(zip(self.parameter_names, self.parameter_values, strict=True))

    @property
    def task(self) -> int | None:
        """Its number, in a sweep."""
        return None

    def described(self) -> Job:
        """With its `arguments`, `output` and `error`."""
        return self

    def judge(self, exit_code: int | None, signal: int | None) -> None:
        """By the end of its node's POST script, whose word DAGMan takes over the job's."""
        if self.state not in ENDED:
            return
        if is_success(exit_code, signal):
            self.state, self.cause = "succeeded", None
        elif self.state == "succeeded":
            self.state = "failed"
            self.cause = f"its POST script ended with {ending(exit_code, signal)}"

    def remove(self, reason: str) -> None:
        cause = f"while held: {self.cause}" if self.state == "held" else reason
        self.state, self.cause = "removed", f"removed {cause.removeprefix('removed ')}".strip()
        self.ended_with_dag = is_removed_with_dag(reason)

    def note_dag_done(self) -> None:
        """All its DAG's other nodes are done, so one that DAGMan has removed is a `SERVICE`."""
        if self.state == "removed" and self.ended_with_dag:
            self.state, self.cause = "succeeded", None
            if self.current.outcome == "removed":
                self.current.outcome, self.current.cause = "succeeded", None

    @property
    def last_words(self) -> str | None:
        return self.error_tail or self.output_tail

    @property
    def last(self) -> Attempt:
        return self.attempts[-1] if self.attempts else NEVER_STARTED

    @property
    def current(self) -> Attempt:
        """The last attempt, unless that was made under an earlier id."""
        return self.last if self.last.id == self.id else NEVER_STARTED

    @property
    def exit_code(self) -> int | None:
        return self.current.exit_code if self.state in ENDED else None

    @property
    def signal(self) -> int | None:
        return self.current.signal if self.state in ENDED else None

    @property
    def node(self) -> str | None:
        return self.current.node

    @property
    def pool(self) -> str | None:
        return self.current.pool

    @property
    def seconds(self) -> float | None:
        return self.current.seconds

    @property
    def wait_seconds(self) -> float | None:
        """From its submission to its first start."""
        started = next((a.started for a in self.attempts if a.id == self.id), None)
        if started is None or self.submitted is None:
            return None
        return round(max(started - self.submitted, 0.0), 3)

    def row(self) -> JobRow:
        last, told = self.current, self.described()
        in_queue = self.id if self.task is None else last.id  # a task has its pilot's
        cluster, _, process = in_queue.rpartition("#")[2].partition(".")
        return JobRow(
            id=self.id,
            state=self.state,
            exit_code=self.exit_code,
            node=last.node,
            seconds=last.seconds,
            cause=self.cause,
            cluster=int(cluster) if cluster else None,
            process=int(process) if process else None,
            signal=self.signal,
            site=last.site,
            dag_node=self.dag_node,
            arguments=told.arguments and redact_arguments(told.arguments),
            submitted=iso_time(self.submitted),
            started=iso_time(last.started if last.id else None),
            ended=iso_time(self.ended),
            wait_seconds=self.wait_seconds,
            attempts=len(self.attempts),
            request_cpus=last.request_cpus,
            used_cpus=last.used_cpus,
            request_memory_mb=last.request_memory_mb,
            used_memory_mb=last.used_memory_mb,
            request_disk_kb=last.request_disk_kb,
            used_disk_kb=last.used_disk_kb,
            request_gpus=last.request_gpus,
            used_gpus=last.used_gpus,
            pool=last.pool,
            submission=self.submission,
            input_bytes=last.input_bytes,
            output_bytes=last.output_bytes,
            transfer_seconds=last.transfer_seconds,
            output=told.output,
            error=told.error,
            task=self.task,
            params=redact_values(self.parameters),
            metrics=dict(self.metrics or {}),
        )


def iso_time(moment: float | None) -> str | None:
    if moment is None:
        return None
    return datetime.fromtimestamp(int(moment), timezone.utc).isoformat()[:19] + "Z"
