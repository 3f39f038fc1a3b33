"""Which tasks a sweep's submission runs. A task keeps its number however the grid changes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.model.sweep import Parameters
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.runs.project.project import Project
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.store.sweep_events import SweepEvents

_SLOTS_ASLEEP = 16  # presumed of each node that may sleep, until its pilots run

Values = Sequence[str]


@dataclass(frozen=True)
class Tasks:
    names: Sequence[str]
    values: list[Values | None]  # by number; None for one that has been dropped
    pending: list[int]

    def described(self, run: StoredRun, pool: Pool, project: Project | None) -> dict[str, Any]:
        """For the dispatcher, and for whoever follows it."""
        record = run.record
        assert record.sweep
        there, here, wanted = record.source, record.folder, record.sweep.resources
        if project and project.layout.reaches_out:
            there = str(project.layout.top)
            here = top_folder(record.folder) + there
        scripts = project.folder.originals if project else ()
        return {
            "names": self.names,
            "tasks": self.values,
            "pending": self.pending,
            "folder": record.folder,
            "moved": [there, here],
            "scripts": [name for name in scripts if not name.startswith(".kiso-")],
            "slots": _SLOTS_ASLEEP * len(pool.scaled),
            "timeout": wanted.timeout,
            "requests": {
                "request_cpus": wanted.cpus or 1,
                "request_memory_mb": wanted.memory_mb,
                "request_disk_kb": wanted.disk_mb and 1024 * wanted.disk_mb,
                "request_gpus": wanted.gpus,
            },
        }


def first_tasks(parameters: Parameters) -> Tasks:
    return Tasks(parameters.names, list(parameters.tasks()), list(range(parameters.count)))


def tasks_again(
    events: SweepEvents, parameters: Parameters | None, incomplete: Collection[str]
) -> Tasks:
    """Those that did not succeed, and the new ones. Without `parameters`, none is new."""
    known = [events.jobs.get(str(number)) for number in range(events.numbers_taken)]
    values: list[Values | None] = [task.parameter_values if task else None for task in known]
    names = next(filter(None, known)).parameter_names
    again = {
        number
        for number, task in enumerate(known)
        if task and (task.state != "succeeded" or task.id in incomplete)
    }
    if not parameters:
        return Tasks(names, values, sorted(again))
    if sorted(parameters.names) != sorted(names):
        message = (
            f"its parameters were {listed(names, 10)}, and are now {listed(parameters.names, 10)}"
        )
        fix = "Change only their values, or start a new sweep."
        raise InputError([Problem(Place(f"run {events.run.id}"), message, fix)])
    unmatched = defaultdict[Values | None, deque[int]](deque)
    for number, own in enumerate(values):
        unmatched[own].append(number)
    order, pending = list(map(parameters.names.index, names)), []
    for given in parameters.tasks():
        own = tuple(given[column] for column in order)
        if not unmatched.get(own):
            pending.append(len(values))
            values.append(own)
        elif (number := unmatched[own].popleft()) in again:
            pending.append(number)
    for number in again.difference(pending):
        values[number] = None
    return Tasks(names, values, sorted(pending))
