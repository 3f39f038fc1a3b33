"""The rows of `jobs.csv`, whose columns follow the jobs' parameters and metrics."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import islice
from typing import overload

from kiso_htcondor.accounting.jobs import Job, JobRow

MOST_METRICS = 1000


class JobRows(Sequence[JobRow]):
    """Each is made when it is asked for, since a sweep may have a million."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.jobs = list(jobs)
        shapes = dict.fromkeys(job.parameter_names for job in self.jobs)
        self.parameters = dict.fromkeys(name for names in shapes for name in names)
        named = dict.fromkeys(name for job in self.jobs for name in job.metrics or ())
        self.metrics = dict.fromkeys(islice(named, MOST_METRICS))
        self.metrics_left_out = len(named) - len(self.metrics)

    @cached_property
    def columns(self) -> list[str]:
        if self.jobs:
            return list(self[0].to_json())
        return [each.name for each in fields(JobRow) if not each.kw_only]

    def __len__(self) -> int:
        return len(self.jobs)

    @overload
    def __getitem__(self, index: int) -> JobRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[JobRow]: ...
    def __getitem__(self, index: int | slice) -> JobRow | list[JobRow]:
        if isinstance(index, slice):
            return list(map(self._row, self.jobs[index]))
        return self._row(self.jobs[index])

    def __iter__(self) -> Iterator[JobRow]:
        return map(self._row, self.jobs)

    def _row(self, job: Job) -> JobRow:
        row = job.row()
        if list(row.params) == list(self.parameters) and not self.metrics:
            return row
        metrics = {name: row.metrics.get(name) for name in self.metrics}
        return replace(row, params=self.parameters | row.params, metrics=metrics)
