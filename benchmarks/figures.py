"""Collects the timings, and prints their medians, ranges and ratios."""

import statistics
import sys
import time
from collections import defaultdict

from kiso_htcondor.base.table import Table

_figures = defaultdict(list)


def record(work, who, value):
    _figures[work, who].append(value)
    print(f"{work}, {who}: {value:.2f}", file=sys.stderr, flush=True)


def timed(work, who, action, unit=1):
    started = time.monotonic()
    action()
    record(work, who, (time.monotonic() - started) * unit)


def summary():
    def spread(values):
        return f"{statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"

    contenders = [*dict.fromkeys(["ours", *(who for _, who in _figures)])]
    rows = []
    for work in dict.fromkeys(work for work, _ in _figures):
        ours, *others = (_figures.get((work, who)) for who in contenders)
        ratios = [
            values and f"{statistics.median(ours) / statistics.median(values):.2f}"
            for values in others
        ]
        rows.append((work, *(values and spread(values) for values in (ours, *others)), *ratios))
    names = [who.upper() for who in contenders]
    return str(Table(("SECONDS", *names, *(f"X {name}" for name in names[1:])), rows))
