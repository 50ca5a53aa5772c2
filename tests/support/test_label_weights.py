import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from ffccrf._support.label_noise import label_weights, variance_beyond_noise


def test_the_variance_beyond_the_noise_is_the_likeliest():
    rng = np.random.default_rng(0)
    noise = rng.uniform(0, 2, 500) ** 2
    errors = rng.normal(0, np.sqrt(0.5 + noise))
    best = minimize_scalar(
        lambda v: -norm.logpdf(errors, 0, np.sqrt(v + noise)).sum(), bounds=(0.01, 5)
    ).x
    assert variance_beyond_noise(errors, noise) == pytest.approx(best, rel=1e-3)
    assert_allclose(label_weights(errors, noise), best / (best + noise), rtol=1e-3)


def test_a_label_that_is_known_to_be_wild_leaves_the_others_their_weights():
    errors, noise = np.random.default_rng(0).normal(size=100), np.full(100, 0.25)
    weights = label_weights(np.append(errors, 1e9), np.append(noise, 1e18))
    assert_allclose(weights, np.append(label_weights(errors, noise), 0), atol=0.01)


def test_errors_that_are_all_noise_leave_every_label_some_weight():
    errors = np.random.default_rng(0).normal(0, 0.5, 1000)
    assert_allclose(label_weights(errors, np.ones(1000)), 0.25 / 30, rtol=0.1)
