"""The one reader of a submit node's queue."""

from __future__ import annotations

import math
import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from kiso_htcondor.condor.policies import will_be_acted_on
from kiso_htcondor.condor.records import (
    HELD,
    IDLE,
    RESTARTING,
    Account,
    FinishedJob,
    History,
    Job,
    QueueStates,
    StuckJob,
)
from kiso_htcondor.errors import StepError
from kiso_htcondor.node_files import PROBE_USER, RUNS_FOLDER
from kiso_htcondor.remote.host import Host

HISTORY_HOURS = 24
HISTORY_JOBS = 2000

_COUNT_JOBS = Path(__file__).with_name("count_jobs.sh").read_text(encoding="utf-8")
_USERS_JOB = f'Owner =!= "{PROBE_USER}"'
_REAL_JOB = f"{_USERS_JOB} && IsNoopJob =!= true && JobStatus =!= undefined"
_NEEDS_SLOT = "(JobUniverse != 7 && JobUniverse != 12)"
_STATES = {"1": "idle", "2": "running", "5": "held", "6": "running", "7": "running"}
_NOT_ENDED = "JobStatus != 4 && (JobStatus != 3 || LeaveJobInQueue =!= true)"
_TIMED_OUT = 124
_RUNS_LOG = f'replaceAll("^{RUNS_FOLDER}/|[[:cntrl:]]", DAGManNodesLog ?: "/", "")'
_HISTORY_IS_FULL = """set -- "$(condor_config_val HISTORY)".[0-9]*
[ -e "$1" ] && [ $# -ge "$(condor_config_val MAX_HISTORY_ROTATIONS)" ]"""

Record = TypeVar("Record", bound=Job)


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
            raise _unreadable("condor_q", answer.complaint)
        return int(answer.text)

    def states(self) -> QueueStates:
        query = ["condor_q", "-allusers", "-constraint", self._among]
        rows = self._rows(query, ["JobStatus", _NEEDS_SLOT])
        states = [(_STATES[code], in_slot) for code, in_slot in rows if code in _STATES]
        counts = Counter(state for state, _ in states)
        return QueueStates(**counts, in_slots=states.count(("running", "true")))

    def size(self, *, or_ended: bool = False) -> int:
        """The jobs that have not ended, those that are being removed included."""
        return len(self._rows(self._queued("true" if or_ended else _NOT_ENDED), ["ProcId"]))

    def sizes_of_runs(self) -> dict[str, int]:
        logs = (log for (log,) in self._rows(self._queued(), [_RUNS_LOG]))
        return Counter(log.partition("/")[0] for log in logs)

    def under_policy(self) -> set[str]:
        """The waiting jobs that a periodic expression will release or remove."""
        system = self._host.run("condor_config_val -dump -expand SYSTEM_PERIODIC_").text
        query = self._queued(will_be_acted_on(system))
        return {job for (job,) in self._rows(query, ['strcat(ClusterId, ".", ProcId)'])}

    def ended_since(self, moment: float) -> list[FinishedJob]:
        since = f"EnteredCurrentStatus < {int(moment) - 60}"
        query = ["condor_history", "-since", since, "-constraint", self._among]
        queued = self._records(FinishedJob, ["condor_q", "-allusers", "-constraint", self._among])
        return queued + self._records(FinishedJob, query)

    def stuck(self) -> list[StuckJob]:
        """The jobs that are held, wait for a slot, or keep restarting, in order."""
        stuck = f"JobStatus == {HELD} || (JobStatus == {IDLE} && {_NEEDS_SLOT}) || {RESTARTING}"
        query = ["condor_q", "-allusers", "-constraint", f"{self._among} && ({stuck})"]
        return sorted(self._records(StuckJob, query), key=lambda job: job.key)

    def history(self) -> History:
        """The jobs that have lately run to their end."""
        query = [
            *("condor_history", "-limit", str(HISTORY_JOBS + 1)),
            *("-since", f"EnteredCurrentStatus < time() - {HISTORY_HOURS * 3600}"),
            *("-constraint", f"{_USERS_JOB} && JobStatus == 4"),
        ]
        jobs = self._records(FinishedJob, query)
        return History(jobs[:HISTORY_JOBS], cut_short=len(jobs) > HISTORY_JOBS)

    def every_job(self) -> list[Account]:
        """Those in the queue, and all that its history still has. `noop_job`s are left out."""
        # In this order, a job that ends meanwhile is seen twice rather than never.
        queued = self._records(Account, ["condor_q", "-allusers", "-constraint", _REAL_JOB])
        past = self._records(Account, ["condor_history", "-constraint", _REAL_JOB])
        return sorted({job.key: job for job in (*queued, *past)}.values(), key=lambda job: job.key)

    def every_attempt(self) -> list[Account]:
        """Those that have ended, oldest first."""
        attempts = self._records(Account, ["condor_history", "-epochs", "-constraint", _REAL_JOB])
        return sorted(attempts, key=lambda attempt: (attempt.claimed or 0, attempt.starts or 0))

    def history_is_cut(self) -> bool:
        """Once it has as many old files as it keeps, HTCondor deletes the oldest."""
        return self._host.run(_HISTORY_IS_FULL).status == 0

    def ads(self, jobs: Sequence[Job]) -> dict[str, str]:
        """The whole ClassAds, by id, of those of the jobs that are still in the queue."""
        listing = self._ask(["condor_q", "-allusers", "-long", *(job.id for job in jobs)])
        ads = {}
        for ad in filter(str.strip, listing.split("\n\n")):
            ids = dict(re.findall(r"^(ClusterId|ProcId) = (\d+)$", ad, re.MULTILINE))
            if len(ids) != 2:
                raise _unreadable("condor_q", "a job came without its id")
            ads["{ClusterId}.{ProcId}".format_map(ids)] = ad
        return ads

    def seconds_since_running(self, jobs: Collection[str]) -> dict[str, float]:
        """For those of the ids, the health check's included, that do not run. Unknown is inf."""
        columns = ['strcat(ClusterId, ".", ProcId)', "JobStatus", "time() - EnteredCurrentStatus"]
        rows = self._rows(["condor_q", "-allusers", *jobs], columns) if jobs else []
        if left := set(jobs).difference(job for job, *_ in rows):
            limits = ["-limit", str(len(left)), "-scanlimit", str(HISTORY_JOBS)]
            rows += self._rows(["condor_history", *limits, *sorted(left)], columns)
        running = {job for job, status, _ in rows if _STATES.get(status) == "running"}
        seconds = {job: float(age) for job, _, age in rows if age.removeprefix("-").isdecimal()}
        return {job: seconds.get(job, math.inf) for job in jobs if job not in running}

    def _queued(self, only: str = _NOT_ENDED) -> list[str]:
        return ["condor_q", "-allusers", "-constraint", f"{self._among} && {only}"]

    def _records(self, record: type[Record], query: list[str]) -> list[Record]:
        columns = [column.metadata for column in fields(record)]
        return [
            record(*(column["parse"](text) for column, text in zip(columns, row, strict=True)))
            for row in self._rows(query, [column["ask"] for column in columns])
        ]

    def _rows(self, query: list[str], expressions: list[str]) -> list[list[str]]:
        """-af evaluates requests that are expressions, which -json does not."""
        *lines, unfinished = self._ask([*query, "-af:t", *expressions]).split("\n")
        rows = [line.split("\t") for line in lines]
        if unfinished or any(len(row) != len(expressions) for row in rows):
            raise _unreadable(query[0], "its answer was cut short")
        return rows

    def _ask(self, command: list[str]) -> str:
        answer = self._host.run(
            shlex.join(["timeout", str(self._seconds), *command]), timeout=self._seconds + 10
        )
        if answer.status == _TIMED_OUT:
            raise _unreadable(command[0], f"no answer within {self._seconds} s")
        if answer.status:
            complaint = answer.stderr.decode(errors="replace").strip()
            raise _unreadable(command[0], complaint or f"exit status {answer.status}")
        return answer.text


def _unreadable(program: str, complaint: str) -> StepError:
    return StepError(
        f"its {'queue' if program == 'condor_q' else 'job history'} cannot be read",
        f"Run `{program}` on the node, and look in /var/log/condor/SchedLog there.",
        f"{program}: " + complaint.partition("\n\n")[0],
    )
