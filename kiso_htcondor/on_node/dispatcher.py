"""A sweep's driver on the submit node: it queues pilots, hands them tasks, and logs how each ends.

It keeps nothing that it cannot read again from the task log, the event log and the mailboxes.
"""

from __future__ import annotations

import errno
import json
import os
import shlex
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.event_log import whole_events_length
from kiso_htcondor.on_node.packing import Backlog
from kiso_htcondor.on_node.pilot_inbox import PilotInbox
from kiso_htcondor.on_node.pilot_jobs import COMMAND_FILE, PilotJobs, Stop
from kiso_htcondor.on_node.placeholders import filled
from kiso_htcondor.on_node.run_folders import sweep_folder
from kiso_htcondor.on_node.task_log import TASK_LOG, format_records, parse_records
from kiso_htcondor.on_node.task_results import results_folder
from kiso_htcondor.on_node.tools import run_tool

_BYTES_PER_SECOND = 50e6  # at which a pilot is presumed to get and unpack the project
_MOST_FAULTS = 5  # in a row, of pilots that had no task
_SUBMIT_SECONDS = 600  # for which the schedd may refuse pilots
_LAST_WORDS_SECONDS = 5
_SETTLE_SECONDS = 0.5  # HTCondor may log a pilot's eviction, and only then the hold behind it


class HopelessError(Exception):
    """No further task can run."""


class Dispatcher:
    def __init__(self, own: Path, job: str, sweep: dict[str, Any]) -> None:
        """`own` is its submission's folder of records."""
        folder = sweep["folder"]
        self._sweep, self._results = sweep, results_folder(folder)
        self._work = Path(sweep_folder(folder), own.name)
        for each in (self._work, Path(self._results)):
            each.mkdir(parents=True, exist_ok=True)
        self._words = shlex.split(os.fsdecode(Path(folder, COMMAND_FILE).read_bytes()))
        self._pilots = PilotJobs(self._work, own / f"from-{job}.log")
        size = self._pilots.prepare(own.parent, folder, sweep["timeout"], sweep["scripts"])
        self._slots = max(sweep["slots"], _cores() // sweep["requests"]["request_cpus"])
        self._inboxes: dict[str, PilotInbox] = {}
        self._stops: dict[str, tuple[float, Stop]] = {}  # by job, with when to act on it
        self._ended: set[int] = set()
        self._shown: dict[int, str] = {}  # the tasks that the log has as running, to their jobs
        self._records: list[dict[str, Any]] = []
        self._faults, self._next_submit, self._refused_since = 0, 0.0, 0.0
        self._removed_at, self._last_answer = 0.0, time.monotonic()
        self._log = (own / TASK_LOG).open("a+b")
        self._backlog = Backlog(())
        self._recover(size / _BYTES_PER_SECOND)

    def work(self) -> None:
        signal.signal(signal.SIGUSR1, self._on_removal)
        try:
            while self._step():
                time.sleep(self._pause())
        except Exception:
            self._pilots.remove(list(self._pilots.states), "its sweep has failed")
            raise
        shutil.rmtree(self._work, ignore_errors=True)

    def _pause(self) -> float:
        """A pilot waits this long for an answer, which matters only while tasks are short."""
        quiet_for = time.monotonic() - self._last_answer
        return (0.01 if quiet_for < 3 else 0.1) + len(self._pilots.states) * 5e-5

    def _on_removal(self, *_: object) -> None:
        self._removed_at = time.monotonic()

    def _recover(self, start_seconds: float) -> None:
        self._log.seek(0)
        logged = self._log.read()
        self._log.truncate(whole_events_length(logged))
        for record in filter(None, parse_records(logged)):
            if "task" in record:
                self._note(record)
        stops = [stop for stop in self._pilots.read() if (self._work / stop.job).exists()]
        for job in {stop.job for stop in stops} | set(self._pilots.having("running")):
            self._hear(self._inbox(job))
        held = {task for inbox in self._inboxes.values() for task in inbox.held} | self._ended
        self._backlog = Backlog((t for t in self._sweep["pending"] if t not in held), start_seconds)
        for stop in stops:
            self._notice(stop)

    def _step(self) -> bool:
        """Return whether there is more to do."""
        for stop in self._pilots.read():
            self._notice(stop)
        for job in [job for job, (due, _) in self._stops.items() if due <= time.monotonic()]:
            self._settle(self._stops.pop(job)[1])
        for job in self._pilots.having("running"):
            self._inbox(job)
        for inbox in list(self._inboxes.values()):
            self._hear(inbox)
        working = [
            inbox for inbox in self._inboxes.values() if inbox.answers and not inbox.is_closed
        ]
        for inbox in self._inboxes.values():
            if inbox.is_waiting and not inbox.is_closed and inbox.job not in self._stops:
                self._answer(inbox, len(working) + (not inbox.answers))
        self._write_log()
        if self._removed_at:
            is_early = time.monotonic() - self._removed_at < _LAST_WORDS_SECONDS
            return is_early and any(inbox.held for inbox in self._inboxes.values())
        self._keep_queue()
        return bool(self._backlog or self._pilots.states or self._stops)

    def _inbox(self, job: str) -> PilotInbox:
        if job not in self._inboxes:
            self._inboxes[job] = PilotInbox(self._work, job, self._results, self._ended)
        return self._inboxes[job]

    def _hear(self, inbox: PilotInbox) -> None:
        try:
            for record in inbox.read(self._backlog.give_back):
                self._backlog.observe(record["ended"] - record["started"])
                self._add(record)
                self._faults = 0
        except (ValueError, TypeError, LookupError, AttributeError, OSError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._release(inbox, Stop(inbox.job, "lost", f"its files are unusable: {error}", True))
        if inbox.running and self._shown.get(inbox.running["task"]) != inbox.job:
            self._add(inbox.running)

    def _answer(self, inbox: PilotInbox, pilots: int) -> None:
        tasks, is_over = [], bool(inbox.is_single or self._removed_at)
        if not (inbox.answers or is_over):
            tasks = self._backlog.take_single()
        is_single = bool(tasks)
        if not (is_single or is_over):
            age = time.time() - inbox.began if inbox.answers else 0
            tasks = self._backlog.take(pilots, age, inbox.longest)
        inbox.answer([(task, self._command(task)) for task in tasks], is_single)
        self._last_answer = time.monotonic()

    def _command(self, task: int) -> list[str]:
        """A value that is a path in the laptop's project becomes one in the pool's copy."""
        there, here = self._sweep["moved"]
        values = (
            here + value[len(there) :] if f"{value}/".startswith(f"{there}/") else value
            for value in self._sweep["tasks"][task]
        )
        return filled(self._words, dict(zip(self._sweep["names"], values)))

    def _notice(self, stop: Stop) -> None:
        inbox = self._inbox(stop.job)
        self._hear(inbox)
        is_doubtful = bool(inbox.held) and stop.outcome in ("evicted", "lost") and not stop.is_fault
        if is_doubtful:
            self._stops[stop.job] = time.monotonic() + _SETTLE_SECONDS, stop
        else:
            self._stops.pop(stop.job, None)
            self._settle(stop)

    def _settle(self, stop: Stop) -> None:
        inbox = self._inbox(stop.job)
        self._hear(inbox)
        if stop.is_fault and not (inbox.answers or inbox.is_closed):
            self._count_fault(stop)
        if inbox.has_begun or stop.is_fault:
            self._release(inbox, stop)
        del self._inboxes[stop.job]
        if stop.job not in self._pilots.states:
            self._write_log()
            self._pilots.forget(stop.job)

    def _release(self, inbox: PilotInbox, stop: Stop) -> None:
        """Take a pilot's tasks from it. A task is blamed only for a job that it had to itself."""
        held, running = list(inbox.held), inbox.running
        is_alone = inbox.is_single or (inbox.answers == 1 and running and len(held) == 1)
        is_blamed = bool(stop.is_fault and is_alone and held)
        if running or is_blamed:
            record = running or {"task": held[0], "job": inbox.job, "started": time.time()}
            ending = {"outcome": stop.outcome, "cause": stop.cause, "blamed": is_blamed}
            self._add({**record, **ending, "ended": time.time()})
        if not is_blamed:
            self._backlog.give_back(held, singly=stop.is_fault or inbox.is_single)
        self._write_log()
        if inbox.has_begun:
            inbox.close()
        if self._pilots.states.get(inbox.job, "leaving") != "leaving":
            self._pilots.remove([inbox.job], "other jobs take its tasks")

    def _count_fault(self, stop: Stop) -> None:
        self._faults += 1
        self._next_submit = time.monotonic() + min(2 ** min(self._faults, 10) / 4, 60)
        if self._faults >= _MOST_FAULTS and not any(i.held for i in self._inboxes.values()):
            raise HopelessError(f"On {self._pilots.machine_of(stop.job)}, {stop.cause}")

    def _keep_queue(self) -> None:
        begun = {job for job, inbox in self._inboxes.items() if inbox.answers}
        waiting = [j for j in self._pilots.having("idle", "held", "running") if j not in begun]
        if not self._backlog:
            is_busy = any(inbox.held for inbox in self._inboxes.values())
            surplus = [j for j in waiting if not is_busy or self._pilots.states[j] != "running"]
            self._pilots.remove(surplus, "its sweep has no task left for it")
            return
        count = self._backlog.pilots_to_submit(len(begun), len(waiting), self._slots)
        if count > 0 and time.monotonic() >= self._next_submit:
            try:
                self._pilots.submit(count)
                self._refused_since = 0
            except ToolError as error:
                now = time.monotonic()
                self._next_submit, self._refused_since = now + 2, self._refused_since or now
                is_first = not (self._ended or self._pilots.states)
                if now - self._refused_since > (10 if is_first else _SUBMIT_SECONDS):
                    raise HopelessError(f"Its jobs are refused: {error.complaint}") from error

    def _add(self, record: dict[str, Any]) -> None:
        self._records.append(record)
        self._note(record)

    def _note(self, record: dict[str, Any]) -> None:
        self._shown[record["task"]] = record["job"]
        if "ended" in record:
            del self._shown[record["task"]]
            if record.get("blamed", True):
                self._ended.add(record["task"])

    def _write_log(self) -> None:
        if self._records:
            self._log.write(format_records(self._records))
            self._log.flush()
            self._records.clear()


def _cores() -> int:
    query = [
        "-constraint",
        'SlotType != "Dynamic" && BackfillSlot =!= true',
        "-af",
        "TotalSlotCpus",
    ]
    return sum(int(n) for n in run_tool("condor_status", *query).stdout.split() if n.isdigit())


def dispatch(own: Path, job: str) -> None:
    # That is written once this job is queued.
    submission, deadline = own / "submission.json", time.monotonic() + 600
    while not submission.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    try:
        Dispatcher(own, job, json.loads(submission.read_text())["sweep"]).work()
    except Exception as error:  # noqa: BLE001 (the run must hear of it)
        is_foreseen = isinstance(error, (HopelessError, OSError, ToolError))
        with (own / TASK_LOG).open("ab") as log:
            said = str(error) if is_foreseen else traceback.format_exc()
            log.write(format_records([{"failure": said[-4000:]}]))
        sys.exit(1)


if __name__ == "__main__":
    dispatch(Path(os.environ["_CONDOR_KisoRun"].strip('"')), sys.argv[1])  # noqa: SIM112
