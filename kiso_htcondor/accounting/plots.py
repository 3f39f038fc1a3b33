"""The report's figures, as data URLs of SVG. Their size does not grow with the number of jobs."""

from __future__ import annotations

import base64
import contextlib
import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import matplotlib.backends.backend_svg  # now, so that `warm_up` covers it
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from kiso_htcondor.accounting.awake import NodeHours
from kiso_htcondor.accounting.capacity import Offer
from kiso_htcondor.accounting.jobs import Attempt, Job
from kiso_htcondor.accounting.summary import Summary

Numbers = NDArray[np.float64]

# From Okabe and Ito's palette, which colour-blind readers tell apart.
BLUE, RED, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#e69f00", "#009e73", "#777777"
_COLOURS = {"succeeded": BLUE, "running": GREEN, "interrupted": ORANGE, "failed": RED}
_MOST_BARS = 1500  # past this the timeline shades each node's row instead
_MOST_LANES = 160
_MOST_LABELS = 48
_STEPS = 500
WIDTH = 9.6
_DASHED: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,  # a node's name may hold a $
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}


@contextlib.contextmanager
def own_style() -> Iterator[None]:
    """Keep a notebook's settings out of the figures, and ours out of the notebook."""
    defaults: dict[Any, Any] = {
        k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"
    }
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        yield


class TimeAxis:
    """From the first submission to the last event, in a unit that suits."""

    def __init__(self, summary: Summary) -> None:
        self._began, seconds = summary.began or 0.0, max(summary.makespan_seconds, 1.0)
        self._unit, self._name = unit_for(seconds)
        self.length = seconds / self._unit
        self.edges: Numbers = np.linspace(0, self.length, _STEPS + 1)

    def spans(self, pairs: Sequence[tuple[float, float | None]]) -> tuple[Numbers, Numbers]:
        """What has not ended reaches to the axis's end."""
        times = (np.array(pairs, dtype=float).reshape(-1, 2) - self._began) / self._unit
        return times[:, 0], np.maximum(times[:, 0], np.nan_to_num(times[:, 1], nan=self.length))

    def of(self, attempts: Sequence[Attempt]) -> tuple[Numbers, Numbers]:
        return self.spans([(attempt.started, attempt.ended) for attempt in attempts])

    def load(self, starts: Numbers, ends: Numbers, weights: Sequence[float]) -> Numbers:
        """The mean, over each step, of the weights of the spans that are open."""
        times = np.concatenate([[0], starts, ends, [self.length]])
        changes = np.concatenate([[0], weights, np.negative(weights), [0]])
        order = np.argsort(times, kind="stable")
        areas = np.cumsum(changes[order])[:-1] * np.diff(times[order])
        integral = np.interp(self.edges, times[order], np.concatenate([[0], np.cumsum(areas)]))
        return np.asarray(np.diff(integral) / np.diff(self.edges))

    def label(self, axes: Axes) -> None:
        axes.set(xlim=(0, self.length), xlabel=f"{self._name} since the first submission")


def unit_for(seconds: float) -> tuple[int, str]:
    units = ((86400, "days"), (3600, "hours"), (60, "minutes"))
    return next((unit for unit in units if seconds >= 3 * unit[0]), (1, "seconds"))


def timeline(by_node: Mapping[str, Sequence[Attempt]], axis: TimeAxis) -> tuple[str, bool]:
    """Return the figure, and whether it has a bar for each attempt."""
    few = sum(map(len, by_node.values())) <= _MOST_BARS
    lanes = [_lanes(*axis.of(attempts)) for attempts in by_node.values()] if few else []
    heights = [max(own, default=0) + 1 for own in lanes]
    bars = few and sum(heights) <= _MOST_LANES
    rows = sum(heights) * 0.14 + len(heights) * 0.12 if bars else len(by_node) * 0.3
    names = [short_label(name) for name in by_node]
    left = 0.3 + 0.085 * max(8, *map(len, names))
    figure, [axes] = new_figure(min(max(rows, 0.7), 9.0), left=left)
    draw = _draw_bars if bars else _draw_shades
    middles, legend = draw(axes, list(by_node.values()), lanes, axis)
    every = -(-len(names) // _MOST_LABELS)
    axes.set_yticks(middles[::every], names[::every])
    axes.tick_params(axis="y", length=0)
    axis.label(axes)
    _legend(axes, [Patch(color=colour, label=label) for label, colour in legend.items()])
    return data_url(figure), bars


def short_label(name: str) -> str:
    """XML has no way to write a control character."""
    name = "".join(character if character.isprintable() else "\ufffd" for character in name)
    return name if len(name) <= 30 else f"{name[:14]}…{name[-15:]}"


def _lanes(starts: Numbers, ends: Numbers) -> list[int]:
    """Give attempts that overlap different lanes."""
    lanes = [0] * len(starts)
    free_at: list[float] = []
    for index in np.lexsort((ends, starts)):
        lane = next((n for n, free in enumerate(free_at) if free <= starts[index]), len(free_at))
        # One that took no time must not lie under the next.
        free_at[lane : lane + 1] = [max(ends[index], starts[index] + 1e-9)]
        lanes[index] = lane
    return lanes


def _kind(attempt: Attempt) -> str:
    return attempt.outcome if attempt.outcome in _COLOURS else "interrupted"


def _draw_bars(
    axes: Axes, nodes: list[Sequence[Attempt]], lanes: list[list[int]], axis: TimeAxis
) -> tuple[list[float], dict[str, str]]:
    top, middles, thinnest = 0.0, [], axis.length / 200
    for attempts, own in zip(nodes, lanes, strict=True):
        bars = defaultdict(list)
        for attempt, lane, start, end in zip(attempts, own, *axis.of(attempts), strict=True):
            span = min(start, axis.length - thinnest), max(end - start, thinnest)
            bars[lane, _kind(attempt)].append(span)
        for (lane, kind), spans in bars.items():
            style: dict[str, Any] = {"facecolor": _COLOURS[kind], "edgecolor": "white"}
            axes.broken_barh(spans, (top + lane, 0.9), linewidth=0.4, **style)
        height = max(own, default=0) + 1
        middles.append(top + height / 2)
        top += height + 0.8
        axes.axhline(top - 0.45, color="#dddddd", linewidth=0.6)
    axes.set_ylim(top - 0.45, -0.4)
    kinds = {_kind(attempt) for attempts in nodes for attempt in attempts}
    return middles, {kind: colour for kind, colour in _COLOURS.items() if kind in kinds}


def _draw_shades(
    axes: Axes, nodes: list[Sequence[Attempt]], _: list[list[int]], axis: TimeAxis
) -> tuple[list[float], dict[str, str]]:
    """Of a node's eight rows of pixels, five show its load and two its attempts that went wrong."""
    picture = np.zeros((len(nodes), 8, _STEPS, 4))
    for row, attempts in zip(picture, nodes, strict=True):
        starts, ends = axis.of(attempts)
        load = axis.load(starts, ends, [1.0] * len(attempts))
        row[:5] = to_rgba(BLUE)
        row[:5, :, 3] = np.clip(load / (load.max() or 1), 0, 1)
        wrong = np.array([a.outcome not in ("succeeded", "running") for a in attempts], dtype=bool)
        bad, every = (np.histogram(times, axis.edges)[0] for times in (ends[wrong], ends))
        row[5:7] = to_rgba(RED)
        row[5:7, :, 3] = np.where(bad > 0, 0.25 + 0.75 * bad / np.maximum(every, 1), 0)
    extent = (0, axis.length, len(nodes), 0)
    axes.imshow(picture.reshape(-1, _STEPS, 4), extent=extent, aspect="auto", interpolation="none")
    legend = {"running attempts": BLUE, "failed or interrupted": RED}
    return [number + 0.4 for number in range(len(nodes))], legend


def utilisation(jobs: Sequence[Job], offers: Sequence[Offer], axis: TimeAxis) -> str:
    figure, (busy, progress) = new_figure(2.1, columns=2)
    attempts = [attempt for job in jobs for attempt in job.attempts]
    load = axis.load(*axis.of(attempts), [attempt.cores for attempt in attempts])
    busy.stairs(load, axis.edges, fill=True, color=BLUE, label="held by these jobs")
    spans = axis.spans([(offer.since, offer.until) for offer in offers])
    offered = axis.load(*spans, [offer.cores for offer in offers])
    if offers:
        busy.stairs(offered, axis.edges, baseline=None, label="offered by the pool", **_DASHED)
    _label_counts(busy, axis, "cores", max(offered.max(), load.max()))
    moments = {
        "submitted": (GREY, [job.submitted for job in jobs]),
        "succeeded": (BLUE, [job.ended for job in jobs if job.state == "succeeded"]),
        "failed": (RED, [job.ended for job in jobs if job.state == "failed"]),
    }
    for label, (colour, times) in moments.items():
        known, _ = axis.spans([(time, None) for time in times if time])
        if len(known):
            reached = np.searchsorted(np.sort(known), axis.edges + axis.length * 1e-9)
            progress.step(axis.edges, reached, where="post", color=colour, label=label)
    _label_counts(progress, axis, "jobs", len(jobs))
    return data_url(figure)


def nodes_awake(hours: NodeHours, axis: TimeAxis) -> str:
    figure, [axes] = new_figure(1.7)
    load = axis.load(*axis.spans(hours.spans), [1.0] * len(hours.spans))
    axes.stairs(load, axis.edges, fill=True, color=BLUE, label="awake")
    axes.axhline(hours.nodes, label="a fixed pool", **_DASHED)
    _label_counts(axes, axis, "nodes", hours.nodes)
    return data_url(figure)


def _label_counts(axes: Axes, axis: TimeAxis, what: str, most: float) -> None:
    axes.set(ylabel=what, ylim=(0, 1.08 * max(most, 1)))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axis.label(axes)
    _legend(axes, axes.get_legend_handles_labels()[0])


def histograms(panels: Sequence[tuple[str, Sequence[float], float | None]]) -> str:
    """Each panel has its axis's label, the values, and a value to mark as the whole request."""
    figure, row = new_figure(1.7, columns=len(panels))
    for axes, (label, values, mark) in zip(row, panels, strict=True):
        right = max(*values, mark or 0) or 1
        counts, edges = np.histogram(values, 40, (0, right))
        axes.stairs(counts, edges, fill=True, color=BLUE)
        if mark:
            axes.axvline(mark, **_DASHED)
        axes.set(xlabel=label, xlim=(0, right * 1.04))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    row[0].set_ylabel("jobs")
    return data_url(figure)


def new_figure(height: float, columns: int = 1, left: float = 0.9) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, in inches, because a layout engine draws everything twice."""
    whole = height + 0.9
    figure = Figure(figsize=(WIDTH, whole))
    figure.subplots_adjust(left=left / WIDTH, right=0.98, wspace=0.27)
    figure.subplots_adjust(bottom=0.55 / whole, top=1 - 0.35 / whole)
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def _legend(axes: Axes, handles: Sequence[Any]) -> None:
    if handles:
        axes.legend(handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderpad=0)


def data_url(figure: Figure) -> str:
    """As an image, a figure can be saved for a paper, and nothing in it can run."""
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None})
    svg = text.getvalue().encode(errors="replace")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
