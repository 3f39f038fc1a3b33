"""An axis for values that were typed as text: by size if all are numbers, or else in order."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from kiso_htcondor.accounting.plots import short_label
from kiso_htcondor.accounting.tables import NUMBER

_MOST_TICKS = 10
_LETTERS_ACROSS = 36


class ValueAxis:
    def __init__(self, values: Sequence[str]) -> None:
        """The values differ from one another."""
        numbers = sorted(
            {float(v) for v in values if NUMBER.fullmatch(v) and abs(float(v)) < 1e300}
        )
        self.is_numeric = len(numbers) == len(values)
        self.positions = {
            value: float(value if self.is_numeric else place) for place, value in enumerate(values)
        }
        steps = [b - a for a, b in pairwise(numbers)] if self.is_numeric else []
        self.is_log = len(steps) > 1 and numbers[0] > 0 and max(steps) >= 8 * min(steps)
        self.is_log &= bool(steps) and numbers[-1] >= 16 * numbers[0]

    def label(self, axes: Axes, name: str) -> None:
        axes.set_xlabel(short_label(name))
        if self.is_log:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        values = sorted(self.positions, key=self.positions.__getitem__)
        if self.is_numeric and len(values) > _MOST_TICKS:
            if self.is_log:
                axes.xaxis.set_major_formatter("{x:g}")
            return
        ticks = values[:: -(-len(values) // _MOST_TICKS)]
        axes.set_xticks([self.positions[value] for value in ticks], map(short_label, ticks))
        if sum(len(short_label(value)) + 2 for value in ticks) > _LETTERS_ACROSS:
            for text in axes.get_xticklabels():
                text.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
        if not self.is_numeric:
            axes.set_xlim(-0.5, len(values) - 0.5)
