"""The questions that are put to a submit node's queue, and their typed answers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.condor.policies import will_be_acted_on
from kiso_htcondor.condor.records import (
    FAILING_AGAIN,
    HELD,
    RESTARTING,
    FailingJob,
    FinishedJob,
    History,
    Job,
    JobAd,
    Needs,
    QueueStates,
    Shape,
    Span,
    StreamedJob,
    StuckJob,
)
from kiso_htcondor.model.node_files import PROBE_USER, RUNS_FOLDER
from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.job_queue import (
    CUT_SHORT,
    NEEDS_SLOT,
    NOT_ENDED,
    history_query,
    queue_query,
)
from kiso_htcondor.remote.host import Host

HISTORY_HOURS = 24
HISTORY_JOBS = 2000
SHAPES_MATCHED = 500
# Longer than a few rounds of negotiation, and than the collector takes to hear of a free slot.
_USUAL_WAIT_SECONDS = 300

_COUNT_JOBS = Path(__file__).with_name("count_jobs.sh").read_text(encoding="utf-8")
_USERS_JOB = f'Owner =!= "{PROBE_USER}"'
_REAL_JOB = f"{_USERS_JOB} && IsNoopJob =!= true && JobStatus =!= undefined"
_RUNNING = ("2", "6", "7")
_RUNS = f"member(JobStatus, {{{','.join(_RUNNING)}}})"
_TOTALS = ["Idle + SchedulerIdle", "Running + Suspended + SchedulerRunning", "Held + SchedulerHeld"]
_RUNS_LOG = f'replaceAll("^{RUNS_FOLDER}/|[[:cntrl:]]", DAGManNodesLog ?: "/", "")'

Record = TypeVar("Record", bound=Job | Needs)


class Schedd:
    """Leaves out the health check's jobs. What cannot be read raises StepError."""

    def __init__(self, host: Host, seconds: int = 30, among: str = "true") -> None:
        """`among` narrows the questions about the queue's states and waiting jobs."""
        self._host, self._seconds = host, seconds
        self._among = f"{_USERS_JOB} && ({among})"

    def count(self) -> int:
        """The jobs that would be lost with the node. Needs no running schedd, and no Python."""
        answer = self._host.run(f"PROBE_USER={PROBE_USER}\n{_COUNT_JOBS}")
        if answer.status or not answer.text.strip().isdecimal():
            raise unreadable("condor_q", answer.complaint)
        return int(answer.text)

    def states(self) -> QueueStates:
        return QueueStates(*self._totals("true", _TOTALS))

    def size(self, *, or_ended: bool = False) -> int:
        """The jobs that have not ended, those that are being removed included."""
        return self._how_many("true" if or_ended else NOT_ENDED)

    def has_job_in_slot(self, for_seconds: int = 0) -> bool:
        """DAGMan and local jobs run on the submit node."""
        lasting = f" && time() - JobCurrentStartDate >= {for_seconds}" if for_seconds else ""
        return bool(self._how_many(f"{_RUNS} && {NEEDS_SLOT}{lasting}"))

    def sizes_of_runs(self) -> dict[str, int]:
        logs = (log for (log,) in self._rows(self._queued(), [_RUNS_LOG]))
        return Counter(log.partition("/")[0] for log in logs)

    def under_policy(self) -> int:
        """How many waiting jobs a periodic expression will release or remove."""
        system = self._host.run("condor_config_val -dump -expand SYSTEM_PERIODIC_").text
        return self._how_many(will_be_acted_on(system))

    def ended_since(self, moment: float) -> list[FinishedJob]:
        queued = self._records(FinishedJob, queue_query(self._among))
        return queued + self._records(FinishedJob, history_query(self._among, moment))

    def streams_of(self, job: str, since: float) -> StreamedJob | None:
        only = "ClusterId == {} && ProcId == {}".format(*map(int, job.split(".")))
        queries = queue_query(only), [*history_query(only, since), "-limit", "1"]
        return next((ad for query in queries for ad in self._records(StreamedJob, query)), None)

    def stuck(self) -> list[StuckJob]:
        """The jobs that are held or keep restarting, in order."""
        query = self._queued(f"(JobStatus == {HELD} || {RESTARTING})")
        return sorted(self._records(StuckJob, query), key=lambda job: job.key)

    def failing(self) -> list[FailingJob]:
        """The jobs that their own policy runs again after each failure, in order."""
        return sorted(self._records(FailingJob, self._queued(FAILING_AGAIN)), key=lambda j: j.key)

    def held_after_starting(self, most: int) -> list[StuckJob]:
        query = self._queued(f"JobStatus == {HELD} && LastRemoteHost =!= undefined")
        return sorted(self._records(StuckJob, [*query, "-limit", str(most)]), key=lambda j: j.key)

    def idle(self, read: Sequence[str]) -> list[Shape]:
        """The other jobs that wait for a slot. `read` has what slots read in a job."""
        arguments = {
            "among": f"{self._among} && !({RESTARTING})",
            "read": read,
            "columns": columns_of(Needs),
            "overdue_seconds": _USUAL_WAIT_SECONDS,
            "most": SHAPES_MATCHED,
        }
        answer = ask_queue(self._host, "waiting_jobs", "shapes", arguments, 300)
        return [
            Shape(parsed(Needs, row), [Span(*span) for span in spans], overdue, ad)
            for row, spans, overdue, ad in answer
        ]

    def history(self) -> History:
        """The jobs that have lately run to their end."""
        query = [
            *("condor_history", "-limit", str(HISTORY_JOBS + 1)),
            *("-since", f"EnteredCurrentStatus < time() - {HISTORY_HOURS * 3600}"),
            *("-constraint", f"{_USERS_JOB} && JobStatus == 4"),
        ]
        jobs = self._records(FinishedJob, query)
        return History(jobs[:HISTORY_JOBS], cut_short=len(jobs) > HISTORY_JOBS)

    def every_job(self) -> list[JobAd]:
        """Those in the queue, and all that its history still has, the health check's too."""
        # In this order, a job that ends meanwhile is seen twice rather than never.
        every = ["-constraint", "JobStatus =!= undefined"]
        queued = self._records(JobAd, ["condor_q", "-allusers", *every])
        past = self._records(JobAd, ["condor_history", *every])
        return sorted({job.key: job for job in (*queued, *past)}.values(), key=lambda job: job.key)

    def every_attempt(self) -> list[JobAd]:
        """Those that have ended, oldest first."""
        attempts = self._records(JobAd, ["condor_history", "-epochs", "-constraint", _REAL_JOB])
        return sorted(attempts, key=lambda attempt: (attempt.claimed or 0, attempt.starts or 0))

    def seconds_since_running(self, jobs: Collection[str]) -> dict[str, float]:
        """For those of the ids, the health check's included, that do not run. Unknown is inf."""
        columns = ['strcat(ClusterId, ".", ProcId)', "JobStatus", "time() - EnteredCurrentStatus"]
        # The schedd would try each id on each job, so only those that do not run are named.
        query = queue_query(_RUNS)
        rows = list(self._rows(query, columns)) if jobs else []
        if left := set(jobs).difference(job for job, *_ in rows):
            rows += self._rows(["condor_q", "-allusers", *sorted(left)], columns)
        if left := set(jobs).difference(job for job, *_ in rows):
            limits = ["-limit", str(len(left)), "-scanlimit", str(HISTORY_JOBS)]
            rows += self._rows(["condor_history", *limits, *sorted(left)], columns)
        running = {job for job, status, _ in rows if status in _RUNNING}
        seconds = {job: float(age) for job, _, age in rows if age.removeprefix("-").isdecimal()}
        return {job: seconds.get(job, math.inf) for job in jobs if job not in running}

    def _queued(self, only: str = NOT_ENDED) -> list[str]:
        return queue_query(f"{self._among} && {only}")

    def _how_many(self, only: str) -> int:
        return self._totals(only, ["Jobs + SchedulerJobs"])[0]

    def _totals(self, only: str, sums: list[str]) -> list[int]:
        """The schedd counts, and sends no job."""
        counts = " ".join(self._lines([*self._queued(only), "-totals", "-af:t", *sums])).split()
        if len(counts) != len(sums) or not "".join(counts).isdecimal():
            raise unreadable("condor_q", CUT_SHORT)
        return list(map(int, counts))

    def _records(self, record: type[Record], query: list[str]) -> list[Record]:
        return [parsed(record, row) for row in self._rows(query, columns_of(record))]

    def _rows(self, query: list[str], expressions: list[str]) -> Iterator[list[str]]:
        """-af evaluates requests that are expressions, which -json does not."""
        for line in self._lines([*query, "-af:t", *expressions]):
            if len(row := line.split("\t")) != len(expressions):
                raise unreadable(query[0], CUT_SHORT)
            yield row

    def _lines(self, query: list[str]) -> list[str]:
        arguments = {"query": query, "seconds": self._seconds}
        return list(ask_queue(self._host, "job_queue", "main", arguments, self._seconds + 10))


def columns_of(record: type[Record]) -> list[str]:
    return [column.metadata["ask"] for column in fields(record)]


def parsed(record: type[Record], row: Sequence[str]) -> Record:
    cells = zip(fields(record), row, strict=True)
    return record(*(column.metadata["parse"](text) for column, text in cells))


def ask_queue(
    host: Host, program: str, function: str, arguments: Mapping[str, object], timeout: float
) -> Any:
    """Call a function of `on_node` that reads the queue or the history."""
    try:
        return host.call(program, arguments, function=function, timeout=timeout, raises=[ToolError])
    except ToolError as error:
        raise unreadable(error.tool, error.complaint) from error
    except UnreachableError:
        raise
    except StepError as error:
        raise unreadable("condor_q", error.evidence or error.cause) from error


def unreadable(program: str, complaint: str) -> StepError:
    return StepError(
        f"its {'job history' if program == 'condor_history' else 'queue'} cannot be read",
        f"Run `{program}` on the node, and look in /var/log/condor/SchedLog there.",
        f"{program}: " + complaint.partition("\n\n")[0],
        code="queue_unreadable",
    )
