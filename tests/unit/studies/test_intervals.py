import numpy as np
import pytest
from scipy import stats

from kiso_htcondor.studies.intervals import critical_t, mean_of, ratio_of


@pytest.mark.parametrize("freedom", [1, 1.3, 2, 4, 7.5, 29, 499, 9999])
def test_the_critical_value_is_scipys(freedom):
    assert critical_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-7)


@pytest.mark.parametrize("sizes", [(2, 2), (3, 7), (50, 5)])
def test_the_intervals_are_scipys(sizes):
    random = np.random.default_rng(1)
    above, below = (random.normal(m, m / 8, n) for m, n in zip((90, 25), sizes, strict=True))

    mean, ratio = mean_of(list(above)), ratio_of(list(above), list(below))

    assert mean.interval == pytest.approx(tuple(stats.ttest_1samp(above, 0).confidence_interval()))
    # To first order, a sample's logarithm is its share of its mean.
    welch = stats.ttest_ind(above / above.mean(), below / below.mean(), equal_var=False)
    expected = above.mean() / below.mean() * np.exp(welch.confidence_interval())
    assert ratio.interval == pytest.approx(tuple(expected))


def test_a_ratios_interval_covers_the_truth_about_95_times_in_100():
    random = np.random.default_rng(2)
    samples = ((list(random.normal(90, 9, 5)), list(random.normal(30, 2, 5))) for _ in range(300))
    covered = [low < 3 < high for low, high in (ratio_of(*each).interval for each in samples)]
    assert 0.92 < np.mean(covered) < 0.985


def test_one_repetition_has_no_interval_and_equal_ones_have_no_width():
    assert mean_of([3]).interval is ratio_of([3], [1, 2]).interval is None
    assert ratio_of([4, 4], [2, 2]).interval == (2, 2)
