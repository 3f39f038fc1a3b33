"""Drawing a chart for a paper. Series differ in mark, line and lightness, so grey print works."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from kiso_htcondor.accounting import plots
from kiso_htcondor.accounting.value_axis import ValueAxis
from kiso_htcondor.model.study import NODES
from kiso_htcondor.studies.series import Chart, Series

STYLES = (
    ("#000000", "o", "-"),
    ("#d55e00", "s", "--"),
    ("#1c4fa8", "^", "-."),
    ("#7ab8d9", "D", (0, (5, 1, 1, 1, 1, 1))),
    ("#10603c", "v", (0, (8, 2))),
    ("#e69f00", "P", (0, (2, 1))),
)
_MOST_PANELS, _COLUMNS = 12, 3
_DODGE_POINTS = 3.5

Panel = dict[int, tuple[tuple[str, ...], Series]]  # by style


def draw(chart: Chart, values: Sequence[str]) -> tuple[Figure, int]:
    """Return it with how many series it has no room for. `values` are those across it."""
    panels, axis = _panels(chart), ValueAxis(values)
    shown = panels[:_MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    rows = -(-len(shown) // columns)
    has_legend = len(chart.series) > 1 or chart.ideal
    size = 1.0 + 3.1 * columns, (2.9 + 0.35 * bool(has_legend)) * rows
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, panel in zip(grid.flat, shown, strict=False):
        axis.label(axes, "Execute nodes" if chart.across == NODES else chart.across)
        for number, (style, (key, series)) in enumerate(sorted(panel.items())):
            shift = (number - (len(panel) - 1) / 2) * _DODGE_POINTS
            _draw_series(axes, series, axis, STYLES[style], shift, "".join(key[-1:]))
        if chart.ideal:
            across = np.geomspace(min(axis.positions.values()), max(axis.positions.values()))
            ideal = [chart.ideal(nodes) for nodes in across]
            axes.plot(across, ideal, ":", color=plots.GREY, linewidth=1, label="ideal", zorder=1)
        _finish(axes, key[:-1])
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    for first, *_ in grid:
        first.set_ylabel(plots.short_label(chart.label))
    if chart.key == "speed-up" and axis.is_log:  # so that the ideal is a straight line
        grid[0][0].set_yscale("log", base=2)
        grid[0][0].yaxis.set_major_formatter("{x:g}")
    elif chart.from_zero:  # a wide interval may reach below it, where no time lies
        grid[0][0].set_ylim(0, 1.05 * grid[0][0].get_ylim()[1])
    return figure, sum(map(len, panels[_MOST_PANELS:]))


def _panels(chart: Chart) -> list[Panel]:
    """The last of the other names makes the series, and the rest make the panels."""
    lasts = dict.fromkeys(key[-1:] for key in chart.series)
    numbers = {last: number for number, last in enumerate(lasts)}
    panels: dict[object, Panel] = {}
    for key, series in chart.series.items():
        part, style = divmod(numbers[key[-1:]], len(STYLES))
        panels.setdefault((key[:-1], part), {})[style] = key, series
    return list(panels.values())


def _draw_series(
    axes: Axes, series: Series, axis: ValueAxis, style: tuple[Any, ...], shift: float, label: str
) -> None:
    colour, marker, line = style
    points = sorted(((axis.positions[v], point) for v, point in series.items()), key=lambda p: p[0])
    dots = np.array([(x, y) for x, point in points for y in point.repetitions])
    bars = [(x, *point.estimate.interval) for x, point in points if point.estimate.interval]
    bar_ends = [(x, y) for x, *ends in bars for y in ends]
    axes.update_datalim([*dots, *bar_ends])
    axes.autoscale_view()
    # In points, so that series stand side by side on any scale.
    beside = axes.transData + ScaledTranslation(shift / 72, 0, axes.figure.dpi_scale_trans)
    common: dict[str, Any] = {"color": colour, "transform": beside}
    if len(dots) > len(points):
        axes.plot(*dots.T, marker, markersize=2.5, alpha=0.5, markeredgewidth=0, zorder=4, **common)
    for x, low, high in bars:
        axes.plot([x, x], [low, high], "_-", linewidth=0.9, markersize=5, **common)
    axes.plot(
        [x for x, _ in points],
        [point.estimate.value for _, point in points],
        marker=marker,
        markersize=6.5 if len(points) <= 30 else 3.5,
        markerfacecolor="white",
        linestyle=line if axis.is_numeric else "",
        linewidth=1.2,
        label=plots.short_label(label) or None,
        **common,
    )


def _finish(axes: Axes, shared: Sequence[str]) -> None:
    axes.grid(axis="y", color="#e5e5e5", linewidth=0.6)
    axes.margins(x=0.08)
    lines = [line for line in axes.get_lines() if not str(line.get_label()).startswith("_child")]
    if lines:
        labels = [str(line.get_label()) for line in lines]
        axes.legend(
            *(lines, labels),
            title=", ".join(map(plots.short_label, shared)) or None,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=2 if max(map(len, labels)) <= 16 else 1,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            borderpad=0,
            handlelength=3,
        )
