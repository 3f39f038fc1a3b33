"""The report's figures of each metric against each parameter that varies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kiso_htcondor.accounting import plots
from kiso_htcondor.accounting.rows import JobRows
from kiso_htcondor.accounting.value_axis import ValueAxis
from kiso_htcondor.base.redaction import redact_values

_MOST_METRICS, _MOST_PARAMETERS, _COLUMNS = 12, 9, 3
_MOST_DOTS, _MOST_MEANS = 600, 200


@dataclass(frozen=True)
class MetricPlots:
    figures: dict[str, str]  # by metric
    left_out: list[str]  # metrics and parameters
    sampled: bool


def metric_plots(rows: JobRows) -> MetricPlots:
    jobs = [job for job in rows.jobs if job.state == "succeeded" and job.metrics]
    axes, left_out = {}, []
    for name in rows.parameters if jobs else ():
        values = [job.parameters.get(name, "") for job in jobs]
        shown = {value: redact_values({name: value})[name] for value in dict.fromkeys(values)}
        if len(set(shown.values())) > 1:
            axis = ValueAxis(list(dict.fromkeys(shown.values())))
            axes[name] = axis, np.array([axis.positions[shown[value]] for value in values])
    figures: dict[str, str] = {}
    for metric in rows.metrics if axes else ():
        measured = np.array([_number((job.metrics or {}).get(metric)) for job in jobs])
        if len(figures) == _MOST_METRICS or np.isnan(measured).all():
            left_out.append(metric)
        else:
            figures[metric] = _figure(
                metric, measured, list(islice(axes.items(), _MOST_PARAMETERS))
            )
    return MetricPlots(figures, left_out + list(axes)[_MOST_PARAMETERS:], len(jobs) > _MOST_DOTS)


def _number(value: object) -> float:
    """The axes could not span one near the largest float."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else math.nan


def _figure(
    metric: str,
    measured: plots.Numbers,
    axes: Sequence[tuple[str, tuple[ValueAxis, plots.Numbers]]],
) -> str:
    lines = -(-len(axes) // _COLUMNS)
    figure = Figure(figsize=(plots.WIDTH, 2.6 * lines), layout="constrained")
    grid = figure.subplots(lines, min(max(len(axes), 2), _COLUMNS), sharey=True, squeeze=False)
    known = ~np.isnan(measured)
    for panel, (name, (axis, positions)) in zip(grid.flat, axes, strict=False):
        _draw(panel, positions[known], measured[known], axis)
        axis.label(panel, name)
    for panel in grid.flat[len(axes) :]:
        panel.set_visible(False)
    for first, *_ in grid:
        first.set_ylabel(plots.short_label(metric))
    return plots.data_url(figure)


def _draw(panel: Axes, x: plots.Numbers, y: plots.Numbers, axis: ValueAxis) -> None:
    # A stride could fall in step with the grid, and miss whole values.
    dots = np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]
    panel.plot(x[dots], y[dots], "o", color=plots.GREY, alpha=0.45, markersize=3, markeredgewidth=0)
    values, group = np.unique(x, return_inverse=True)
    if len(values) > _MOST_MEANS:  # then neighbours share one
        group = group * _MOST_MEANS // len(values)
    sizes = np.bincount(group)
    means = np.bincount(group, x) / sizes, np.bincount(group, y) / sizes
    style = "o" if not axis.is_numeric else "o-" if len(sizes) <= 30 else "-"
    panel.plot(*means, style, color=plots.BLUE, markersize=5)
