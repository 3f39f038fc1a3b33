"""Runs side by side: what varied between them, their rows, and what a reader must know."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kiso_htcondor.base.redaction import redact_values
from kiso_htcondor.load.report import listed
from kiso_htcondor.studies.folder import instance_number
from kiso_htcondor.studies.measurements import Measurement, short_digest


@dataclass(frozen=True)
class ComparedRun:
    instance: int
    repetition: int
    values: dict[str, str]  # of what varied
    measured: Measurement


@dataclass(frozen=True)
class Comparison:
    title: str
    varied: dict[str, list[str]]  # each name's values, in the order to show them
    runs: list[ComparedRun]
    notes: list[str]

    def rows(self, seen_from: Path) -> list[dict[str, Any]]:
        """Each has every column. One of ours makes way for a varied name that is the same."""
        summary = dict.fromkeys(name for run in self.runs for name in run.measured.summary)
        metrics = dict.fromkeys(name for run in self.runs for name in run.measured.metrics)

        def row(run: ComparedRun) -> dict[str, Any]:
            own, note = run.measured, run.measured.note
            first = {"instance": run.instance, "repetition": run.repetition}
            means = {name: m if math.isfinite(m) else str(m) for name, m in own.metrics.items()}
            rest = summary | own.summary | metrics | means | {"run": own.run}
            rest |= {"other_jobs": note and note.other_jobs, "project": short_digest(own.inputs)}
            rest["folder"] = os.path.relpath(own.folder, seen_from)
            cells = self._ours(first | {"succeeded": own.succeeded})
            return cells | run.values | self._ours(rest)

        return list(map(row, self.runs))

    def _ours(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        return {"summary." * (name in self.varied) + name: cell for name, cell in cells.items()}


def of_study(
    name: str, vary: Mapping[str, Sequence[str]], runs: Sequence[Measurement]
) -> Comparison:
    """The study has seen to it that their files are the same. Their packages may not be."""
    compared = [
        ComparedRun(
            instance_number(run.folder) or 0, note.repetition, _shown(vary, note.values), run
        )
        for run in runs
        if (note := run.note)
    ]
    varied = {
        n: list(dict.fromkeys(redact_values({n: v})[n] for v in vs)) for n, vs in vary.items()
    }
    packages = [name for name in _differing([run.inputs for run in runs]) if " package " in name]
    compared.sort(key=lambda run: run.instance)
    return Comparison(name, varied, compared, list(_notes(runs, packages)))


def of_folders(runs: Sequence[Measurement]) -> Comparison:
    """What varied is what their studies say, and whatever else tells them apart."""
    changed = _differing([run.inputs for run in runs])
    studies = {run.note and run.note.study for run in runs}
    traits = [_traits(run, is_one_study=len(studies) == 1) for run in runs]
    names = _differing(traits)
    projects = [short_digest({n: run.inputs.get(n, "") for n in changed}) for run in runs]
    combinations = [tuple(own.get(name, "") for name in names) for own in traits]
    if len(set(zip(combinations, projects, strict=True))) > len(set(combinations)):
        names.append("project")  # or they would pass for repetitions
        for own, run in zip(traits, runs, strict=True):
            own["project"] = short_digest(run.inputs)
    repetitions, compared = Counter[tuple[str, ...]](), []
    for number, (run, own) in enumerate(zip(runs, traits, strict=True)):
        values = _shown(names, own)
        compared.append(ComparedRun(number, repetitions[tuple(values.values())], values, run))
        repetitions[tuple(values.values())] += 1
    varied = {name: list(dict.fromkeys(run.values[name] for run in compared)) for name in names}
    title = str(*studies) if len(studies) == 1 and all(studies) else "Comparison"
    return Comparison(title, varied, compared, list(_notes(runs, changed)))


def _traits(run: Measurement, *, is_one_study: bool) -> dict[str, str]:
    traits = {"rehearsal": str(run.rehearsal)}
    if not run.note:
        return run.traits | traits
    return ({} if is_one_study else {"study": run.note.study}) | run.note.values | traits


def _shown(names: Iterable[str], values: Mapping[str, str]) -> dict[str, str]:
    return dict(redact_values({name: values.get(name, "") for name in names}))


def _differing(mappings: Sequence[Mapping[str, str]]) -> list[str]:
    first, differing = mappings[0] if mappings else {}, set[str]()
    for other in mappings:
        differing.update(name for name, _ in first.items() ^ other.items())
    return list(dict.fromkeys(name for each in mappings for name in each if name in differing))


def _notes(runs: Sequence[Measurement], changed: Sequence[str]) -> Iterator[str]:
    if any(run.rehearsal for run in runs):
        yield (
            "This was a rehearsal. Its nodes were containers that shared one computer, so its "
            "times say nothing of the real machines."
        )
    if failed := sum(not run.succeeded for run in runs):
        yield f"{failed} run(s) failed. They are in the table, and in no mean or figure."
    if shared := sum(bool(run.note and run.note.other_jobs) for run in runs):
        yield f"Other jobs shared the pool with {shared} run(s): see the column other_jobs."
    if resumed := sum(run.resumed for run in runs):
        yield f"{resumed} run(s) were resumed, so their makespan includes the pause."
    if changed:
        yield f"The runs' projects differ in {listed(changed)}: see the column project."
