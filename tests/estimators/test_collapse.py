"""The warning about a mean-field coupling at its bound: each case has just one better rival."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from ffccrf import FFCCRFRegressor, GaussianKernel, LocalKriging, PredictionColumn

SENSOR = [("sensor", PredictionColumn(1))]


def noisy_sine(**options):
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 30, 1500)
    y = np.sin(time) + rng.normal(0, 0.01, 1500)
    model = FFCCRFRegressor(SENSOR, [("near", GaussianKernel([0], 0.1))], random_state=0, **options)
    return model.fit(np.column_stack([time, rng.normal(y, 2)]), y)


def test_it_warns_where_pseudo_likelihood_does_better():
    with pytest.warns(ConvergenceWarning, match="coupling to its bound"):
        noisy_sine()


@pytest.mark.parametrize("variance", ["calibrated", "marginal"])
def test_it_is_silent_where_the_bound_costs_nothing(variance):
    with warnings.catch_warnings(action="error"):
        model = noisy_sine(neighbors="batch", variance=variance)
    assert model.shares_["sensor"] < 0.02


def test_it_warns_where_the_base_model_alone_does_better():
    rng, site = np.random.default_rng(0), np.arange(450) // 3
    X = rng.uniform(0, 8, (150, 2))[site] + rng.normal(0, 0.01, (450, 2))
    y = rng.normal(np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.3, 150)[site], 0.3)
    near = GaussianKernel([0, 1], 0.5, on="residuals")
    model = FFCCRFRegressor([("kriging", LocalKriging())], [("near", near)], random_state=0)
    with pytest.warns(ConvergenceWarning, match="coupling to its bound"):
        model.fit(X, y, groups=site)


def test_it_warns_where_the_mean_of_the_labels_does_better_even_without_folds():
    rng = np.random.default_rng(0)
    time, y = rng.uniform(0, 3, 150), rng.normal(0, 0.1, 150)
    kernels = [("near", GaussianKernel([0], 1.0))]
    model = FFCCRFRegressor(SENSOR, kernels, neighbors="batch", variance="marginal", random_state=0)
    with pytest.warns(ConvergenceWarning, match="coupling to its bound"):
        model.fit(np.column_stack([time, y + 3]), y)
    model.fit(np.column_stack([time, y + 3])[:4], y[:4])  # too few rows to try
