"""A run's jobs, from its event logs. The output folder keeps a copy, so no event comes twice."""

from __future__ import annotations

import base64
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import tzinfo

from kiso_htcondor.accounting import ENDED, Job, JobLog
from kiso_htcondor.accounting.locator import Locator
from kiso_htcondor.base.progress import JobCounts, Listener
from kiso_htcondor.on_node.event_log import EventType, events_in, whole_events_length
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.store.run import StoredRun, Submission

_CHUNK_BYTES = 2 << 20
_CHILDREN = re.compile(r"from-(\d+)-(\d+)(-nodes-\d+)?\.log")  # of the job that it names


class Events:
    def __init__(
        self, run: StoredRun, locator: Locator, zone: tzinfo, output: Output | None
    ) -> None:
        self.run, self._output = run, output
        self.log = JobLog(locator, zone)
        self.jobs = self.log.jobs
        self.submissions: list[Submission] = []
        self.offsets: dict[str, int] = {}  # by log, such as 1/jobs.log
        self.current: list[str] = []  # the latest id of each job of a submit file, by its place
        self.parents: dict[str, str] = {}  # of the jobs that another job submitted, by id
        self.disk_is_full = False  # under the logs
        self._dagmen = JobLog(zone=zone)
        self._replaced: set[str] = set()  # jobs that `resume` ran again, and their children
        self._skipped: dict[int, set[str]] = {}  # by submission
        self._streams: dict[str, int] = {}  # a driver's output and error, to how much was heard
        self._listener: Listener | None = None
        self._dags: dict[str, str] = {}  # by the name that a sub-DAG's log would have

    @property
    def dagman(self) -> Job | None:
        """The job of a DAG's latest DAGMan."""
        return self._dagmen.jobs.get(f"{self.submissions[-1].clusters[0]}.0")

    @property
    def all_ended(self) -> bool:
        """As far as the logs tell."""
        if self.run.record.dag and not (self.dagman and self.dagman.state in ENDED):
            return False
        return not self.log.materializing and self.ended == len(self.jobs)

    @property
    def all_succeeded(self) -> bool:
        """DAGMan judges its nodes, and a driver its jobs."""
        if self.run.record.dag:
            judged = [self.dagman, *map(self.jobs.get, self.parents)]
        elif self.run.record.command:
            judged = list(map(self.jobs.get, self.current))
        else:
            judged = list(map(self.jobs.get, [*self.current, *self.parents]))
        return all(job and job.state == "succeeded" for job in judged)

    @property
    def ended(self) -> int:
        return sum(self.log.counts[state] for state in ENDED)

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter[str]({state: count for state, count in self.log.counts.items() if count})
        if not self.all_ended:
            expected = max(len(self.current), self.submissions[-1].nodes) + len(self.parents)
            to_come = max(expected - len(self.jobs), 0)
            counts["waiting" if self.run.record.dag else "idle"] += to_come
        return dict(+counts)

    @property
    def unreadable(self) -> int:
        return self.log.unreadable

    @property
    def never_queued(self) -> int:
        """With `max_idle` or `max_materialize`, HTCondor makes the jobs a few at a time."""
        return sum(job not in self.jobs for job in self.current)

    @property
    def tally(self) -> JobCounts:
        noun = "tasks" if self.run.record.sweep else "jobs"
        return JobCounts(self.counts, failed_attempts=len(self.log.failed_attempts), noun=noun)

    def succeeded_places(self, incomplete: Collection[str] = ()) -> Collection[int]:
        """A job must run again if its child failed, or its outputs are `incomplete`."""
        unsound = set()
        for job in (*self.current, *(() if self.run.record.command else self.parents)):
            known = self.jobs.get(job)
            if job in incomplete or not known or known.state != "succeeded":
                while job in self.parents:
                    job = self.parents[job]
                unsound.add(job)
        return {place for place, job in enumerate(self.current) if job not in unsound}

    def relay(self, paths: Sequence[str], listener: Listener) -> None:
        """From now on, `read` also passes on what these two files gain."""
        self._streams, self._listener = dict.fromkeys(paths, 0), listener

    def read(self, seconds: float = 0) -> bool:
        """Wait up to `seconds` for news, and return whether there was any."""
        copies = {} if self.submissions else self._copies()
        news, more = False, True
        while more:
            answer = self.run.call(
                "run_records",
                "watch",
                record=self.run.records,
                known=len(self.submissions),
                offsets=self.offsets,
                copies=copies,
                streams=self._streams,
                most=_CHUNK_BYTES,
                seconds=0 if news else seconds,
            )
            for text in answer["submissions"]:
                self._add(Submission.parse(text))
            for name in filter(answer["copies"].get, copies):
                self._replay(name, answer["copies"][name])
            copies, self.disk_is_full = {}, answer["full"]
            for name, text in answer["events"]:
                self._keep(name, data := base64.b64decode(text))
                self._feed(name, data)
            for number, (path, text) in enumerate(answer["printed"].items()):
                if self._listener and (piece := base64.b64decode(text)):
                    self._streams[path] += len(piece)
                    self._listener(piece, bool(number))
            news, more = news or bool(answer["submissions"] or answer["events"]), answer["more"]
        return news

    def _add(self, submission: Submission) -> None:
        self.submissions.append(submission)
        ids, skipped = submission.ids, set(submission.skipped)
        self._skipped[len(self.submissions)] = {ids[place] for place in skipped}
        self.log.success_codes.update(zip(ids, submission.success_codes, strict=False))
        self.log.submitted_on_hold.update(ids[place] for place in submission.on_hold)
        for place, old in enumerate(self.current):
            if place in skipped:
                ids[place] = old
            else:
                self.log.supersede(old, ids[place])
                self._replaced.add(old)
        self.current = ids

    def _feed(self, name: str, data: bytes) -> None:
        self.offsets[name] = self.offsets.get(name, 0) + len(data)
        number, _, file = name.partition("/")
        self._apply(int(number), file, data)

    def _apply(self, number: int, file: str, data: bytes) -> None:
        self.log.submission = number
        if file == "dagman.log":
            self._dagmen.feed(data, f"{number}/{file}")
            return
        if children := _CHILDREN.fullmatch(file):
            self._feed_children(file, data, f"{children[1]}.{children[2]}", bool(children[3]))
            return
        # A node's name means one node within a DAG, and a sub-DAG is known by its own node.
        dag = self._dags.get(file, "")
        self.log.feed(data, dag, ignoring=self._skipped.get(number, ()))
        for event in events_in(data) if self.run.record.dag else ():
            if event.type == EventType.SUBMIT and (node := event.dag_node()):
                self._dags[f"nodes-{event.cluster}.log"] = f"{dag}/{node}"

    def _feed_children(self, file: str, data: bytes, parent: str, are_nodes: bool) -> None:
        children = (event.job for event in events_in(data))
        if parent in self._replaced:
            self._replaced.update(children)
            return
        self.log.feed(data, file)
        if not are_nodes:
            self.parents.update((job, parent) for job in children if job in self.jobs)

    def _copies(self) -> dict[str, tuple[int, str]]:
        """The size and digest of each one's whole events, in the order of their writing."""
        if not self._output:
            return {}
        copies = {}
        with self._output.writing():
            paths = (self._output.notes / "logs").glob("*/*.log")
            for path in sorted(paths, key=lambda p: (int(p.parent.name), len(p.name), p.name)):
                with path.open("rb") as file:
                    start = file.seek(max(0, path.stat().st_size - (1 << 16)))
                    if whole := whole_events_length(file.read()):
                        size = start + whole
                        copies[f"{path.parent.name}/{path.name}"] = size, digest_of(path, size)
        return copies

    def _replay(self, name: str, size: int) -> None:
        assert self._output
        with self._output.writing(), (self._output.notes / "logs" / name).open("rb") as file:
            while left := size - file.tell():
                data = file.read(min(left, _CHUNK_BYTES))
                if end := whole_events_length(data):
                    file.seek(end - len(data), os.SEEK_CUR)
                    data = data[:end]
                self._feed(name, data)

    def _keep(self, name: str, data: bytes) -> None:
        """At its offset, since another command may keep the same events."""
        if self._output and re.fullmatch(r"\d+/[\w-]+\.log", name):
            path = self._output.notes / "logs" / name
            with self._output.writing():
                path.parent.mkdir(exist_ok=True)
                path.touch()
                with path.open("r+b") as file:
                    file.seek(self.offsets.get(name, 0))
                    file.write(data)
