"""A comparison's numbers, as a figure draws them: a point for each combination."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kiso_htcondor.model.study import NODES
from kiso_htcondor.studies.comparison import Comparison
from kiso_htcondor.studies.intervals import Estimate, mean_of, ratio_of
from kiso_htcondor.studies.measurements import Measurement

MOST_METRICS = 12
_MAKESPAN = "makespan_seconds"
_TIMES = {
    _MAKESPAN: ("makespan", "Makespan (s)"),
    "seconds.median": ("run-time", "Median run time of a job (s)"),
    "wait_seconds.median": ("wait", "Median wait of a job (s)"),
}
_OF_A_MEAN = "95% confidence intervals (Student's t)"
_OF_A_RATIO = "95% confidence intervals (Welch's t, on the logarithm of the ratio of means)"


@dataclass(frozen=True)
class Point:
    repetitions: Sequence[float]
    estimate: Estimate


Series = dict[str, Point]  # by the value on the horizontal axis


@dataclass(frozen=True)
class Chart:
    key: str  # for its files' names
    label: str
    across: str  # the varied name; empty if there is none
    series: Mapping[tuple[str, ...], Series]  # by the other names' values, as NAME = VALUE
    meaning: str = ""
    interval: str = _OF_A_MEAN
    ideal: Callable[[float], float] | None = None
    from_zero: bool = True

    @property
    def caption(self) -> str:
        sizes = sorted({len(p.repetitions) for each in self.series.values() for p in each.values()})
        count = f"{sizes[0]}" if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
        text = f"{self.label}{f' against {self.across}' * bool(self.across)}. {self.meaning}"
        if sizes == [1]:
            return f"{text}Each point is 1 repetition, which gives no confidence interval."
        text += f"Large marks are means of {count} repetitions, and small ones the repetitions. "
        return f"{text}Bars are {self.interval}."


def charts(comparison: Comparison) -> Iterator[Chart]:
    names = [name for name, values in comparison.varied.items() if len(values) > 1]
    if NODES in names and all(
        value.isdecimal() and int(value) for value in comparison.varied[NODES]
    ):
        yield from _scaling(_series(comparison, names, NODES, _MAKESPAN))
    metrics = list(dict.fromkeys(m for run in comparison.runs for m in run.measured.metrics))
    measures = {m: (m, m.removeprefix("metric.")) for m in metrics[:MOST_METRICS]}
    for column, (key, label) in {_MAKESPAN: _TIMES[_MAKESPAN], **measures, **_TIMES}.items():
        meaning = "A run's value is the mean of its jobs'. " * (column in measures)
        for name in names or [""]:
            if series := _series(comparison, names, name, column):
                named = f"{key}-by-{name}" if name else key
                yield Chart(named, label, name, series, meaning, from_zero=column in _TIMES)


def _value(run: Measurement, column: str) -> float | None:
    """No axis could span a number near the largest float, and NaN is none."""
    value = run.metrics.get(column, run.summary.get(column))
    return value if run.succeeded and value is not None and abs(value) < 1e150 else None


def _series(
    comparison: Comparison, names: Sequence[str], across: str, column: str
) -> dict[tuple[str, ...], Series]:
    others = [name for name in names if name != across]
    samples: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in comparison.runs:
        if (value := _value(run.measured, column)) is not None:
            samples[tuple(run.values[n] for n in others)][run.values.get(across, "")].append(value)

    def in_order(values: tuple[str, ...]) -> list[int]:
        return [comparison.varied[n].index(v) for n, v in zip(others, values, strict=True)]

    return {
        tuple(f"{n} = {v}" for n, v in zip(others, values, strict=True)): {
            place: Point(sample, mean_of(sample)) for place, sample in samples[values].items()
        }
        for values in sorted(samples, key=in_order)
    }


def _scaling(makespans: Mapping[tuple[str, ...], Series]) -> Iterator[Chart]:
    fewest = min((value for each in makespans.values() for value in each), key=int, default="")
    speedups, efficiencies = {}, {}
    for key, times in makespans.items():
        if fewest in times and all(min(point.repetitions) > 0 for point in times.values()):
            base = times[fewest].repetitions
            speedups[key] = {n: _speedup(base, point, n == fewest) for n, point in times.items()}
            efficiencies[key] = {
                nodes: Point([each * share for each in p.repetitions], p.estimate.times(share))
                for nodes, p in speedups[key].items()
                for share in [int(fewest) / int(nodes)]
            }
    if speedups:
        base_name = f"{fewest} node{'s' * (fewest != '1')}"
        meaning = f"It is the mean makespan on {base_name}, divided by the makespan. "
        yield Chart(
            *(
                "speed-up",
                f"Speed-up over {base_name} (\u00d7)",
                NODES,
                speedups,
                meaning,
                _OF_A_RATIO,
            ),
            ideal=lambda nodes: nodes / int(fewest),
        )
        meaning = "It is the speed-up, divided by the growth in nodes. "
        yield Chart(
            *("efficiency", "Efficiency (1 is ideal)", NODES, efficiencies, meaning, _OF_A_RATIO),
            ideal=lambda _: 1,
        )


def _speedup(base: Sequence[float], times: Point, is_base: bool) -> Point:
    each = [statistics.fmean(base) / seconds for seconds in times.repetitions]
    return Point(each, Estimate(1.0) if is_base else ratio_of(base, times.repetitions))
