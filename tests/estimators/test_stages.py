"""Single stages of the regressor's fit, against values that can be worked out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ffccrf._base_models.blend import fit_blend
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.regression.fitted import LabelScale
from ffccrf._estimators.regression.noisy_labels import working_labels
from ffccrf._estimators.regression.transform import LabelTransform


def test_the_blend_ignores_labels_that_are_known_to_be_wild():
    rng = np.random.default_rng(0)
    truth, first, second = rng.normal(size=(3, 20_000))
    y_std = np.where(np.arange(20_000) % 100, 0, 1e4)
    y = rng.normal(truth, y_std)
    scale = LabelScale.of(y, [BasePrediction.of(truth + e) for e in (first, 2 * second)], y_std)
    assert_allclose(scale.blend_weights, [0.8, 0.2], atol=0.02)
    assert scale.scale == pytest.approx(1, abs=0.03)


def test_in_the_blend_a_missing_prediction_is_the_mean_of_the_rows_others():
    values = np.random.default_rng(0).normal(size=(3, 200))
    filled, gaps = values.copy(), values.copy()
    filled[2, :100], gaps[2, :100] = values[:2, :100].mean(axis=0), np.nan
    found, expected = (
        fit_blend([*map(BasePrediction.of, each)], np.zeros(200)) for each in (gaps, filled)
    )
    assert_allclose(found, expected)


def test_a_small_error_is_carried_over_by_the_slope():
    y = np.geomspace(1, 100, 9)
    assert_allclose(LabelTransform.fit("log", y).of_errors(y, 1e-4 * y), 1e-4, rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_errors_in_proportion_to_the_labels_are_seen_beside_a_few_wild_ones(seed):
    rng = np.random.default_rng(seed)
    guess = rng.uniform(0, 2, 2000)
    y = np.exp(rng.normal(guess, 0.6))
    y_std = np.append(np.full(5, 1e4), 0.1 * y[5:])
    errors = working_labels(LabelTransform.fit("log", y), y, y_std, guess).errors
    assert_allclose(errors[5:], 0.1, rtol=0.3)
