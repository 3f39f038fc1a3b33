"""What one folder of results measured, read from its record alone."""

from __future__ import annotations

import csv
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.base.state import parse_state
from kiso_htcondor.model.study import NODES, SETTING
from kiso_htcondor.runs.project.arguments import assignments
from kiso_htcondor.studies.basis import is_input
from kiso_htcondor.studies.folder import InstanceNote, read_note

_TRUTHS = {"True": 1.0, "False": 0.0}


@dataclass(frozen=True)
class Measurement:
    folder: Path
    run: str | None
    succeeded: bool
    summary: dict[str, Any]  # with dotted names for what is nested
    metrics: dict[str, float]  # by column: the mean of the jobs that succeeded
    traits: dict[str, str]  # in which it may differ from a run that no study made
    inputs: dict[str, str]  # its files' digests, and its packages' versions
    note: InstanceNote | None
    rehearsal: bool
    resumed: bool


def read_measurement(folder: Path) -> Measurement:
    path = folder / "run.json"
    try:
        record, note = parse_state(path.read_text("utf-8"), str(path)), read_note(folder)
        summary = dict(_flat(record["summary"]))
        summary = {"makespan_seconds": float(summary["makespan_seconds"]), **summary}
        inputs, traits = _inputs(record), _traits(record)
        path = folder / "jobs.csv"
        metrics, constants = _from_jobs(path)
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        csv.Error,
        StepError,
    ) as error:
        reason = getattr(error, "strerror", "") or getattr(error, "cause", "") or repr(error)
        fix = "Fetch that run again, or leave its folder out."
        raise InputError(
            [Problem(Place(str(path)), f"it cannot be read: {reason}", fix)]
        ) from error
    succeeded = bool(record.get("succeeded")) and not (note and note.cause)
    return Measurement(
        *(folder, record.get("run"), succeeded, summary, metrics, traits | constants, inputs, note),
        rehearsal=bool(record.get("rehearsal")),
        resumed=len(record.get("submissions", ())) > 1,
    )


def short_digest(inputs: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:8]


def _flat(summary: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in summary.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        elif value is not None:
            yield name, value


def _inputs(record: Mapping[str, Any]) -> dict[str, str]:
    packages = (record.get("environment") or {}).get("packages", ())
    files = {n: d for n, d in record["inputs"].items() if is_input(n, record["experiment_file"])}
    return files | {f"the package {each['name']}": each["version"] for each in packages}


def _traits(record: Mapping[str, Any]) -> dict[str, str]:
    workers = (n for n in record["nodes"] if {"execute", "personal"} & set(n["kinds"]))
    traits = {"job": str(record["job"]), NODES: str(sum(not n.get("left") for n in workers))}
    settings = defaultdict(list)
    for entries in (record["experiment"].get("deployment") or {}).values():
        for entry in entries if isinstance(entries, list) else ():
            own = entry.get("config") or {}
            for name, value in own.items() if isinstance(own, dict) else ():
                settings[SETTING + name].append(str(value))
    traits |= {name: ", ".join(dict.fromkeys(values)) for name, values in settings.items()}
    return traits | assignments(record["arguments"])


def _from_jobs(path: Path) -> tuple[dict[str, float], dict[str, str]]:
    """Return each metric's mean, and the parameters that all its jobs share."""
    totals, counts = defaultdict[str, float](float), defaultdict[str, int](int)
    constants: dict[str, str] | None = None
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # `arguments` may be long
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        columns = reader.fieldnames or ()
        if "state" not in columns:
            raise ValueError("it has no column `state`")
        metrics = [name for name in columns if name.startswith("metric.")]
        for row in reader:
            if constants is None:
                constants = {name: row[name] for name in columns if name.startswith("param.")}
            constants = {name: value for name, value in constants.items() if row[name] == value}
            for name in metrics if row["state"] == "succeeded" else ():
                if (number := _number(row[name])) is not None:
                    totals[name] += number
                    counts[name] += 1
    means = {name: totals[name] / counts[name] for name in metrics if counts[name]}
    return means, {name.removeprefix("param."): value for name, value in (constants or {}).items()}


def _number(cell: str) -> float | None:
    try:
        return _TRUTHS[cell] if cell in _TRUTHS else float(cell)
    except ValueError:
        return None
