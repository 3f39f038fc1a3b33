"""Writing the files that a paper's evaluation rests on."""

from __future__ import annotations

import importlib
import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from kiso_htcondor.accounting.awake import NodeHours
from kiso_htcondor.accounting.capacity import Offer, offers_during
from kiso_htcondor.accounting.jobs import Job, iso_time
from kiso_htcondor.accounting.rows import MOST_METRICS, JobRows
from kiso_htcondor.accounting.setup import NodeSetup, Setup
from kiso_htcondor.accounting.summary import Summary, summarise
from kiso_htcondor.accounting.tables import replacing, write_table
from kiso_htcondor.base.redaction import redact
from kiso_htcondor.model.experiment import Kind

FORMAT = 1
_MANAGERS = {Kind.MANAGER.value, Kind.PERSONAL.value}
_PAGE = "kiso_htcondor.accounting.page"
_ATTEMPT_COLUMNS = (
    *("id", "outcome", "exit_code", "signal", "cause", "node", "site", "seconds", "slot_cpus"),
    *("request_cpus", "used_cpus", "request_memory_mb", "used_memory_mb"),
    *("request_disk_kb", "used_disk_kb", "request_gpus", "used_gpus", "pool", "submission"),
    *("input_bytes", "output_bytes", "transfer_seconds"),
)


@dataclass(frozen=True)
class Run:
    id: str | None = None  # None for a pool's whole history
    job: str | None = None  # the submit file or DAG
    arguments: Sequence[str] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)  # paths, to their SHA-256
    succeeded: bool | None = None
    notes: Sequence[str] = ()  # what a reader should know, such as that jobs are missing
    submissions: Sequence[Mapping[str, str] | None] = ()  # the `inputs` of each, if they were kept
    environment: Mapping[str, Any] | None = None  # of the latest submission


def warm_up() -> None:
    """Import the plotting library while the caller waits for jobs."""
    threading.Thread(target=importlib.import_module, args=[_PAGE], name="warm-up").start()


def write_files(folder: Path, jobs: Iterable[Job], setup: Setup, run: Run) -> None:
    """Write `jobs.csv`, `attempts.csv`, `run.json` and `report.html`, each whole or not at all."""
    from kiso_htcondor.accounting.page import render

    rows = JobRows(jobs)
    jobs = rows.jobs
    summary = summarise(jobs)
    setup = _as_it_was(setup, jobs, summary)
    run = replace(run, notes=[*_caveats(setup), *run.notes])
    if rows.metrics_left_out:
        run = replace(run, notes=[*run.notes, f"Only the first {MOST_METRICS} metrics are listed."])
    hours = NodeHours.of(setup.awake, summary)
    document = {
        "format": FORMAT,
        "run": run.id,
        "job": run.job,
        "arguments": [redact(argument) for argument in run.arguments],
        "succeeded": run.succeeded,
        "notes": list(run.notes),
        "summary": _with_iso_times(summary, "began", "ended"),
        "node_hours": hours and {"used": hours.used, "fixed": hours.fixed},
        **{key: value for key, value in asdict(setup).items() if key not in ("awake", "offers")},
        "cores": [_with_iso_times(offer, "since", "until") for offer in setup.offers],
        "inputs": dict(run.inputs),
        "environment": run.environment,
        "submissions": [{"number": n, "inputs": own} for n, own in enumerate(run.submissions, 1)],
    }
    write_table(folder / "jobs.csv", rows.columns, (row.to_json().values() for row in rows))
    columns = ["job", "attempt", "started", "ended", *_ATTEMPT_COLUMNS]
    write_table(folder / "attempts.csv", columns, _attempt_rows(jobs))
    with replacing(folder / "run.json") as file:
        file.write(json.dumps(document, indent=1) + "\n")
    with replacing(folder / "report.html") as file:
        file.write(render(rows, summary, setup, run))


def _as_it_was(setup: Setup, jobs: Sequence[Job], summary: Summary) -> Setup:
    """With the machines and cores of the time from the first submission to the last event."""
    noted = {offer.node for offer in setup.offers}
    others = (n for n in setup.nodes if n.name not in noted)
    known = [*setup.offers, *(Offer(n.name, n.slot_cpus) for n in others if n.slot_cpus)]
    names = {node.name for node in setup.nodes}
    managed = {node.pool for node in setup.nodes if _MANAGERS & set(node.kinds)}
    ours = [a for job in jobs for a in job.attempts if a.pool in managed or a.node in names]
    offers = offers_during(known, ours, summary.began or 0, summary.ended or 0) if jobs else []
    present = {offer.node for offer in offers}
    nodes = [node for node in setup.nodes if not node.left or node.name in present]
    unread = "it has left the pool, and only its jobs tell of it"
    nodes += {
        a.node: NodeSetup(a.node, a.site or "", "", [Kind.EXECUTE.value], unread, pool=a.pool)
        for a in ours
        if a.node in present and a.node not in names
    }.values()
    return replace(setup, nodes=nodes, offers=offers)


def _caveats(setup: Setup) -> Iterator[str]:
    if setup.rehearsal:
        yield (
            "This was a rehearsal. Its nodes were containers that shared one computer's cores and "
            "memory, so its times and resources say nothing of the real machines."
        )
    if estimated := {offer.node for offer in setup.offers if offer.estimated}:
        yield (
            f"For {len(estimated)} machine(s), the cores on offer are estimated: the most that "
            "these jobs held there at once, from the first to the last of them."
        )


def _with_iso_times(record: Summary | Offer, *times: str) -> dict[str, object]:
    return asdict(record) | {key: iso_time(getattr(record, key)) for key in times}


def _attempt_rows(jobs: Iterable[Job]) -> Iterator[list[object]]:
    for job in jobs:
        for position, attempt in enumerate(job.attempts, 1):
            times = iso_time(attempt.started), iso_time(attempt.ended)
            yield [job.id, position, *times, *(getattr(attempt, c) for c in _ATTEMPT_COLUMNS)]
