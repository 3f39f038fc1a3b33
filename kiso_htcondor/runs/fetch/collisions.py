"""Where the outputs that each job sent on its own belong among the results."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from kiso_htcondor.accounting import Job
from kiso_htcondor.on_node.files import Entry
from kiso_htcondor.on_node.metrics import METRICS_FILE
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.runs.store.output import JOBS

_OWN = re.compile(r"(\d+\.\d+)(?:\.(out|err)|/(only|copies)/(.*))", re.DOTALL)


class Placed(NamedTuple):
    entries: list[Entry]
    collided: list[str]  # the usual names
    metrics: dict[str, str]  # by job: the name of the metrics.json that it wrote


class _Written(NamedTuple):
    job: str
    entry: Entry  # under its usual name
    is_copy: bool  # HTCondor has put it under that name too


def place(
    entries: Iterable[Entry],
    own: Iterable[Entry],
    jobs: Collection[Job],
    streams: Mapping[str, Mapping[str, str]],
) -> Placed:
    """`streams` has the usual name of each job's `out` and `err`, by that word and its id.

    A job that was run again replaces its own files, which is no collision.
    """
    work = {attempt.id: job.id for job in jobs for attempt in job.attempts}
    writers: defaultdict[str, dict[str, _Written]] = defaultdict(dict)
    for written in sorted(_written(own, streams), key=lambda each: each.entry.changed):
        if written.job in work:
            alike = writers[written.entry.name]
            older = alike.get(work[written.job])
            if not older or _number(older.job) < _number(written.job):
                alike[work[written.job]] = written
    ended = {job.id: job.ended or 0 for job in jobs}
    named, collided = {entry.name: entry for entry in entries}, []
    for name, alike in writers.items():
        last = alike[max(alike, key=lambda job: (ended[job], alike[job].entry.modified))]
        if not last.is_copy:
            named[name] = last.entry
        if len(alike) > 1 and any(each.entry.size for each in alike.values()):
            collided.append(name)
            for each in alike.values():
                copy = f"{JOBS}/{each.job}/{name}"
                named[copy] = each.entry._replace(name=copy)
    metrics = {
        job: f"{JOBS}/{each.job}/{name}" if name in collided else name
        for name in sorted(filter(_is_metrics, writers), key=len, reverse=True)
        for job, each in writers[name].items()
    }
    if len(jobs) == 1:  # whose outputs need no copies
        metrics |= {j.id: n for j in jobs for n in sorted(filter(_is_metrics, named), key=len)[:1]}
    return Placed(list(named.values()), sorted(collided), metrics)


def _is_metrics(name: str) -> bool:
    return posixpath.basename(name) == METRICS_FILE


def result_name(path: str, folder: str) -> str:
    """Of a path from the run's `folder`."""
    path = posixpath.normpath(posixpath.join(folder, path))
    if path.startswith(f"{folder}/"):
        return path.removeprefix(f"{folder}/")
    return "outside/" + path.removeprefix(f"{top_folder(folder)}/").lstrip("/")


def _written(own: Iterable[Entry], streams: Mapping[str, Mapping[str, str]]) -> Iterator[_Written]:
    for entry in own:
        if found := _OWN.fullmatch(entry.name):
            job, stream, kind, name = found.groups()
            name = streams[stream].get(job) if stream else name
            if name and not (kind == "copies" and entry.kind == "folder"):
                yield _Written(job, entry._replace(name=name), kind == "copies")


def _number(job: str) -> tuple[int, ...]:
    return tuple(map(int, job.split(".")))
