import numpy as np
import pytest
from oracle import one_kernel_model
from sklearn.model_selection import GroupKFold

from ffccrf import GaussianKernel
from ffccrf._gaussian.calibration import _fit_curve, calibrated_variance


def surface(n_rows, seed):
    """A sensor whose errors are smooth, which a field on outputs cannot describe."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(0, 30, (2, n_rows))
    y = np.sin(u) * np.cos(v) + np.sin(u / 3) + rng.normal(0, 0.2, n_rows)
    return np.column_stack([u, v, y + np.sin(u + v) + rng.normal(0, 0.3, n_rows)]), y


def coverage(model, X, y, y_known=None):
    mean, std = model.predict(X, return_std=True, y_known=y_known)
    return np.mean((np.abs(y - mean) < 1.645 * std)[std > 0])


def calibrated(**options):
    defaults = {"variance": "calibrated", "objective": "pseudo_likelihood", "bandwidth": 0.4}
    return one_kernel_model(normalize=True, **defaults | options)


@pytest.mark.parametrize("neighbors", ["batch", "train", "all"])
def test_intervals_hold_their_share(neighbors):
    model = calibrated(neighbors=neighbors).fit(*surface(4000, 0))
    assert coverage(model, *surface(4000, 1)) == pytest.approx(0.9, abs=0.04)


def test_equation_9_alone_would_not():
    model = calibrated(variance="mean_field").fit(*surface(4000, 0))
    assert coverage(model, *surface(4000, 1)) < 0.8


def test_intervals_widen_far_from_labels():
    X, y = surface(4000, 0)
    model = calibrated(neighbors="all").fit(X[X[:, 0] < 20], y[X[:, 0] < 20])
    new, _ = surface(1000, 1)
    _, std = model.predict(new, return_std=True)
    assert std[new[:, 0] > 23].mean() > 1.3 * std[new[:, 0] < 18].mean()


def test_folds_of_blocks_calibrate_for_wide_gaps():
    X, y = surface(6000, 0)
    blocks = X[:, 0] // 5 * 10 + X[:, 1] // 5
    gap = np.isin(blocks, np.unique(blocks)[::5])
    folds = list(GroupKFold(5).split(X[~gap], groups=blocks[~gap]))
    model = calibrated(neighbors="all", cv=folds).fit(X[~gap], y[~gap])
    assert coverage(model, X[gap], y[gap]) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("neighbors", ["batch", "train", "all"])
def test_new_days_are_calibrated_with_and_without_known_rows(neighbors):
    rng = np.random.default_rng(0)
    day, stations = np.repeat(np.arange(600), 20), np.tile(rng.uniform(0, 2, (20, 2)), (600, 1))
    forecast = rng.normal(size=len(day))
    y = forecast + rng.normal(0, 2, 600)[day] + rng.normal(0, 0.4, len(day))
    X, old = np.column_stack([stations, forecast, day]), day < 300
    model = calibrated(group_column=3, neighbors=neighbors)
    model.set_params(near=GaussianKernel([0, 1], 3.0, on="residuals")).fit(X[old], y[old])
    y_known = np.where(rng.random(6000) < 0.3, y[~old], np.nan)
    assert coverage(model, X[~old], y[~old]) == pytest.approx(0.9, abs=0.04)
    assert coverage(model, X[~old], y[~old], y_known) == pytest.approx(0.9, abs=0.04)


def test_a_curve_recovers_a_power_law_and_is_proportional_beyond_it():
    rng = np.random.default_rng(0)
    variances = np.exp(rng.uniform(-2, 1, 50_000))
    curves = _fit_curve(rng.normal(0, np.sqrt(3 * variances**1.5)), variances)[None]
    inside, beyond, twice = calibrated_variance(curves, np.array([0.5, 100, 200]), np.zeros(3))
    assert inside == pytest.approx(3 * 0.5**1.5, rel=0.03)
    assert twice == pytest.approx(2 * beyond)


def test_heavy_tails_do_not_leave_intervals_too_wide():
    errors = np.random.default_rng(0).laplace(size=50_000) * np.tile([1, 1, 1, 1, 3], 10_000)
    gain, *_ = _fit_curve(errors, np.ones(50_000))
    assert np.mean(np.abs(errors) < 1.645 * errors.std()) > 0.92
    assert 0.9 < np.mean(np.abs(errors) < 1.645 * np.sqrt(gain)) < 0.915
