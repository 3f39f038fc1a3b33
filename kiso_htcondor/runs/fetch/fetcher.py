"""Making `files/` match what a run's jobs have made."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.doctor.failed_jobs import listed, printable
from kiso_htcondor.on_node.files import Entry
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.runs.fetch.collisions import Placed, place, result_name
from kiso_htcondor.runs.fetch.download import Download
from kiso_htcondor.runs.fetch.shared_folders import SharedFolders
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import JOBS, Output

_OUTSIDE = "outside/"


@dataclass(frozen=True)
class Fetched:
    missing: dict[str, str]  # by name, to the reason
    stamp: str  # of the results in the run's own folders on the node
    mark: object  # what the node has been told was fetched
    elsewhere: dict[str, list[int]]  # by path: its size and time
    incomplete: dict[str, str]  # jobs that could not send all
    notes: list[str]
    metrics: dict[str, str] = field(default_factory=dict)  # each job's file, by its name here


class Fetcher:
    def __init__(
        self, events: Events, output: Output, shared: SharedFolders, progress: Progress
    ) -> None:
        self._run, self._events, self._output = events.run, events, output
        self._shared, self._progress = shared, progress
        self._runs_folder = f"{posixpath.dirname(top_folder(events.run.record.folder))}/"
        self._until = 0  # by the node's clock

    def fetch_settled(self) -> bool:
        """Fetch what has come since the last call, and return whether more is about to."""
        answer = self._list(self._until)
        self._download(self._placed(answer).entries)
        self._shared.fetch_before_sleep()
        self._until = answer["until"]
        return bool(answer["unpacked"])

    def fetch_all(self, *, finished: bool) -> Fetched:
        output, events = self._output, self._events
        answer = self._list(None)
        placed = self._placed(answer)
        with output.turn():
            wanted = {entry.name for entry in placed.entries}
            output.prune(lambda name: name in wanted or self._is_kept(name))
            overwritten = [n for n in answer["overwritten"] if n not in output.ledger.noted]
        missing = self._download(placed.entries) | answer["missing"]
        if finished:
            missing |= dict.fromkeys(overwritten, "it was overwritten after the run's end")
        ended_ago = answer["quiet_for"] if finished else 0
        shared = self._shared.fetch(answer["began_ago"], ended_ago)
        outside = (e for e in placed.entries if not e.source.startswith(self._runs_folder))
        elsewhere = {e.source: [e.size, e.modified] for e in (*outside, *shared.entries)}
        said = {job: told for job, told in answer["parcels"].items() if job in events.jobs}
        incomplete = {
            job: "; ".join(f"{name}: {why}" for name, why in told["unreadable"].items())
            for job, told in said.items()
            if told.get("unreadable") and events.jobs[job].state == "succeeded"
        }
        notes = [*_left_behind(said), *self._about_files(placed, wanted, shared.entries)]
        missing |= shared.missing
        stamp, mark = answer["stamp"], answer["mark"]
        return Fetched(missing, stamp, mark, elsewhere, incomplete, notes, placed.metrics)

    def _is_kept(self, name: str) -> bool:
        """What lies outside the run's folder is not the run's alone, and may since have gone."""
        return name.startswith(_OUTSIDE)

    def _list(self, since: int | None) -> Any:
        run, events = self._run, self._events
        anywhere = not run.record.sweep and (
            events.parents or any(each.writes_elsewhere for each in events.submissions)
        )
        where = {"record": run.records, "folder": run.record.folder}
        return run.call(
            "run_results", "main", **where, since=since, find=run.constraint if anywhere else None
        )

    def _placed(self, answer: Any) -> Placed:
        streams: dict[str, dict[str, str]] = {"out": {}, "err": {}}
        for each in (each for each in self._events.submissions if each.outputs):
            for stream, names in (("out", each.outputs), ("err", each.errors)):
                streams[stream] |= {
                    job: result_name(each.with_real_clusters(name), self._run.record.folder)
                    for job, name in zip(each.ids, names, strict=True)
                }
        entries = [Entry(*entry) for entry in answer["entries"]]
        if self._run.record.dag:
            lock = f"{self._run.record.job}.lock"
            entries = [e for e in entries if e.name != lock and not e.name.endswith(".dag.lock")]
        own = (Entry(*entry) for entry in answer["side"])
        return place(entries, own, self._events.log.jobs.values(), streams)

    def _download(self, entries: list[Entry]) -> dict[str, str]:
        run = self._run
        return Download(run.host, run.owner, self._output, self._progress).fetch(entries)

    def _about_files(self, placed: Placed, names: set[str], shared: list[Entry]) -> list[str]:
        notes = []
        if placed.collided:
            notes.append(
                f"Several jobs wrote {printable(listed(placed.collided))}. Each job's own copy is "
                f"in files/{JOBS}/CLUSTER.PROCESS/."
            )
        if shared or any(name.startswith(_OUTSIDE) for name in names):
            notes.append(f"What jobs wrote outside the run's folder is in files/{_OUTSIDE}.")
        return notes


def _left_behind(parcels: dict[str, Any]) -> list[str]:
    names = defaultdict(set)
    for told in parcels.values():
        for name, reason in told.get("left", {}).items():
            names[reason].add(name)
    return [
        printable(f"Left on the execute nodes ({reason}): {listed(sorted(names[reason]))}")
        for reason in sorted(names)
    ]
