"""Second-order kernels against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from internals import field_of, nodes_of, weights_of
from numpy.testing import assert_allclose
from oracle import gaussian, inverse_root, make_table, rmse
from scipy.sparse import random_array
from sklearn.model_selection import KFold

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._gaussian.field import Field, Graph
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.objectives import GroupBatch, Setting
from ffccrf._linalg import conjugate_gradients

COLUMNS, WIDTHS, ALPHA, BETA = ["u", "v"], [0.7, 1.1], 0.5, 3.0


def model_of(on="outputs", normalize=True, **options):
    kernel = GaussianKernel(COLUMNS, WIDTHS, on=on, normalize=normalize, order=2)
    fixed = {"optimizer": None, "alpha_init": ALPHA, "beta_init": BETA, "solver_tol": 1e-11}
    fixed |= {"group_column": "g", "variance": "marginal", "backend": "exact", "random_state": 0}
    return FFCCRFRegressor(
        [("base", PredictionColumn("r1"))], [("bend", kernel)], **fixed | options
    )


def kernel(X, Z):
    return gaussian(X, Z, COLUMNS, WIDTHS)


def squared_laplacian(edges, counts):
    laplacian = np.diag(edges.sum(1)) - edges
    return laplacian @ (laplacian / counts[:, None])


def system(X, T=None, labels=None, on="outputs", normalize=True):
    """Return A and b of the rows X, in one graph with the labelled rows T."""
    n, both = len(X), X if T is None else pd.concat([X, T])
    K, counts = kernel(both, both), np.ones(len(both))
    if normalize:
        counts[n:] = np.fmax(1, K[n:, :n].sum(1) * inverse_root(K[n:, n:].sum(1)) ** 2)
        K = K * np.outer(*[counts * inverse_root(K @ counts)] * 2)
    return conditioned(squared_laplacian(K, counts), both, labels, n, on)


def conditioned(Q, both, labels, n, on):
    base = both["r1"].to_numpy()
    b = ALPHA * base[:n] + BETA * Q[:n] @ base * (on == "residuals")
    b = b if labels is None else b - BETA * Q[:n, n:] @ labels
    return ALPHA * np.eye(n) + BETA * Q[:n, :n], b


def system_alone(row, T, labels, on, normalize):
    """Return A and b of one row that joins the training graph, whose edges stay as they are."""
    both = pd.concat([row, T])
    K = kernel(both, both)
    if normalize:
        K = K * np.outer(*[inverse_root(np.append(K[0].sum(), K[1:, 1:].sum(1)))] * 2)
    return conditioned(squared_laplacian(K, np.ones(len(both))), both, labels, 1, on)


@pytest.fixture(scope="module")
def tables():
    (X, y), (new, truth) = make_table(50, n_groups=2), make_table(70, seed=1, n_groups=3)
    X.loc[::11, "u"], new.loc[::7, "v"] = np.nan, np.nan
    return X, y, new, truth


@pytest.mark.parametrize(("on", "normalize"), [("outputs", False), ("residuals", True)])
@pytest.mark.parametrize("neighbors", ["batch", "all"])
@pytest.mark.parametrize("knows", [False, True])
def test_mean_and_variances(tables, neighbors, knows, on, normalize):
    X, y, new, truth = tables
    A, b = system(new, *((X, y) if neighbors == "all" else (None, None)), on, normalize)
    free = new["u"].to_numpy() > 2 * knows
    A, b = A[free][:, free], b[free] - A[free][:, ~free] @ truth[~free]
    model, y_known = model_of(on, normalize, neighbors=neighbors), np.where(free, np.nan, truth)
    mean, std = model.fit(X, y).predict(new, True, y_known)
    assert_allclose(mean[free], np.linalg.solve(A, b), atol=1e-7)
    assert_allclose(std[free] ** 2, np.diag(np.linalg.inv(2 * A)))
    model.set_params(variance="mean_field", solver="jacobi", solver_max_iter=10**5, solver_tol=1e-6)
    mean, std = model.predict(new, True, y_known)
    assert_allclose(mean[free], np.linalg.solve(A, b), atol=5e-3)
    assert_allclose(std[free] ** 2, 0.5 / np.diag(A))


@pytest.mark.parametrize(("on", "normalize"), [("outputs", False), ("residuals", True)])
def test_rows_that_see_only_the_labels(tables, on, normalize):
    X, y, new, _ = tables
    mean, std = model_of(on, normalize, neighbors="train").fit(X, y).predict(new[:12], True)
    for i in range(12):
        A, b = system_alone(new.iloc[[i]], X, y, on, normalize)
        assert (mean[i], std[i] ** 2) == pytest.approx((b.item() / A.item(), 0.5 / A.item()))


@pytest.mark.parametrize("backend", ["exact", "lattice"])
@pytest.mark.parametrize(
    ("name", "neighbors"),
    [
        *((name, "batch") for name in ("mean_field", "pseudo_likelihood", "likelihood")),
        *(("squared_error", neighbors) for neighbors in ("batch", "train", "all")),
    ],
)
def test_objectives_and_their_gradients(tables, name, neighbors, backend):
    X, y, *_ = tables
    folds = list(KFold(2).split(X))
    model = model_of(objective=name, neighbors=neighbors, backend=backend, cv=folds).fit(X, y)
    A, b = system(X)
    error, local = y - np.linalg.solve(A, b), (A @ y - b) / np.diag(A)
    held = [y[i] - np.linalg.solve(*system(X.iloc[i], X.iloc[j], y[j])) for j, i in folds]
    expected = {
        "mean_field": -error @ A @ error + np.log(np.diag(A)).sum() / 2,
        "likelihood": -error @ A @ error + np.linalg.slogdet(A)[1] / 2,
        "pseudo_likelihood": np.sum(np.log(np.diag(A)) / 2 - np.diag(A) * local**2),
        "squared_error": -np.sum(
            {"batch": error, "train": local, "all": np.hstack(held)}[neighbors] ** 2
        ),
    }[name]
    tolerance = 1e-7 if backend == "exact" else 0.1 * len(y)
    assert model.objective_history_[0] == pytest.approx(expected, abs=tolerance)
    setting, weights = Setting(name, neighbors, Solver(tol=1e-12), seed=0), weights_of(model)
    objective = GroupBatch(nodes_of(model, X, y), folds, setting).objective
    differences = [
        (objective(weights * np.exp(step)).value - objective(weights / np.exp(step)).value) / 2e-5
        for step in 1e-5 * np.eye(2)
    ]
    assert_allclose(objective(weights).gradient * weights, differences, atol=1e-5)


def test_the_lattices_bound_projection_and_sampled_variances():
    X, y = make_table(300)
    X.loc[::11, "u"] = np.nan
    model = model_of(backend="lattice", neighbors="batch", beta_init=30.0).fit(X, y)
    field = field_of(model, X)
    A, coupling = field.product(np.eye(300)), field.graph.terms[1].coupling
    assert np.linalg.eigvalsh(A / np.sqrt(np.outer(*[field.majorant] * 2)))[-1] <= 2
    assert_allclose(np.median(field.diagonal / np.diag(A)), 1, atol=0.03)
    basis = random_array((300, 9), density=0.1, random_state=0).tocsr()
    expected = basis.T @ coupling.product(basis.toarray())
    assert_allclose(coupling.project(basis).toarray(), expected, atol=1e-6)
    deviations = np.sqrt(np.diag(np.linalg.inv(2 * A)) * y.var())
    assert rmse(model.predict(X, return_std=True)[1] / deviations, 1) < 0.05


def pixels_model(order, bandwidth, **options):
    kernels = [("near", GaussianKernel([0, 1], bandwidth, order=order))]
    fixed = {"optimizer": None, "alpha_init": 1e-7, "beta_init": 1.0, "variance": "marginal"}
    return FFCCRFRegressor([("flat", PredictionColumn(2))], kernels, **fixed | options)


def hill(side, radius):
    points = np.indices((side, side)).reshape(2, -1).T.astype(float)
    distance = np.hypot(*(points - side / 2).T)
    return np.c_[points, 0 * distance], -((distance / radius) ** 2), distance < radius


@pytest.mark.parametrize("backend", ["lattice", "exact"])
def test_labels_out_of_reach_are_left_out_of_the_steps_but_not_of_the_result(backend):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(200.0), rng.uniform(0, 1, 200), np.zeros(200)]
    X[[3, 101, 150], 1] = np.nan
    y, gap = np.sin(X[:, 0] / 5), np.abs(X[:, 0] - 100) < 3
    model = pixels_model(2, 1.5, backend=backend, solver_tol=1e-11, alpha_init=0.01)
    model.set_params(near__normalize=False).fit(X[~gap], y[~gap])
    mean = model.predict(X[gap])
    together = model.set_params(neighbors="batch").predict(X, y_known=np.where(gap, np.nan, y))
    assert_allclose(mean, together[gap], atol=1e-7)


def test_slopes_are_carried_into_a_gap():
    X, y, gap = hill(40, 10)
    first, second = (pixels_model(n, 1.0).fit(X[~gap], y[~gap]).predict(X[gap]) for n in (1, 2))
    assert rmse(first, y[gap]) > 0.5
    assert rmse(second, y[gap]) < 0.1


def test_a_fine_grid_does_not_drown_the_labels():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0, 10, (300, 2)), np.zeros(300)]
    model, errors = pixels_model(2, 0.5).fit(X, np.sin(X[:, 0])), []
    for side in (20, 100):
        grid = np.c_[np.indices((side, side)).reshape(2, -1).T * 10 / side, np.zeros(side**2)]
        errors.append(rmse(model.predict(grid), np.sin(grid[:, 0])))
    assert errors[1] < 1.2 * errors[0]


def test_the_coarse_level_cuts_the_steps_across_a_wide_gap(monkeypatch):
    X, y, gap = hill(70, 30)
    model = pixels_model(2, 0.8).fit(X[~gap], y[~gap])
    graph = field_of(model, X).graph.given(np.where(gap, np.nan, y))
    field, solver = Field(graph, weights_of(model)), Solver(tol=1e-7, max_iter=5000)
    with monkeypatch.context() as patch:
        patch.setattr(conjugate_gradients, "_PLAIN_STEPS", 10**6)
        plain = solver.mean(field)
    two_level = solver.mean(field)
    assert_allclose(two_level.x, plain.x, atol=1e-2)
    assert two_level.n_steps < plain.n_steps / 3


@pytest.mark.parametrize(("backend", "radius"), [("lattice", 26), ("grid", 26), ("lattice", 12)])
def test_variances_in_a_wide_gap(backend, radius):
    X, y, gap = hill(2 * radius + 6, radius)
    model = pixels_model(2, 0.8, backend=backend, random_state=0).fit(X[~gap], y[~gap])
    nodes = nodes_of(model, X[gap]).linked_to(model._fitted.labelled)
    field, probed = Field(Graph.build(nodes), weights_of(model)), range(0, gap.sum(), 150)
    units, solver = np.eye(gap.sum())[probed], Solver(max_iter=5000)
    exact = [solver.solve(field, unit.copy(), 0 * unit).x @ unit / 2 for unit in units]
    std = model.predict(X[gap], return_std=True)[1][probed]
    assert rmse(std / np.sqrt(np.array(exact) * y[~gap].var()), 1) < 0.06


@pytest.mark.parametrize("order", [0, 3, 2.0, "2"])
def test_other_orders_are_refused(order):
    with pytest.raises(ValueError, match="Use 1 or 2"):
        pixels_model(order, 1.0).fit(*hill(4, 1)[:2])
