"""A run's jobs, from its event logs. The output folder keeps a copy, so no event comes twice."""

from __future__ import annotations

import base64
import os
import re
from collections import Counter
from collections.abc import Collection
from datetime import tzinfo

from kiso_htcondor.logbook import ENDED, Job, Logbook
from kiso_htcondor.logbook.places import Places
from kiso_htcondor.runs.output import Output
from kiso_htcondor.runs.stored import StoredRun, Submission

_CHUNK_BYTES = 2 << 20
_EVENT_END = b"\n...\n"
_EVENT = re.compile(rb"\d+ \((\d+)\.(\d+)\.")
_NODE = re.compile(
    rb'(?m)^000 \((\d+)\..*(?:\n .*)*?\n .*?(?:DAG Node: (.*)|DAGNodeName = "(.*?)")'
)


class Events:
    def __init__(self, run: StoredRun, places: Places, zone: tzinfo, output: Output | None) -> None:
        self._run, self._output = run, output
        self.book = Logbook(places, zone)
        self.submissions: list[Submission] = []
        self.offsets: dict[str, int] = {}  # by log, such as 1/jobs.log
        self.current: list[str] = []  # the latest id of each job of a submit file, by its place
        self._dagmen = Logbook(zone=zone)
        self._skipped: dict[int, set[str]] = {}  # by submission
        self._dags: dict[str, str] = {}  # by the name that a sub-DAG's log would have

    @property
    def dagman(self) -> Job | None:
        """The job of a DAG's latest DAGMan."""
        return self._dagmen.jobs.get(f"{self.submissions[-1].clusters[0]}.0")

    @property
    def all_ended(self) -> bool:
        """As far as the logs tell."""
        if self._run.record.dag and not (self.dagman and self.dagman.state in ENDED):
            return False
        return not self.book.materializing and self.ended == len(self.book.jobs)

    @property
    def all_succeeded(self) -> bool:
        if self._run.record.dag and not (self.dagman and self.dagman.state == "succeeded"):
            return False
        return self.book.counts["succeeded"] == max(len(self.book.jobs), len(self.current))

    @property
    def ended(self) -> int:
        return sum(self.book.counts[state] for state in ENDED)

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter[str]({state: count for state, count in self.book.counts.items() if count})
        if not self.all_ended:
            expected = max(len(self.current), self.submissions[-1].nodes)
            counts["waiting" if self._run.record.dag else "idle"] += max(
                expected - len(self.book.jobs), 0
            )
        return dict(+counts)

    @property
    def succeeded_places(self) -> Collection[int]:
        jobs = map(self.book.jobs.get, self.current)
        return {place for place, job in enumerate(jobs) if job and job.state == "succeeded"}

    def read(self, seconds: float = 0) -> bool:
        """Wait up to `seconds` for news, and return whether there was any."""
        copies = {} if self.submissions else self._copies()
        news, more = False, True
        while more:
            answer = self._run.call(
                "run_records",
                "watch",
                record=self._run.records,
                known=len(self.submissions),
                offsets={**copies, **self.offsets},
                most=_CHUNK_BYTES,
                seconds=0 if news else seconds,
            )
            for text in answer["submissions"]:
                self._add(Submission.parse(text))
            while copies:
                self._replay(name := next(iter(copies)), copies.pop(name))
            for name, text in answer["events"]:
                self._keep(name, data := base64.b64decode(text))
                self._feed(name, data)
            news, more = news or bool(answer["submissions"] or answer["events"]), answer["more"]
        return news

    def _add(self, submission: Submission) -> None:
        self.submissions.append(submission)
        ids, skipped = submission.ids, set(submission.skipped)
        self._skipped[len(self.submissions)] = {ids[place] for place in skipped}
        for place, old in enumerate(self.current):
            if place in skipped:
                ids[place] = old
            else:
                self.book.supersede(old, ids[place])
        self.current = ids

    def _feed(self, name: str, data: bytes) -> None:
        self.offsets[name] = self.offsets.get(name, 0) + len(data)
        number, _, file = name.partition("/")
        if skipped := self._skipped.get(int(number)):
            events = data.split(_EVENT_END)
            data = _EVENT_END.join(event for event in events if _job_of(event) not in skipped)
        if file == "dagman.log":
            self._dagmen.feed(data, name)
            return
        # A node's name means one node within a DAG, and a sub-DAG is known by its own node.
        dag = self._dags.get(file, "")
        self.book.feed(data, dag)
        for cluster, plain, quoted in _NODE.findall(data) if self._run.record.dag else ():
            node = (plain or quoted).decode(errors="replace")
            self._dags[f"nodes-{int(cluster)}.log"] = f"{dag}/{node}"

    def _copies(self) -> dict[str, int]:
        """The bytes of whole events that each has, in the order in which they were written."""
        if not self._output:
            return {}
        copies = {}
        with self._output.writing():
            paths = (self._output.notes / "logs").glob("*/*.log")
            for path in sorted(paths, key=lambda p: (int(p.parent.name), len(p.name), p.name)):
                with path.open("rb") as file:
                    start = file.seek(max(0, path.stat().st_size - (1 << 16)))
                    if (end := file.read().rfind(_EVENT_END)) >= 0:
                        copies[f"{path.parent.name}/{path.name}"] = start + end + len(_EVENT_END)
        return copies

    def _replay(self, name: str, size: int) -> None:
        assert self._output
        with self._output.writing(), (self._output.notes / "logs" / name).open("rb") as file:
            while left := size - file.tell():
                data = file.read(min(left, _CHUNK_BYTES))
                if _EVENT_END in data:
                    end = data.rindex(_EVENT_END) + len(_EVENT_END)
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


def _job_of(event: bytes) -> str | None:
    found = _EVENT.match(event)
    return f"{int(found[1])}.{int(found[2])}" if found else None
