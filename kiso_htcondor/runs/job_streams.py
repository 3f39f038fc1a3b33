"""`logs`: what a job has printed, from its slot while it runs and from its files afterwards."""

from __future__ import annotations

import base64
import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from kiso_htcondor.accounting import ENDED, Job
from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.base.progress import Listener, Progress
from kiso_htcondor.base.result import Result
from kiso_htcondor.condor.records import StreamedJob
from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.task_results import results_folder
from kiso_htcondor.runs.store.events import Events

_CALL_SECONDS = 900
_TRIES = 5  # a job that has just started, or is about to end, has no starter to ask


@dataclass(frozen=True)
class JobOutput(Result):
    run: str
    job: str
    state: str
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)

    @property
    def text(self) -> str:
        return self.stdout + self.stderr


def choose_job(events: Events, wanted: str | None) -> Job:
    """By its id, its DAG node, or its process number. A task's id is its number."""
    jobs = list(events.jobs.values())
    if wanted is None:
        by_state = ([job for job in jobs if job.state == state] for state in ("failed", "running"))
        found = next(filter(None, by_state), [job for job in jobs if job.attempts] or jobs)
    else:
        found = [
            job for job in jobs if wanted in (job.id, job.dag_node, *(a.id for a in job.attempts))
        ]
        found = found or [job for job in jobs if job.id.endswith(f".{wanted}")]
        found = found or [job for job in jobs if job.id == f"{wanted}.0"]
    if not found:
        fix = f"See `kiso-htcondor jobs --run {events.run.id}`."
        raise InputError(
            [Problem(Place(wanted or "JOB"), f"run {events.run.id} has no such job", fix)]
        )
    return found[0]


class JobStreams:
    def __init__(self, events: Events, job: Job, listener: Listener, progress: Progress) -> None:
        self._events, self._run, self._job = events, events.run, job
        self._listener, self._progress = listener, progress
        self._offsets, self._attempts = [0, 0], len(job.attempts)

    def show(self, *, follow: bool) -> None:
        job, failures = self._job, 0
        name = f"job {job.id}" if job.task is None else f"task {job.id}"
        self._progress.note(f"{name}: {job.state}" + (f", on {job.node}" if job.node else ""))
        ad = self._ad() if job.task is None else None
        if ad and ad.output == ad.error == os.devnull:
            self._progress.warn(
                "its submit file has no `output` or `error`, so HTCondor keeps neither"
            )
            return
        while True:
            if len(job.attempts) != self._attempts:
                self._start_over()
            has_ended = job.state in ENDED or job.state == "held"
            try:
                if ad:
                    self._read(ad, follow=follow)
                elif job.state != "idle":  # a task's pilot sends what it prints every second
                    own = f"{results_folder(self._run.record.folder)}/{job.id}"
                    self._read_files([f"{own}/stdout", f"{own}/stderr"])
                failures = 0
                if has_ended or not follow:
                    return
            except ToolError as error:
                if (failures := failures + 1) == _TRIES:
                    raise self._unreadable(error) from error
                time.sleep(1)
            self._events.read(1)

    def _start_over(self) -> None:
        if any(self._offsets):
            self._progress.note(f"job {self._job.id} has started again, on {self._job.node}")
        self._offsets, self._attempts = [0, 0], len(self._job.attempts)

    def _ad(self) -> StreamedJob:
        run = self._run
        if ad := run.schedd().streams_of(self._job.id, run.record.started or 0):
            return ad
        cause = f"its history no longer has job {self._job.id}"
        raise StepError(cause, "Read its files after `kiso-htcondor fetch`.", code="run_unreadable")

    def _read(self, ad: StreamedJob, *, follow: bool) -> None:
        run, job = self._run, self._job
        names = [ad.output, "" if ad.error == ad.output else ad.error]
        wanted = [n for n, name in enumerate(names, 1) if name not in ("", os.devnull)]
        if job.state == "running" and self._ad().is_in_sandbox(personal=run.member.personal):
            self._caller()("from_slot", None, job=job.id, streams=wanted, follow=follow)
        elif job.state != "idle":
            self._read_files([ad.path(name) if name else "" for name in names])

    def _read_files(self, paths: list[str]) -> None:
        run, call = self._run, self._caller()
        while call("main", run.owner, folder=run.record.folder, job=self._job.id, paths=paths):
            pass

    def _caller(self) -> Callable[..., object]:
        def hear(line: str) -> None:
            stream, _, text = line.partition(" ")
            with contextlib.suppress(ValueError):
                if stream in ("1", "2") and (piece := base64.b64decode(text)):
                    self._offsets[int(stream) - 1] += len(piece)
                    self._listener(piece, stream == "2")

        def call(function: str, user: str | None, **arguments: object) -> object:
            return self._run.host.call(
                "job_output",
                {**arguments, "offsets": self._offsets},
                function=function,
                user=user,
                timeout=_CALL_SECONDS,
                raises=[ToolError],
                on_stderr_line=hear,
            )

        return call

    def _unreadable(self, error: ToolError) -> StepError:
        cause = f"job {self._job.id} runs on {self._job.node}, where its output cannot be read"
        fix = "Run `kiso-htcondor doctor`, or wait for the job's end."
        return StepError(cause, fix, error.complaint, code="run_unreadable")
