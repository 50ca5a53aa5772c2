"""Labels with measurement errors, against dense algebra."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from internals import nodes_of, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from oracle import gaussian, inverse_root, make_table, rmse
from sklearn.model_selection import KFold

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.objectives import GroupBatch, Setting

ALPHA, BETA = 0.5, 2.0
OBJECTIVES = ["mean_field", "pseudo_likelihood", "likelihood", "squared_error"]


def model_of(order=1, **options):
    kernels = [("near", GaussianKernel(["u", "v"], 0.8, order=order))]
    defaults = {"variance": "marginal", "backend": "exact", "solver_tol": 1e-11, "random_state": 0}
    return FFCCRFRegressor([("base", PredictionColumn("r1"))], kernels, **defaults | options)


def fixed_model(order=1, **options):
    return model_of(order, optimizer=None, alpha_init=ALPHA, beta_init=BETA, **options)


def kernel(X, Z):
    return gaussian(X, Z, ["u", "v"], 0.8)


def sums(T, counts):
    return kernel(T, T) @ counts + 1 - counts


def training_system(T, counts, order=1):
    edges = kernel(T, T) * np.outer(*[counts * inverse_root(sums(T, counts))] * 2)
    L = np.diag(edges.sum(1)) - edges
    term = 2 * L if order == 1 else L @ (L / counts[:, None])
    return ALPHA * np.diag(counts) + BETA * term, ALPHA * counts * T["r1"].to_numpy()


def new_system(X, T, labels, counts, linked=True):
    among, cross = kernel(X, X) * linked, kernel(X, T) * counts
    among *= np.outer(*[inverse_root(among.sum(1) + cross.sum(1))] * 2)
    cross *= np.outer(inverse_root(cross.sum(1) + 1), inverse_root(sums(T, counts)))
    A = ALPHA * np.eye(len(X)) + 2 * BETA * (np.diag(among.sum(1) + cross.sum(1)) - among)
    return A, ALPHA * X["r1"].to_numpy() + 2 * BETA * cross @ labels


def noisy_table(n_rows, seed=0):
    X, y = make_table(n_rows, seed)
    y_std = np.where(np.arange(n_rows) % 2, 2.0, 0.0)
    return X, y + np.random.default_rng(seed + 9).normal(0, y_std), y_std


@pytest.mark.parametrize("neighbors", ["all", "train"])
def test_links_to_labels(neighbors):
    (X, y, y_std), (new, truth) = noisy_table(80), make_table(40, seed=1)
    model = fixed_model(neighbors=neighbors).fit(X, y, y_std=y_std)
    counts = model._fitted.training.counts
    assert_array_equal(counts[::2], 1)
    assert (counts[1::2] < 0.3).all()
    mean, std = model.predict(new, return_std=True)
    A, b = new_system(new, X, y, counts, neighbors == "all")
    assert_allclose(mean, np.linalg.solve(A, b))
    assert_allclose(std**2, np.diag(np.linalg.inv(2 * A)))
    if neighbors == "train":
        known = pd.concat([X, new[:9]]), np.append(y, truth[:9]), np.append(counts, np.ones(9))
        mean = model.predict(new, y_known=np.where(np.arange(40) < 9, truth, np.nan))
        assert_allclose(mean[9:], np.linalg.solve(*new_system(new[9:], *known, linked=False)))


@pytest.mark.parametrize(
    ("name", "neighbors", "order"),
    [
        *((name, "batch", order) for name in OBJECTIVES for order in (1, 2)),
        *(("squared_error", neighbors, 1) for neighbors in ("train", "all")),
    ],
)
def test_objectives_and_their_gradients(name, neighbors, order):
    (X, y), counts = make_table(60), np.random.default_rng(0).uniform(0, 1, 60)
    folds, model = list(KFold(2).split(X)), fixed_model(order).fit(X, y)
    A, b = training_system(X, counts, order)
    error, local = y - np.linalg.solve(A, b), (A @ y - b) / np.diag(A)
    densities = np.log(np.diag(A) * y.var()) / 2 - np.diag(A) * local**2
    joint = -error @ A @ error - (1 - counts) @ densities
    held = [
        y[i] - np.linalg.solve(*new_system(X.iloc[i], X.iloc[j], y[j], counts[j])) for j, i in folds
    ]
    errors = {"batch": error, "train": local, "all": np.hstack(held)}[neighbors]
    expected = {
        "mean_field": joint + np.log(np.diag(A) * y.var()).sum() / 2,
        "likelihood": joint + np.linalg.slogdet(A * y.var())[1] / 2,
        "pseudo_likelihood": counts @ densities,
        "squared_error": -counts @ errors**2 / y.var(),
    }[name]
    nodes, weights = replace(nodes_of(model, X, y), counts=counts), weights_of(model)
    objective = GroupBatch(nodes, folds, Setting(name, neighbors, Solver(tol=1e-12), 0)).objective
    assert objective(weights).value == pytest.approx(expected)
    differences = [
        (objective(weights * np.exp(step)).value - objective(weights / np.exp(step)).value) / 2e-5
        for step in 1e-5 * np.eye(2)
    ]
    assert_allclose(objective(weights).gradient * weights, differences, atol=1e-5)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_huge_error_drops_its_label_and_a_tiny_one_changes_nothing(name, order):
    (X, y), (new, _) = make_table(120), make_table(30, seed=1)
    wild, model = np.arange(120) % 4 == 0, model_of(order, objective=name, tol=1e-7)
    model.set_params(neighbors="train" if name == "squared_error" else "all")
    expected = model.fit(X[~wild], y[~wild]).predict(new, return_std=True)
    model.fit(X, y + 30 * wild, y_std=np.where(wild, 1e6, 1e-6))
    assert_allclose(model.predict(new, return_std=True), expected, atol=2e-3)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_known_errors_lower_the_error_and_leave_the_deviations(name):
    (X, y, y_std), (new, truth) = noisy_table(600), make_table(300, seed=1)
    model = model_of(objective=name, backend="lattice", neighbors="train", solver_tol=1e-4)
    blind = rmse(model.fit(X, y).predict(new), truth)
    mean, std = model.fit(X, y, y_std=y_std).predict(new, return_std=True)
    assert rmse(mean, truth) < 0.99 * blind
    assert rmse((mean - truth) / std, 0) == pytest.approx(1, abs=0.15)
