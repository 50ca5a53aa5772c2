import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import one_kernel_model
from scipy.stats import expon, norm, t
from sklearn.model_selection import GroupKFold

from ffccrf import GaussianKernel
from ffccrf._gaussian.calibration import Evidence, HeldOut, fit_curve
from ffccrf._gaussian.error_shape import ErrorShape, quadrature


def surface(n_rows, seed, side=30):
    """A sensor whose errors are smooth, which a field on outputs cannot describe."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(0, side, (2, n_rows))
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


def held_out(errors, variance, level=None, noise=0.0, sets=None, **extrapolation):
    zeros = np.zeros(len(errors))
    level, sets = (
        zeros if level is None else level,
        np.arange(len(errors)) if sets is None else sets,
    )
    covariates = {"alone": np.log(variance), "narrowing": zeros, "level": level}
    return HeldOut(errors, noise + zeros, Evidence(variance, covariates, extrapolation), sets)


def variances_after(sample, new=None):
    curve, evidence = fit_curve(sample)[0], (new or sample).evidence
    return curve.usual(evidence) + curve.added(evidence)


def test_a_curve_recovers_a_power_law_and_is_proportional_beyond_it():
    rng = np.random.default_rng(0)
    variance = np.exp(rng.uniform(-2, 1, 20_000))
    sample = held_out(rng.normal(0, np.sqrt(3 * variance**1.5)), variance)
    inside, beyond, twice = variances_after(
        sample, held_out(np.zeros(3), np.array([0.5, 100, 200]))
    )
    assert inside == pytest.approx(3 * 0.5**1.5, rel=0.05)
    assert twice == pytest.approx(2 * beyond)


@pytest.mark.parametrize("slope", [0.0, 0.8])
def test_the_level_counts_as_far_as_the_errors_show(slope):
    level, errors = np.random.default_rng(0).normal(size=(2, 3000))
    truth = np.exp(slope * np.abs(level))
    found = variances_after(held_out(errors * np.sqrt(truth), np.ones(3000), level))
    assert np.median(np.abs(np.log(found / truth))) < 0.08
    assert (np.ptp(found) == 0) == (slope == 0)


def test_measurement_errors_are_taken_out():
    noise = np.tile([0.01, 4.0], 3000)
    errors = np.random.default_rng(0).normal(0, np.sqrt(0.5 + noise))
    assert variances_after(held_out(errors, np.ones(6000), noise=noise)) == pytest.approx(
        0.5, rel=0.08
    )


@pytest.mark.parametrize("weight", [0.0, 5.0])
def test_held_out_errors_overrule_the_weight_of_an_extrapolation(weight):
    rng = np.random.default_rng(0)
    outside = np.maximum(rng.normal(size=4000), 0)
    truth = 1 + weight * outside
    found = variances_after(held_out(rng.normal(0, np.sqrt(truth)), np.ones(4000), outside=outside))
    assert np.abs(found / truth - 1).max() < 0.25


def test_heavy_tails_do_not_leave_intervals_too_wide():
    errors = np.random.default_rng(0).laplace(size=20_000) * np.tile([1, 1, 1, 1, 3], 4_000)
    variances = variances_after(held_out(errors, np.ones(20_000)))
    assert np.mean(np.abs(errors) < 1.645 * errors.std()) > 0.92
    assert 0.9 < np.mean(np.abs(errors) < 1.645 * np.sqrt(variances)) < 0.92
    assert np.sqrt(variances[0]) > 0.85 * errors.std()


def test_a_shape_follows_the_skew_at_each_level():
    errors = np.random.default_rng(0).exponential(size=10_000) - 1
    levels = np.tile([-1.0, 1.0], 5000)
    shares = np.array([0.05, 0.5, 0.99])
    found = ErrorShape.fit(errors * levels, levels).at(norm.ppf(shares), np.array([-1.0, 1.0]))
    assert_allclose(found, [1 - expon.isf(shares), expon.ppf(shares) - 1], rtol=0.08, atol=0.03)


@given(st.integers(0, 1000), st.integers(0, 900))
def test_a_shape_never_decreases(seed, n_rows):
    rng = np.random.default_rng(seed)
    shape = ErrorShape.fit(rng.standard_cauchy(n_rows).round(), rng.poisson(2, n_rows) * 1.0)
    assert (np.diff(shape.at(np.linspace(-7, 7, 200), np.linspace(-1, 8, 20))) >= -1e-12).all()


@pytest.mark.parametrize("neighbors", ["batch", "all"])
@pytest.mark.parametrize("n_rows", [100, 10_000])
def test_measured_rows_are_covered_at_any_density(neighbors, n_rows):
    def sensed(n_rows, seed):
        X, y = surface(n_rows, seed, side=15)
        return np.column_stack([X[:, :2], y + 0.7 * np.sin(X[:, 0] + X[:, 1])]), y

    model = calibrated(neighbors=neighbors).fit(*sensed(1000, 0))
    held = [coverage(model, *sensed(n_rows, seed)) for seed in range(1, 2 + 500 // n_rows)]
    assert np.mean(held) > 0.84


def test_a_row_narrows_no_more_in_a_dense_call_than_most_held_out_rows_did():
    # Few held-out rows have neighbours, and their errors say nothing of a much denser call.
    rng = np.random.default_rng(0)
    sample = held_out(rng.normal(size=200), np.ones(200))
    sample.evidence.covariates["narrowing"] = -np.append(np.zeros(190), np.full(10, 3.0))
    dense = Evidence(np.exp([-3.0]), {"narrowing": np.array([-3.0])}, {})
    assert fit_curve(sample, 0.75)[0].usual(dense) == pytest.approx(1, rel=0.2)
    assert fit_curve(sample, 0.004)[0].usual(dense) == pytest.approx(np.exp(-3), rel=0.2)


def test_copies_of_errors_tell_no_more_than_the_errors():
    level, errors = np.random.default_rng(0).standard_t(5, size=(2, 60))
    rows = np.repeat(np.arange(60), 50)
    once, shape = fit_curve(held_out(errors, np.ones(60), level))
    copied, same = fit_curve(held_out(errors[rows], np.ones(3000), level[rows], sets=rows))
    assert (once.factors, copied.factors) == ({}, {})
    assert copied.gain == pytest.approx(once.gain, rel=0.05)
    assert_allclose(same.quantiles, shape.quantiles, atol=0.15)


def test_independent_errors_in_sets_count_in_full():
    errors = np.random.default_rng(0).normal(size=3000)
    in_sets = fit_curve(held_out(errors, np.ones(3000), sets=np.arange(3000) // 50))[0]
    assert in_sets.gain == pytest.approx(errors.var(), rel=0.03)


@pytest.mark.parametrize(("n_rows", "tolerance"), [(15, 0.1), (60, 0.01)])
def test_few_errors_get_the_margin_of_students_t_and_of_the_fitted_weights(n_rows, tolerance):
    errors = norm.ppf((np.arange(n_rows) + 0.5) / n_rows)
    errors /= errors.std()
    students = (t.ppf(0.95, n_rows) / norm.ppf(0.95)) ** 2
    found = variances_after(held_out(errors, np.ones(n_rows)))
    assert found == pytest.approx(students * (1 + 7 / n_rows), rel=tolerance)


def test_without_held_out_errors_the_models_variance_stands():
    new = held_out(np.zeros(2), np.array([0.5, 3.0]))
    assert_allclose(variances_after(held_out(np.zeros(0), np.ones(0)), new), [0.5, 3.0])


def test_noise_that_explains_the_errors_leaves_a_variance_of_its_standard_error():
    errors = 0.9 * norm.ppf((np.arange(200) + 0.5) / 200)
    found = variances_after(held_out(errors, np.ones(200), noise=1.0))
    assert found == pytest.approx(1.6 * np.sqrt(2 / 200), rel=0.1)


def test_a_factor_is_found_beneath_noise():
    rng = np.random.default_rng(0)
    level = rng.uniform(-1, 1, 20_000)
    truth = 0.3 * np.exp(level)
    sample = held_out(rng.normal(0, np.sqrt(truth + 1)), np.ones(20_000), level, noise=1.0)
    assert np.mean(np.abs(np.log(variances_after(sample) / truth))) < 0.15


def test_one_wild_error_does_not_set_the_gain():
    errors = np.append(np.random.default_rng(0).normal(size=999), 1e3)
    assert variances_after(held_out(errors, np.ones(1000))) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("name", ["distance", "disagreement", "field", "level"])
def test_a_covariate_widens_rows_only_in_its_direction(name):
    covariate, errors = np.random.default_rng(0).uniform(-1, 1, size=(2, 1000))
    for sign, is_kept in ((1, True), (-1, name == "level")):
        sample = held_out(errors * np.exp(sign * covariate), np.ones(1000))
        sample.evidence.covariates[name] = covariate
        assert (name in fit_curve(sample)[0].factors) == is_kept


@pytest.mark.parametrize("name", ["distance", "disagreement", "field", "level"])
def test_a_gentle_dependence_on_a_covariate_is_recovered(name):
    rng = np.random.default_rng(0)
    covariate = rng.uniform(-2, 2, 5000)
    sample = held_out(rng.normal(size=5000) * np.exp(0.2 * covariate), np.ones(5000))
    sample.evidence.covariates[name] = covariate
    # The factor of the disagreement is flat over its lowest fifth.
    rows = covariate > -1
    slope, _ = np.polyfit(covariate[rows], np.log(variances_after(sample))[rows], 1)
    assert slope == pytest.approx(0.4, abs=0.06)


def test_a_thin_call_is_covered_although_the_training_rows_were_dense():
    def sensed(n_rows, seed):
        X, y = surface(n_rows, seed, side=15)
        X[:, 2] = np.random.default_rng(seed).normal(y + 0.6 * np.sin(X[:, 0] + X[:, 1]), 0.18)
        return X, y

    model = calibrated(neighbors="batch", bandwidth=0.2).fit(*sensed(3000, 0))
    held = [coverage(model, *sensed(40, seed)) for seed in range(1, 11)]
    assert np.mean(held) == pytest.approx(0.9, abs=0.05)


def test_a_shape_is_centred_unless_rare_errors_decide_its_mean():
    rng, levels = np.random.default_rng(0), np.tile([-1.0, 1.0], 1000)
    weights = quadrature()[1]
    biased = ErrorShape.fit(rng.normal(0.6 * levels, 0.8), levels).centred().quantiles
    assert_allclose(biased @ weights, 0, atol=1e-12)
    assert_allclose(biased**2 @ weights, 1, rtol=0.08)
    mostly_zero = ErrorShape.fit(10.0 * (rng.random(2000) < 0.03) - 0.2, levels)
    assert_allclose(mostly_zero.centred().quantiles, mostly_zero.quantiles)
