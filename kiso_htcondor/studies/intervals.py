"""Means and ratios of means, with 95% confidence intervals. A test holds them to SciPy's."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None = None  # one repetition gives none

    def times(self, factor: float) -> Estimate:
        interval = self.interval and (self.interval[0] * factor, self.interval[1] * factor)
        return Estimate(self.value * factor, interval)


def mean_of(sample: Sequence[float]) -> Estimate:
    """Student's interval."""
    mean = statistics.fmean(sample)
    if len(sample) < 2:
        return Estimate(mean)
    half = critical_t(len(sample) - 1) * statistics.stdev(sample) / math.sqrt(len(sample))
    return Estimate(mean, (mean - half, mean + half))


def ratio_of(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """Welch's interval for the logarithm of the ratio, by the delta method. Both are positive.

    Fieller's, which is exact, is often unbounded for the few repetitions that a lease allows.
    """
    ratio = statistics.fmean(above) / statistics.fmean(below)
    if min(len(above), len(below)) < 2:
        return Estimate(ratio)
    parts = [
        (statistics.variance(s) / len(s) / statistics.fmean(s) ** 2, len(s)) for s in (above, below)
    ]
    if not (variance := sum(part for part, _ in parts)):
        return Estimate(ratio, (ratio, ratio))
    freedom = 1 / sum((part / variance) ** 2 / (size - 1) for part, size in parts)
    spread = math.exp(critical_t(freedom) * math.sqrt(variance))
    return Estimate(ratio, (ratio / spread, ratio * spread))


@cache
def critical_t(freedom: float) -> float:
    """For this alone, SciPy would triple the size of an install.

    With t = sqrt(freedom) tan(angle), the density is a power of the angle's cosine.
    """
    nodes, weights = np.polynomial.legendre.leggauss(100)
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    low, high = 0.0, 13.0  # which one degree of freedom nearly reaches
    for _ in range(50):
        middle = (low + high) / 2
        angle = math.atan(middle / math.sqrt(freedom))
        covered = scale * angle * float(weights @ np.cos(angle * nodes) ** (freedom - 1))
        low, high = (middle, high) if covered < CONFIDENCE else (low, middle)
    return low
