import numpy as np
import pytest
from scipy import stats

from ffccrf._support.significance import is_significant, standard_error


@pytest.mark.parametrize("seed", range(3))
def test_the_verdict_turns_at_the_t_statistic(seed):
    gains = np.random.default_rng(seed).normal(0.2, 1, 2000)
    t = stats.ttest_1samp(gains, 0).statistic
    assert is_significant(gains, 0.99 * t)
    assert not is_significant(gains, 1.01 * t)
    assert not is_significant(-gains, 0.5 * t)


def test_copies_of_a_row_are_no_further_evidence():
    gains = np.random.default_rng(0).normal(size=50)
    gains += 0.1 - gains.mean()
    copies, sets = np.repeat(gains, 100), np.repeat(3 * np.arange(50), 100)
    assert standard_error(copies, sets) == pytest.approx(100 * standard_error(gains))
    assert is_significant(copies, 2)
    assert not is_significant(copies, 2, sets)


@pytest.mark.parametrize("gains", [[], [0.0, 0.0], [1e-16] * 1000])
def test_nothing_and_rounding_are_no_gain(gains):
    assert not is_significant(np.array(gains), 2)
