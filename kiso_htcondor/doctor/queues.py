"""Gathering what there is to know about a submit node's jobs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.records import FailingJob, FinishedJob, History, Shape, StuckJob
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.doctor.offers import Match, Matchmaker, Offer, Offers
from kiso_htcondor.remote.host import Host


@dataclass
class Queue:
    stuck: Sequence[StuckJob] = ()
    idle: Sequence[Shape] = ()
    failing: Sequence[FailingJob] = ()
    has_job_in_slot: bool = False
    history: History = field(default_factory=History)
    offers: Offers = field(default_factory=Offers)
    matches: Mapping[tuple[str, str], Match] = field(default_factory=dict)  # by ad and collector
    missing_folders: Collection[str] = ()
    logged_errors: Mapping[str, str] = field(default_factory=dict)  # by cluster
    unread: list[Finding] = field(default_factory=list)  # the parts that failed

    @property
    def waiting(self) -> int:
        return len(self.stuck) + sum(span.jobs for shape in self.idle for span in shape.spans)

    def match(self, shape: Shape, offer: Offer) -> Match | None:
        return self.matches.get((shape.ad, offer.collector))


def read_queue(schedd: Schedd, host: Host, matchmaker: Matchmaker) -> Queue:
    """Raises StepError if the queue itself cannot be read."""
    queue = Queue(failing=schedd.failing(), has_job_in_slot=schedd.has_job_in_slot())
    try:
        queue.history = schedd.history()
    except StepError as error:
        # A pool works without one, and the user may have turned it off.
        queue.unread.append(
            Finding(error.cause, error.fix, error.evidence, broken=False, code=error.code)
        )
    return _examine(queue, schedd, host, matchmaker)


def read_waiting(schedd: Schedd, host: Host, matchmaker: Matchmaker) -> Queue:
    """As `read_queue`, without the jobs that have ended."""
    return _examine(Queue(), schedd, host, matchmaker)


def _examine(queue: Queue, schedd: Schedd, host: Host, matchmaker: Matchmaker) -> Queue:
    queue.stuck, some_idle = schedd.stuck(), schedd.states().idle
    try:
        if queue.stuck or some_idle:
            queue.offers = matchmaker.offers()
    except StepError as error:
        queue.offers = Offers(Offer(error=error.evidence or error.cause))
    if some_idle:
        queue.idle = schedd.idle(queue.offers.read)
    try:
        _read_files(host, queue)
        ads = list(dict.fromkeys(shape.ad for shape in queue.idle if shape.ad))
        queue.matches = matchmaker.match(ads, queue.offers)
    except StepError as error:
        cause = f"its jobs could not all be examined: {error.cause}"
        fix = "Run `kiso-htcondor doctor` again."
        queue.unread.append(Finding(cause, fix, error.evidence, code=error.code))
    return queue


def _read_files(host: Host, queue: Queue) -> None:
    folders = {path for job in queue.stuck if not job.restarting for path in output_folders(job)}
    logs = {job.cluster: job.path(job.log) for job in queue.stuck if job.restarting and job.log}
    dag_logs = {job.cluster: dagman_out(job) for job in queue.history.failures if job.is_dag}
    if folders or logs or dag_logs:
        arguments = {"folders": sorted(folders), "logs": logs, "dag_logs": dag_logs}
        found = host.call("job_files", arguments)
        queue.missing_folders, queue.logged_errors = set(found["missing_folders"]), found["errors"]


def output_folders(job: StuckJob) -> list[str]:
    files = filter(None, (job.log, job.output, job.error))
    return [str(PurePosixPath(job.folder, file).parent) for file in files]


def dagman_out(dag: FinishedJob) -> str:
    return dag.path(dag.log.removesuffix(".log") + ".out")
