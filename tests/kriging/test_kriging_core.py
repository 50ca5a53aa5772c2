from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from ffccrf._kriging import Kriging, KrigingLabels
from ffccrf._kriging.likelihood import SLOPE_VARIANCE, DenseLikelihood, VecchiaLikelihood
from ffccrf._kriging.parameters import Parametrization
from ffccrf._kriging.solvers import LocalSolver
from ffccrf._kriging.vecchia import conditioned_rows

# The number of axes, and how many of them are space.
LAYOUTS = [(1, 1), (2, 2), (3, 2), (5, 3)]


def problem(n_axes, n_space, n_rows=41, n_groups=2, seed=0, n_slopes=0):
    """Return labels with repeated points and errors, and a random covariance with its vector."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_rows, n_axes))
    points[: n_rows // 4] = points[rng.integers(-3, 0, n_rows // 4)]
    values, groups = rng.normal(size=n_rows), rng.integers(n_groups, size=n_rows)
    labels = KrigingLabels.of(points, values, groups, rng.random(n_rows))
    space = Parametrization(labels, n_space)
    vector = space.center + 0.3 * rng.normal(size=len(space.center))
    if n_slopes:
        drift = 3 + rng.normal(size=(n_rows, n_slopes)) + points[:, :1]
        labels = replace(labels, values=values + drift.sum(axis=1), drift=drift)
    return labels, space.covariance(vector), space, vector


def field_covariance(covariance, a, b):
    """The formula of the covariance's docstring, between two sets of labels."""
    x, z = ((labels.points - covariance.origin) @ covariance.transform for labels in (a, b))
    space, further = slice(covariance.n_space), slice(covariance.n_space, None)
    r, q = cdist(x[:, space], z[:, space]), cdist(x[:, further], z[:, further])
    total = covariance.site_variance * (r < 1e-12)
    for variance, space_rate, further_rate, smooth in covariance.components:
        lags = np.array([space_rate * r, further_rate * q])
        total = total + variance * ((1 + smooth * (lags + lags**2 / 3)) * np.exp(-lags)).prod(0)
    return total * (a.groups[:, None] == b.groups)


def label_covariance(covariance, labels):
    return field_covariance(covariance, labels, labels) + np.diag(covariance.nugget + labels.noise)


def design(labels):
    return np.column_stack([np.ones(len(labels)), labels.drift_columns])


def universal_kriging(covariance, labels, new):
    """Return the mean and the errors' covariance, from the system with Lagrange multipliers."""
    columns = design(labels)
    zeros = np.zeros((columns.shape[1],) * 2)
    system = np.block([[label_covariance(covariance, labels), columns], [columns.T, zeros]])
    sides = np.vstack([field_covariance(covariance, labels, new), design(new).T])
    weights = np.linalg.solve(system, sides)
    prior = label_covariance(covariance, replace(new, noise=0 * new.noise))
    return labels.values @ weights[: len(labels)], prior - sides.T @ weights


def best_slopes(covariance, labels):
    """Return the slopes by generalised least squares, and their standard errors."""
    duals = np.linalg.solve(label_covariance(covariance, labels), design(labels))
    spread = np.linalg.inv(design(labels).T @ duals)
    return (spread @ duals.T @ labels.values)[1:], np.sqrt(spread.diagonal()[1:])


def about_the_mean(kriging, labels, new):
    """Kriging from some labels, about a mean that was estimated from all."""
    covariance = kriging.covariance
    cross = field_covariance(covariance, labels, new)
    weights = np.linalg.solve(label_covariance(covariance, labels), cross)
    variance = covariance.sill + covariance.nugget - (weights * cross).sum(axis=0)
    variance += (1 - weights.sum(axis=0)) ** 2 * kriging.mean_variance
    return kriging.mean + (labels.values - kriging.mean) @ weights, variance


def prior_variance(kriging):
    return kriging.covariance.sill + kriging.covariance.nugget + kriging.mean_variance


def with_local_systems(kriging):
    """Send a few labels the way of many, with room for all of them as neighbours."""
    solver = LocalSolver(kriging.covariance, kriging._merged, 2 * len(kriging.labels))
    local = replace(kriging)
    vars(local)["_solver"] = solver
    return local


@settings(max_examples=25, deadline=None, derandomize=True)
@given(*[st.sampled_from(LAYOUTS), st.integers(5, 45), st.integers(1, 3)], *[st.integers(0, 3)] * 2)
def test_all_labels_as_neighbours_equal_dense_kriging(layout, n_rows, n_groups, seed, n_slopes):
    labels, covariance, *_ = problem(*layout, n_rows, n_groups, seed, n_slopes)
    new = problem(*layout, 10, n_groups + 1, seed + 1, n_slopes)[0] + labels[:3]
    mean, errors = universal_kriging(covariance, labels, new)
    kriging, rows = Kriging.of(covariance, labels), (new.points, new.groups, new.drift)
    assert_allclose([kriging.slopes, kriging.slope_errors], best_slopes(covariance, labels))
    for model in (kriging, with_local_systems(kriging)):
        assert_allclose(model.predict(*rows), [mean, errors.diagonal()], atol=1e-9)
        assert_allclose(model.predict_mean(*rows), mean, atol=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_slopes", [0, 2])
def test_smoothed_labels_equal_dense_algebra(layout, n_slopes):
    labels, covariance, *_ = problem(*layout, n_slopes=n_slopes)
    labels.noise[3] = 0
    # With the slopes integrated out, the labels have this precision matrix.
    precision = np.linalg.inv(label_covariance(covariance, labels))
    duals = precision @ design(labels)
    precision -= duals @ np.linalg.solve(design(labels).T @ duals, duals.T)
    mean = labels.values - labels.noise * (precision @ labels.values)
    variance = labels.noise - labels.noise**2 * precision.diagonal()
    kriging = Kriging.of(covariance, labels)
    for model in (kriging, with_local_systems(kriging)):
        assert_allclose(model.smoothed, [mean, variance], atol=1e-9)


def test_the_slopes_of_many_labels_are_close_to_those_of_dense_algebra():
    labels, covariance, *_ = problem(2, 2, 900, 1, n_slopes=2)
    kriging, (slopes, errors) = Kriging.of(covariance, labels), best_slopes(covariance, labels)
    assert_allclose(kriging.slopes / errors, slopes / errors, atol=0.5)
    assert_allclose(kriging.slope_errors, errors, rtol=0.05)


def test_drift_columns_that_are_constant_or_repeated_change_nothing():
    labels, covariance, *_ = problem(2, 2, n_slopes=1)
    wider = np.column_stack([labels.drift, np.full(41, 0.1), 2 * labels.drift, np.full(41, np.nan)])
    kriging = Kriging.of(covariance, replace(labels, drift=wider))
    expected = Kriging.of(covariance, labels).predict(labels.points, None, labels.drift)
    assert_allclose(kriging.predict(labels.points, None, wider), expected)
    assert kriging.slopes[1] == kriging.slopes[3] == 0


def test_few_neighbours_include_the_nearest_in_the_learned_metric():
    labels, covariance, *_ = problem(2, 2, 80, 1)
    kriging, new = Kriging.of(covariance, labels[20:], 9), problem(2, 2, 9, 1, seed=1)[0]
    merged, points = kriging._merged.labels, covariance.scaled(new.points)
    found = kriging._solver.search.nearest(points, new.groups, 9)
    assert_array_equal(found[:, :6], cdist(points, merged.points).argsort()[:, :6])
    rows = np.argsort(kriging._merged.places)
    chosen = [kriging.labels[rows[row[row >= 0]]] for row in found]
    expected = [about_the_mean(kriging, chosen[i], new[[i]]) for i in range(9)]
    assert_allclose(kriging.predict(new.points), np.hstack(expected), atol=1e-10)


def test_dense_clusters_do_not_hide_each_other():
    rng = np.random.default_rng(0)
    centers, new = rng.normal(size=(2, 25, 2))
    points = np.repeat(centers, 40, axis=0) + rng.normal(0, 1e-3, (1000, 2))
    labels = KrigingLabels.of(points, np.sin(points).sum(axis=1))
    covariance = replace(problem(2, 2)[1], site_variance=0, nugget=1e-3)
    *local, dense = (Kriging.of(covariance, labels, k).predict_mean(new) for k in (None, 32, 1000))
    # From the nearest cluster alone, the means are off by about 0.3.
    assert np.std(local - dense, axis=1).max() < 0.06


@pytest.mark.parametrize("layout", LAYOUTS)
def test_held_out_labels_are_predicted_from_the_others(layout):
    labels, covariance, *_ = problem(*layout, 30)
    kriging, rows = Kriging.of(covariance, labels), np.array([29, 0, 5])
    others = ~np.eye(30, dtype=bool)
    expected = [about_the_mean(kriging, labels[others[i]], labels[[i]]) for i in range(30)]
    for model in (kriging, with_local_systems(kriging)):
        assert_allclose(model.held_out(), np.hstack(expected), atol=1e-9)
        assert_allclose(model.held_out(rows=rows), np.hstack(expected)[:, rows], atol=1e-9)


def test_rows_with_gaps_are_predicted_but_tell_nothing():
    labels, covariance, *_ = problem(2, 2)
    labels.points[0, 1] = labels.values[1] = np.nan
    kriging, complete = Kriging.of(covariance, labels), Kriging.of(covariance, labels[2:])
    held_out = np.array(kriging.held_out())
    assert_allclose(held_out[:, 2:], complete.held_out())
    assert_allclose(held_out[:, :2], complete.predict(labels.points[:2], labels.groups[:2]))
    assert_allclose(held_out[:, 0], [complete.mean, prior_variance(complete)])


@pytest.mark.parametrize("n_neighbors", [None, 12])
def test_joined_labels_stay_in_their_group(n_neighbors):
    labels, covariance, *_ = problem(2, 2, n_groups=1)
    kriging, points = Kriging.of(covariance, labels, n_neighbors), labels.points + 0.1
    more, ones = KrigingLabels.of(points[-4:], [5, 6, 7, 8], [1] * 4), np.ones(41, int)
    assert_allclose(kriging.predict(points, ones)[1], prior_variance(kriging))
    assert_allclose(kriging.joined(more).predict(points), kriging.predict(points))
    expected = about_the_mean(kriging, more, KrigingLabels.of(points, ones, ones))
    assert_allclose(kriging.joined(more).predict(points, ones), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_likelihoods_equal_the_normal_density(layout):
    labels, covariance, *_ = problem(*layout, 12)
    matrix, constant = label_covariance(covariance, labels), 6 * np.log(2 * np.pi)
    dense, local = DenseLikelihood(labels), VecchiaLikelihood(labels, covariance, 12)
    for likelihood, expected in [(dense, matrix + 1), (local, matrix)]:
        density = multivariate_normal(cov=expected).logpdf(labels.values)
        assert likelihood(covariance)[0] - constant == pytest.approx(density, abs=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_slopes", [0, 2])
def test_gradients_equal_finite_differences(layout, n_slopes):
    labels, covariance, space, vector = problem(*layout, 90, n_slopes=n_slopes)
    for likelihood in (DenseLikelihood(labels), VecchiaLikelihood(labels, covariance, 70)):
        steps = 1e-5 * np.eye(len(vector))
        values = [[likelihood(space.covariance(vector + s * h))[0] for h in steps] for s in (1, -1)]
        gradient = space.gradient(vector, likelihood(covariance)[1])
        assert_allclose(gradient, np.subtract(*values) / 2e-5, atol=1e-6)
    values = [[space.log_prior(vector + s * h)[0] for h in steps] for s in (1, -1)]
    assert_allclose(space.log_prior(vector)[1], np.subtract(*values) / 2e-5, atol=1e-6)


def test_the_dense_likelihood_integrates_the_slopes_out():
    labels, covariance, *_ = problem(2, 2, 12, n_slopes=2)
    prior = 1 + SLOPE_VARIANCE * labels.drift @ labels.drift.T
    normal = multivariate_normal(cov=label_covariance(covariance, labels) + prior)
    constant = 6 * np.log(2 * np.pi) + np.log(SLOPE_VARIANCE)
    found = DenseLikelihood(labels)(covariance)[0] - constant
    assert found == pytest.approx(normal.logpdf(labels.values), abs=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_draws_have_the_covariance_of_the_errors(layout):
    labels, covariance, *_ = problem(*layout, 10, n_slopes=1)
    new = problem(*layout, 8, 3, seed=1, n_slopes=1)[0] + labels[:2]
    kriging, rng = Kriging.of(covariance, labels), np.random.default_rng(0)
    draws = kriging.draw_errors(new.points, new.groups, 40_000, rng, new.drift)
    assert_allclose(
        draws @ draws.T / 40_000, universal_kriging(covariance, labels, new)[1], atol=0.04
    )


@pytest.mark.parametrize("size", [30, 90])
def test_an_areas_mean_has_the_right_spread_on_any_grid(size):
    def grid(size):
        cells = (np.indices((size, size)).reshape(2, -1).T + 0.5) / size * 4 - 2
        return KrigingLabels.of(cells, np.zeros(size**2))

    labels, covariance, *_ = problem(2, 2, 150, 1)
    labels, covariance = (
        replace(labels, noise=0 * labels.noise),
        replace(covariance, site_variance=0),
    )
    kriging, points = Kriging.of(covariance, labels), grid(size).points
    draws = kriging.draw_errors(points, None, 400, np.random.default_rng(0))
    expected = np.sqrt(universal_kriging(covariance, labels, grid(30))[1].mean())
    assert draws.mean(axis=0).std() == pytest.approx(expected, rel=0.12)
    assert np.median(draws.var(axis=1) / kriging.predict(points)[1]) == pytest.approx(1, abs=0.05)


def test_the_callers_arrays_are_copied():
    points, values = np.zeros((3, 2)), np.zeros(3)
    labels = KrigingLabels.of(points, values)
    points += 1
    values += 1
    assert_array_equal(np.c_[labels.points, labels.values], 0)


def test_the_scored_rows_include_the_first_ones_whose_neighbours_are_far():
    labels, covariance, *_ = problem(2, 2, 20_000, 1)
    rows, neighbors = conditioned_rows(covariance, labels.points, labels.groups, 400)
    assert (neighbors < rows[:, None]).all()
    assert_array_equal(rows[:100], np.arange(100))
    assert rows[-1] > 19_000


def test_only_many_sites_get_a_second_smooth_component():
    assert [len(problem(2, 2, n_rows)[1].components) for n_rows in (100, 1000)] == [2, 3]
