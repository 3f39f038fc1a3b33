"""`report.html`. Importing this loads the plotting library, which takes half a second."""

from __future__ import annotations

import heapq
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from urllib.parse import quote

import jinja2

from kiso_htcondor.accounting import plots
from kiso_htcondor.accounting.awake import NodeHours
from kiso_htcondor.accounting.capacity import totals
from kiso_htcondor.accounting.causes import group_by_cause, group_by_last_words
from kiso_htcondor.accounting.files import Run
from kiso_htcondor.accounting.jobs import Attempt, Job, iso_time
from kiso_htcondor.accounting.metric_plots import metric_plots
from kiso_htcondor.accounting.rows import JobRows
from kiso_htcondor.accounting.setup import NodeSetup, Setup
from kiso_htcondor.accounting.summary import Spread, Summary, core_seconds, in_pools
from kiso_htcondor.base.redaction import redact

_MOST_CAUSES = 20
_MOST_JOBS = 50
_MOST_FOLDED = 2000  # in a list that opens on a click


@dataclass(frozen=True)
class _Resource:
    name: str
    unit: str
    asked: Spread | None
    used: Spread | None
    percentages: list[float]  # used of requested, for each job that has both


@dataclass(frozen=True)
class _NodeWork:
    name: str
    site: str | None
    pool: str | None
    outcomes: Counter[str]
    core_seconds: float
    seconds: Spread | None


@dataclass(frozen=True)
class _Transfers:
    input_bytes: int
    output_bytes: int
    seconds: float

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> _Transfers | None:
        keys = ("input_bytes", "output_bytes", "transfer_seconds")
        totals = [sum(filter(None, map(attrgetter(key), attempts))) for key in keys]
        return cls(*totals) if totals[0] else None  # a task's inputs are its pilot's


def render(rows: JobRows, summary: Summary, setup: Setup, run: Run) -> str:
    jobs = rows.jobs
    by_node = _by_node(jobs, setup)
    resources = list(_resources([job.current for job in jobs if job.state == "succeeded"]))
    figures, bars, hours = {}, True, NodeHours.of(setup.awake, summary)
    if summary.attempts:
        axis = plots.TimeAxis(summary)
        with plots.own_style():
            figures["timeline"], bars = plots.timeline(by_node, axis)
            figures["utilisation"] = plots.utilisation(jobs, setup.offers, axis)
            if hours:
                figures["awake"] = plots.nodes_awake(hours, axis)
            if panels := list(_panels(jobs, summary, resources)):
                figures["resources"] = plots.histograms(panels)
    with plots.own_style():
        metrics = metric_plots(rows)
    causes = group_by_cause(jobs)
    nodes = {node.name: node for node in setup.nodes}
    pools = {attempt.pool for attempts in by_node.values() for attempt in attempts}
    pools |= {node.pool for node in setup.nodes}
    # Guests and other people's pools are not among the cores that are offered.
    at_home = core_seconds(a for name in nodes.keys() & by_node.keys() for a in by_node[name])
    longest = heapq.nlargest(10, jobs, key=lambda job: job.seconds or 0)
    return template(Path(__file__).with_name("report.html.j2")).render(
        run=run,
        setup=setup,
        summary=summary,
        offered=sum(each.cores * (each.until - each.since) for each in setup.offers if each.until),
        cores=totals(setup.offers),
        at_home=at_home,
        several_pools=len(pools - {None}) > 1,
        figures=figures,
        metrics=metrics,
        noun="task" if jobs and jobs[0].task is not None else "job",
        bars=bars,
        hours=hours,
        causes=[
            (group, Counter(job.node for job in group), _examples(group))
            for group in causes[:_MOST_CAUSES]
        ],
        further_causes=causes[_MOST_CAUSES:],
        resources=resources,
        work=[_work(name, nodes.get(name), attempts) for name, attempts in by_node.items()],
        all_listed=len(jobs) <= _MOST_JOBS,
        listed=jobs if len(jobs) <= _MOST_JOBS else longest,
        folded=jobs[:_MOST_FOLDED] if len(jobs) > _MOST_JOBS and run.id else (),
        transfers=_Transfers.of([a for attempts in by_node.values() for a in attempts]),
    )


def _examples(group: Sequence[Job]) -> list[Job]:
    return [first for first, *_ in group_by_last_words(j for j in group if j.last_words)][:3]


def _by_node(jobs: Sequence[Job], setup: Setup) -> dict[str, list[Attempt]]:
    """A node that offers slots has its row even if it ran nothing, which is worth seeing."""
    by_node: dict[str, list[Attempt]] = {node.name: [] for node in setup.nodes if node.slot_cpus}
    for job in jobs:
        for attempt in job.attempts:
            by_node.setdefault(attempt.node or "unknown", []).append(attempt)
    return dict(sorted(by_node.items(), key=lambda item: _in_counting_order(item[0])))


def _in_counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _work(name: str, node: NodeSetup | None, attempts: Sequence[Attempt]) -> _NodeWork:
    return _NodeWork(
        name,
        node.site if node else attempts[0].site,
        node.pool if node else ", ".join(sorted({a.pool for a in attempts if a.pool})),
        Counter(attempt.outcome for attempt in attempts),
        core_seconds(attempts),
        Spread.of(attempt.seconds for attempt in attempts if attempt.outcome == "succeeded"),
    )


def _resources(attempts: Sequence[Attempt]) -> Iterator[_Resource]:
    for name, unit, key, scale in (
        ("CPU", "cores", "cpus", 1),
        ("Memory", "MB", "memory_mb", 1),
        ("Disk", "MB", "disk_kb", 1024),
        ("GPU", "GPUs", "gpus", 1),
    ):
        pairs = [
            (asked / scale, None if used is None else used / scale)
            for asked, used in map(attrgetter(f"request_{key}", f"used_{key}"), attempts)
            if asked
        ]
        if pairs:
            yield _Resource(
                name,
                unit,
                Spread.of(asked for asked, _ in pairs),
                Spread.of(used for _, used in pairs),
                [100 * used / asked for asked, used in pairs if used is not None],
            )


def _panels(
    jobs: Sequence[Job], summary: Summary, resources: Sequence[_Resource]
) -> Iterator[tuple[str, list[float], float | None]]:
    # One job makes no distribution.
    if summary.seconds and summary.states["succeeded"] > 1:
        unit, name = plots.unit_for(summary.seconds.most)
        seconds = [job.seconds or 0 for job in jobs if job.state == "succeeded"]
        yield f"run time, {name}", [value / unit for value in seconds], None
        for resource in resources:
            if resource.percentages:
                yield f"{resource.name}, % of request", resource.percentages, 100


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def _amount(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 3):.3g}"


def template(path: Path) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters |= {
        "duration": _duration,
        "amount": _amount,
        "iso_time": iso_time,
        "redact": redact,
        "in_pools": in_pools,
        "link": lambda path: quote(os.fsencode(path)),
    }
    return environment.get_template(path.name)
