"""Gathering what there is to know about a submit node's jobs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE
from kiso_htcondor.condor.records import HELD, IDLE, FinishedJob, History, StuckJob
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.errors import Finding, StepError
from kiso_htcondor.model import Member
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.host import Host

SHAPES_MATCHED = 500


@dataclass(frozen=True)
class Match:
    """How one shape of job stands with the pool's slots."""

    suitable: int  # slots that would meet its requirements if they were empty
    willing: int  # of those, the ones whose own policy admits it
    free: int  # slots that would take it now
    asleep: int = 0  # of the willing, those on nodes that can be woken
    unmet: str = ""  # the first clause of its requirements that no slot meets
    asked: Mapping[str, str] = field(default_factory=dict)  # the job's attributes in that clause
    offered: Mapping[str, Sequence[str]] = field(default_factory=dict)  # and the slots'


@dataclass
class Queue:
    stuck: Sequence[StuckJob] = ()
    jobs_in_slots: int = 0
    history: History = field(default_factory=History)
    matches: dict[tuple[object, ...], Match] = field(default_factory=dict)  # by shape
    missing_folders: Collection[str] = ()
    logged_errors: Mapping[str, str] = field(default_factory=dict)  # by cluster
    unread: list[Finding] = field(default_factory=list)  # the parts that failed


def read_queue(
    live: LivePool, member: Member, machines: Sequence[str], asleep: Sequence[str] = ()
) -> Queue:
    """Raises StepError if the queue itself cannot be read."""
    schedd = live.schedd(member)
    queue = Queue(schedd.stuck(), schedd.states().in_slots)
    try:
        queue.history = schedd.history()
    except StepError as error:
        # A pool works without one, and the user may have turned it off.
        queue.unread.append(Finding(error.cause, error.fix, error.evidence, broken=False))
    return _examine(queue, schedd, live.host(member), machines, asleep)


def read_waiting(
    schedd: Schedd, host: Host, machines: Sequence[str], asleep: Sequence[str] = ()
) -> Queue:
    """As `read_queue`, without the jobs that have ended."""
    return _examine(Queue(schedd.stuck()), schedd, host, machines, asleep)


def _examine(
    queue: Queue, schedd: Schedd, host: Host, machines: Sequence[str], asleep: Sequence[str]
) -> Queue:
    shapes = {job.shape: job for job in queue.stuck if job.status == IDLE}
    samples = list(shapes.values())[:SHAPES_MATCHED]
    ads = schedd.ads(samples) if samples and (machines or asleep) else {}
    try:
        if samples := [job for job in samples if job.id in ads]:
            arguments = {
                "jobs": [ads[job.id] for job in samples],
                "machines": machines,
                "asleep": asleep,
                "probe_attribute": PROBE_SLOT_ATTRIBUTE,
            }
            answers = host.call("matching", arguments, timeout=300)
            queue.matches = {j.shape: Match(**a) for j, a in zip(samples, answers, strict=True)}
        _read_files(host, queue)
    except StepError as error:
        cause = f"its jobs could not all be examined: {error.cause}"
        queue.unread.append(Finding(cause, "Run `kiso-htcondor doctor` again.", error.evidence))
    return queue


def _read_files(host: Host, queue: Queue) -> None:
    folders = {path for job in queue.stuck if job.status == HELD for path in output_folders(job)}
    logs = {job.cluster: job.path(job.log) for job in queue.stuck if job.restarting and job.log}
    dag_logs = {job.cluster: dagman_out(job) for job in queue.history.failures if job.is_dag}
    if folders or logs or dag_logs:
        arguments = {"folders": sorted(folders), "logs": logs, "dag_logs": dag_logs}
        found = host.call("job_files", arguments)
        queue.missing_folders, queue.logged_errors = set(found["missing_folders"]), found["errors"]


def output_folders(job: StuckJob) -> list[str]:
    files = filter(None, (job.log, job.output, job.error))
    return [str(PurePosixPath(job.path(file)).parent) for file in files]


def dagman_out(dag: FinishedJob) -> str:
    return dag.path(dag.log.removesuffix(".log") + ".out")
