"""Kriging from many labels: close to dense kriging, without seams, and row by row the same."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from ffccrf._kriging import Kriging, KrigingLabels, _native
from ffccrf._kriging.continuous import ContinuousSolver
from ffccrf._kriging.parameters import Parametrization

N_LABELS = 900
LAYOUTS = ["line", "plane", "grid", "clusters", "groups", "sphere", "time", "stations", "columns"]


def on_sphere(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@cache
def model_of(layout):
    rng, n_space, groups = np.random.default_rng(0), 2, None
    points = rng.uniform(-1, 1, (N_LABELS, {"sphere": 3, "time": 3, "columns": 6}.get(layout, 2)))
    if layout == "line":
        points, n_space = points[:, :1], 1
    elif layout == "grid":
        points = np.indices((30, 30)).reshape(2, -1).T / 15 - 1
    elif layout == "clusters":
        points = points[np.arange(N_LABELS) % 6] + rng.normal(0, 0.05, points.shape)
    elif layout == "groups":
        groups = rng.choice([0, 3, 8], N_LABELS, p=[0.5, 0.49, 0.01])
    elif layout == "sphere":
        points, n_space = on_sphere(rng.normal(size=points.shape)), 3
    elif layout == "stations":
        site, day = np.indices((90, 10)).reshape(2, -1)
        points = np.column_stack([points[site], day / 5 - 1])
    drift = rng.normal(size=(N_LABELS, 1))
    values = np.sin(3 * points).sum(axis=1) + drift[:, 0] + rng.normal(0, 0.3, N_LABELS)
    labels = KrigingLabels.of(points, values, groups, None, drift)
    space = Parametrization(labels, n_space)
    return Kriging.of(space.covariance(space.center), labels)


def along_a_line(kriging, n_rows, reach=1.5):
    """Cross the labels and go beyond them, in space and along every further axis."""
    n_axes = kriging.labels.points.shape[1]
    points = np.linspace(-reach, reach, n_rows)[:, None] * np.linspace(1, 0.3, n_axes) + 0.11
    if kriging.covariance.n_space == 3:
        points = on_sphere(points)
    return points, np.zeros(n_rows, dtype=int), np.ones((n_rows, 1))


@pytest.fixture(autouse=True)
def as_if_the_labels_were_many(monkeypatch):
    monkeypatch.setattr("ffccrf._kriging.solvers.MOST_FOR_DENSE_MEAN", 0)


def shrinkage_of_steps(kriging):
    """Return how a 16 times finer spacing shrinks the largest steps of mean and deviation."""
    n_rows = 16 * (250 if kriging.covariance.n_space > 1 else 4 * N_LABELS) + 1
    mean, variance = kriging.predict(*along_a_line(kriging, n_rows))
    # A smooth slope would hide a small seam, but not from the second differences.
    steps = [np.abs(np.diff([mean[::k], np.sqrt(variance[::k])], 2)).max(axis=1) for k in (16, 1)]
    return steps[0] / steps[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_mean_and_deviation_have_no_seams(layout):
    assert shrinkage_of_steps(model_of(layout)).min() > 4


def test_neighbours_fade_also_if_all_distances_name_the_same_few():
    kriging = model_of("time")
    alike = replace(kriging.covariance, search_weights=(1.0,) * 4)
    assert shrinkage_of_steps(replace(kriging, covariance=alike)).min() > 4


def test_a_given_number_of_neighbours_has_seams():
    assert shrinkage_of_steps(replace(model_of("clusters"), n_neighbors=32)).max() < 2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_result_is_close_to_dense_kriging(layout):
    kriging = model_of(layout)
    rows = along_a_line(kriging, 200, reach=0.85)
    mean, variance = replace(kriging, n_neighbors=N_LABELS).predict(*rows)
    found = kriging.predict(*rows)
    nearest = replace(kriging, n_neighbors=64 if layout in ("time", "columns") else 32)
    errors = [np.mean((m - mean) ** 2 / variance) for m in (found[0], nearest.predict_mean(*rows))]
    assert errors[0] < errors[1] * (2.5 if layout in ("time", "columns") else 0.5)
    assert_allclose(found[1] / variance, 1.05, atol=0.055)
    assert_allclose(kriging.predict_mean(*rows), found[0], atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_row_depends_on_neither_other_rows_nor_threads(layout):
    kriging, rng = model_of(layout), np.random.default_rng(1)
    points = np.vstack([along_a_line(kriging, 500, reach=9)[0], kriging.labels.points[:100]])
    rows = points, rng.choice([0, 3, 5, 8], 600), rng.normal(size=(600, 1))
    with threadpool_limits(1):
        expected = np.array(kriging.predict(*rows))
    with threadpool_limits(3, "openmp"):
        assert_array_equal(kriging.predict(*rows), expected)
    for some in ([599], rng.permutation(600)[:37]):
        found = kriging.predict(*(part[some] for part in rows))
        assert_allclose(found, expected[:, some], rtol=0, atol=1e-12)


def test_groups_tell_nothing_of_each_other():
    kriging = model_of("groups")
    points, zeros, drift = along_a_line(kriging, 50)
    for group in (3, 8, 5):
        alone = replace(kriging, labels=kriging.labels[kriging.labels.groups == group])
        vars(alone)["_solver"] = ContinuousSolver(alone.covariance, alone._merged)
        expected = alone.predict(points, zeros + group, drift)
        assert_allclose(kriging.predict(points, zeros + group, drift), expected)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.sampled_from(["line", "plane", "sphere"]))
def test_one_cell_of_few_labels_is_dense_kriging(n_labels, layout):
    dense = replace(model_of(layout), labels=model_of(layout).labels[:n_labels])
    cells, rows = replace(dense), along_a_line(dense, 29, reach=20)
    vars(cells)["_solver"] = ContinuousSolver(cells.covariance, cells._merged)
    assert_allclose(cells.predict(*rows), dense.predict(*rows), atol=1e-10)


def test_wild_and_nearly_equal_places_do_no_harm():
    kriging, rng = model_of("plane"), np.random.default_rng(2)
    odd = np.vstack([rng.uniform(1e30, 1e300, (60, 2)), 5 + 1e-13 * rng.random((200, 2))])
    joined = kriging.joined(KrigingLabels.of(odd, np.ones(260), drift=np.zeros((260, 1))))
    rows = along_a_line(kriging, 100, reach=0.8)
    assert_allclose(joined.predict(*rows), kriging.predict(*rows), atol=0.05)
    assert_allclose(joined.predict_mean(odd[60:], None, np.zeros((200, 1))), 1, atol=0.01)


def test_tapers_mix_the_predictions_from_the_first_few_neighbours():
    kriging = model_of("time")
    labels, terms = kriging._merged.labels, kriging.covariance.terms
    arguments, tapers = (terms, labels.points, labels.noise, labels.points[:1]), [1, 0.7, 0.2, 0]
    # 32-bit indices are what NumPy 1 makes on Windows.
    neighbors, expected = np.array([[4, 2, 7, 1]], np.int32), np.zeros(4)
    for count, share in enumerate(-np.diff(tapers), 1):
        expected[:count] += share * _native.local_weights(*arguments, neighbors[:, :count])[0][0]
    weights, variance = _native.local_weights(*arguments, neighbors, np.array([tapers], float))
    assert_allclose(weights[0], expected, atol=1e-12)
    rows, error = [4, 2, 7, 1, 0], np.append(expected, -1)
    matrix = _native.covariances(terms, labels.points[rows], labels.points[rows])
    assert_allclose(variance, error @ matrix @ error + expected**2 @ labels.noise[rows[:4]])


@pytest.mark.parametrize("n_labels", [700, 900])
def test_a_model_stored_in_format_2_keeps_its_neighbours(n_labels, monkeypatch):
    monkeypatch.setattr("ffccrf._kriging.solvers.MOST_FOR_DENSE_MEAN", 800)
    stored = replace(model_of("plane"), labels=model_of("plane").labels[:n_labels])
    del vars(stored)["is_continuous"]
    rows = along_a_line(stored, 20)
    local, dense = (replace(stored, n_neighbors=k).predict(*rows) for k in (32, N_LABELS))
    assert_allclose(stored.predict(*rows), [(dense if n_labels < 800 else local)[0], local[1]])


def test_with_further_axes_a_few_thousand_labels_all_give_the_mean(monkeypatch):
    monkeypatch.undo()
    kriging = replace(model_of("columns"))
    rows = along_a_line(kriging, 20)
    expected = replace(kriging, n_neighbors=N_LABELS).predict_mean(*rows)
    assert_allclose([kriging.predict(*rows)[0], kriging.predict_mean(*rows)], [expected] * 2)
