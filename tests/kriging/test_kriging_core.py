from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from ffccrf._kriging import Kriging, KrigingLabels, learn_covariance
from ffccrf._kriging.likelihood import DenseLikelihood, VecchiaLikelihood
from ffccrf._kriging.parameters import Parametrization
from ffccrf._kriging.solvers import LocalSolver

# The number of axes, and how many of them are space.
LAYOUTS = [(1, 1), (2, 2), (3, 2), (5, 3)]


def problem(n_axes, n_space, n_rows=41, n_groups=2, seed=0):
    """Return labels with repeated points and errors, and a random covariance with its vector."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_rows, n_axes))
    points[: n_rows // 4] = points[rng.integers(-3, 0, n_rows // 4)]
    values, groups = rng.normal(size=n_rows), rng.integers(n_groups, size=n_rows)
    labels = KrigingLabels.of(points, values, groups, rng.random(n_rows))
    space = Parametrization(labels, n_space)
    vector = space.center + 0.3 * rng.normal(size=len(space.center))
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


def ordinary_kriging(covariance, labels, new):
    """Return the mean and the errors' covariance, from the system with a Lagrange multiplier."""
    ones = np.ones((len(labels), 1))
    system = np.block([[label_covariance(covariance, labels), ones], [ones.T, 0]])
    sides = np.vstack([field_covariance(covariance, labels, new), np.ones(len(new))])
    weights = np.linalg.solve(system, sides)
    prior = label_covariance(covariance, replace(new, noise=0 * new.noise))
    return labels.values @ weights[:-1], prior - sides.T @ weights


def about_the_mean(kriging, labels, new):
    """Kriging from some labels, about a mean that was estimated from all."""
    covariance = kriging.covariance
    cross = field_covariance(covariance, labels, new)
    weights = np.linalg.solve(label_covariance(covariance, labels), cross)
    variance = covariance.sill + covariance.nugget - (weights * cross).sum(axis=0)
    variance += (1 - weights.sum(axis=0)) ** 2 * kriging.mean_variance
    return kriging.mean + (labels.values - kriging.mean) @ weights, variance


def with_local_systems(kriging):
    """Send a few labels the way of many, with room for all of them as neighbours."""
    solver = LocalSolver(kriging.covariance, kriging._merged, 2 * len(kriging.labels))
    local = replace(kriging)
    vars(local)["_solver"] = solver
    return local


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(LAYOUTS), st.integers(4, 45), st.integers(1, 3), st.integers(0, 99))
def test_all_labels_as_neighbours_equal_dense_kriging(layout, n_rows, n_groups, seed):
    labels, covariance, *_ = problem(*layout, n_rows, n_groups, seed)
    new = problem(*layout, 10, n_groups + 1, seed + 1)[0] + labels[:3]
    mean, errors = ordinary_kriging(covariance, labels, new)
    kriging = Kriging.of(covariance, labels)
    for model in (kriging, with_local_systems(kriging)):
        assert_allclose(model.predict(new.points, new.groups), [mean, errors.diagonal()], atol=1e-9)
        assert_allclose(model.predict_mean(new.points, new.groups), mean, atol=1e-9)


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


def test_a_thousand_labels_all_give_the_mean_and_the_nearest_bound_the_variance():
    labels, covariance, *_ = problem(2, 2, 1000, 1)
    kriging, new = Kriging.of(covariance, labels), problem(2, 2, 20, 1, seed=1)[0]
    mean, variance = kriging.predict(new.points)
    expected = about_the_mean(kriging, labels, new)
    assert_allclose(mean, expected[0], atol=1e-9)
    assert_allclose(variance / expected[1], 1.05, atol=0.05)


def test_dense_clusters_do_not_hide_each_other():
    rng = np.random.default_rng(0)
    centers, new = rng.normal(size=(2, 25, 2))
    points = np.repeat(centers, 40, axis=0) + rng.normal(0, 1e-3, (1000, 2))
    labels = KrigingLabels.of(points, np.sin(points).sum(axis=1))
    covariance = replace(problem(2, 2)[1], site_variance=0, nugget=1e-3)
    local, dense = (Kriging.of(covariance, labels, k).predict(new) for k in (32, 1000))
    # From the nearest cluster alone, the means are off by about 0.3.
    assert np.std(local[0] - dense[0]) < 0.06


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sets", [None, np.arange(30) % 4 * 10])
def test_held_out_labels_are_predicted_from_the_others(layout, sets):
    labels, covariance, *_ = problem(*layout, 30)
    codes, rows = np.arange(30) if sets is None else sets, np.array([29, 0, 5])
    kriging = Kriging.of(covariance, labels)
    expected = [about_the_mean(kriging, labels[codes != codes[i]], labels[[i]]) for i in range(30)]
    for model in (kriging, with_local_systems(kriging)):
        assert_allclose(model.held_out(sets), np.hstack(expected), atol=1e-9)
        assert_allclose(model.held_out(sets, rows=rows), np.hstack(expected)[:, rows], atol=1e-9)


def test_rows_with_gaps_are_predicted_but_tell_nothing():
    labels, covariance, *_ = problem(2, 2)
    labels.points[0, 1] = labels.values[1] = np.nan
    kriging, complete = Kriging.of(covariance, labels), Kriging.of(covariance, labels[2:])
    held_out = np.array(kriging.held_out())
    assert_allclose(held_out[:, 2:], complete.held_out())
    assert_allclose(held_out[:, :2], complete.predict(labels.points[:2], labels.groups[:2]))
    assert_allclose(held_out[:, 0], [complete.mean, complete.prior_variance])


@pytest.mark.parametrize("n_neighbors", [None, 12])
def test_joined_labels_stay_in_their_group(n_neighbors):
    labels, covariance, *_ = problem(2, 2, n_groups=1)
    kriging, points = Kriging.of(covariance, labels, n_neighbors), labels.points + 0.1
    more, ones = KrigingLabels.of(points[-4:], [5, 6, 7, 8], [1] * 4), np.ones(41, int)
    assert_allclose(kriging.predict(points, ones)[1], kriging.prior_variance)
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
def test_gradients_equal_finite_differences(layout):
    labels, covariance, space, vector = problem(*layout, 90)
    for likelihood in (DenseLikelihood(labels), VecchiaLikelihood(labels, covariance, 70)):
        steps = 1e-5 * np.eye(len(vector))
        values = [[likelihood(space.covariance(vector + s * h))[0] for h in steps] for s in (1, -1)]
        gradient = space.gradient(vector, likelihood(covariance)[1])
        assert_allclose(gradient, np.subtract(*values) / 2e-5, atol=1e-6)
    values = [[space.log_prior(vector + s * h)[0] for h in steps] for s in (1, -1)]
    assert_allclose(space.log_prior(vector)[1], np.subtract(*values) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("n_rows", [150, 1500])
def test_the_gain_tells_structure_from_noise(n_rows):
    rng = np.random.default_rng(0)
    points, noise = rng.random((n_rows, 2)), rng.normal(size=n_rows)
    assert abs(learn_covariance(KrigingLabels.of(points, noise), 2).gain) < 0.03
    # Explaining all but a tenth of the variance would gain ½ log 10.
    values = noise + 3 * np.sqrt(2) * np.sin(2 * np.pi * points[:, 0])
    assert 0.9 < learn_covariance(KrigingLabels.of(points, values), 2).gain < 1.2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_draws_have_the_covariance_of_the_errors(layout):
    labels, covariance, *_ = problem(*layout, 10)
    new = problem(*layout, 8, 3, seed=1)[0] + labels[:2]
    kriging, rng = Kriging.of(covariance, labels), np.random.default_rng(0)
    draws = kriging.draw_errors(new.points, new.groups, 40_000, rng)
    assert_allclose(
        draws @ draws.T / 40_000, ordinary_kriging(covariance, labels, new)[1], atol=0.04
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
    expected = np.sqrt(ordinary_kriging(covariance, labels, grid(30))[1].mean())
    assert draws.mean(axis=0).std() == pytest.approx(expected, rel=0.12)
    assert np.median(draws.var(axis=1) / kriging.predict(points)[1]) == pytest.approx(1, abs=0.05)


def test_the_callers_arrays_are_copied():
    points, values = np.zeros((3, 2)), np.zeros(3)
    labels = KrigingLabels.of(points, values)
    points += 1
    values += 1
    assert_array_equal(np.c_[labels.points, labels.values], 0)
