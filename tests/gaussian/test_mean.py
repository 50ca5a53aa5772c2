import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from internals import field_of
from numpy.testing import assert_allclose
from oracle import Dense, make_model, make_table, one_kernel_model, one_kernel_system, rmse
from sklearn.exceptions import ConvergenceWarning

from ffccrf._gaussian.mean import Solver
from ffccrf._linalg import conjugate_gradients

MODES = ["batch", "train", "all"]


@pytest.mark.parametrize("solver", ["cg", "jacobi"])
@pytest.mark.parametrize("neighbors", MODES)
def test_equations_8_and_9_against_dense_algebra(neighbors, solver):
    (X, y), (new, _) = make_table(150, n_groups=2), make_table(90, seed=1, n_groups=3)
    X.loc[::11, "u"], new.loc[::7, "v"] = np.nan, np.nan
    model = make_model(neighbors=neighbors, solver=solver, variance="mean_field").fit(X, y)
    mean, std = model.predict(new, return_std=True)
    A, b = Dense(X, y).system(new, neighbors)
    assert_allclose(mean, np.linalg.solve(A, b), atol=1e-8)
    assert_allclose(std**2, 1 / (2 * np.diag(A)))


@pytest.mark.parametrize("neighbors", MODES)
def test_the_lattice_follows_dense_algebra(neighbors):
    # Enough rows and groups for several batches.
    (X, y), (new, _) = make_table(1500, n_groups=4), make_table(1500, seed=1, n_groups=4)
    new.loc[::7, "v"] = np.nan
    mean = make_model(neighbors=neighbors, backend="lattice").fit(X, y).predict(new)
    expected, _ = Dense(X, y).posterior(new, neighbors)
    assert rmse(mean, expected) < 0.06 * rmse(new["r1"], expected)


def test_jacobi_is_equation_8_to_the_letter():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (60, 3))
    A, b = one_kernel_system(X[:, :2], X[:, 2], 1.0, 1.0)
    expected = X[:, 2]
    for _ in range(3):
        expected = (b - (A - np.diag(np.diag(A))) @ expected) / np.diag(A)
    model = one_kernel_model(backend="exact", optimizer=None, alpha_init=1, beta_init=1)
    model.fit(X, X[:, 0]).set_params(solver="jacobi", solver_max_iter=3)
    with pytest.warns(ConvergenceWarning, match="solver_max_iter=3.*solver='cg'"):
        assert_allclose(model.predict(X), expected)


def test_kernels_on_the_same_points_share_their_edges():
    (X, y), (new, truth) = make_table(100), make_table(60, seed=1)
    y_known = np.where(new["u"] < 2, truth, np.nan)
    shared, apart = (
        make_model(neighbors="all").set_params(errors__bandwidth=[0.7, width]).fit(X, y)
        for width in (1.1, 1.1 + 1e-12)
    )
    assert [len(field_of(model, X).couplings) for model in (shared, apart)] == [2, 3]
    assert_allclose(shared.predict(new, True, y_known), apart.predict(new, True, y_known))


def test_a_solver_at_its_limit_warns_in_fit():
    with pytest.warns(ConvergenceWarning, match="solver_max_iter=1"):
        make_model(solver_max_iter=1).fit(*make_table(60))


@given(st.integers(0, 1000), st.integers(1, 60), st.floats(-3, 3), st.sampled_from(MODES))
def test_the_mean_is_an_average_and_ignores_row_order(seed, n_rows, log_beta, neighbors):
    rng = np.random.default_rng(seed)
    X, new = rng.uniform(0, 5, (40, 3)), rng.uniform(0, 5, (n_rows, 3))
    options = {"alpha_init": 1, "beta_init": 10**log_beta, "solver_tol": 1e-10}
    model = one_kernel_model(normalize=True, neighbors=neighbors, optimizer=None, **options)
    mean, order = model.fit(X, X[:, 0]).predict(new), rng.permutation(n_rows)
    assert ((mean >= 0) & (mean <= 5)).all()
    assert_allclose(model.predict(new[order]), mean[order], atol=1e-7)


@pytest.mark.parametrize("conditioned", [False, True])
def test_the_coarse_level_cuts_the_steps_across_a_wide_gap(conditioned, monkeypatch):
    points = np.indices((150, 150)).reshape(2, -1).T.astype(float)
    truth = np.sin(points[:, 0] / 30) + points[:, 1] / 100
    gap = np.hypot(*(points - 75).T) < 65
    X = np.column_stack([points, np.where(gap, np.nan, truth)])
    model = one_kernel_model(optimizer=None, alpha_init=1, beta_init=1, bandwidth=0.8)
    field = field_of(model.fit(X[~gap], truth[~gap]), X)
    if conditioned:
        field = type(field)(field.graph.given(X[:, 2]), field.weights[:2])
    solver = Solver(tol=1e-8)
    with monkeypatch.context() as patch:
        patch.setattr(conjugate_gradients, "_PLAIN_STEPS", 10**6)
        plain = solver.mean(field)
    two_level = solver.mean(field)
    assert plain.converged
    assert two_level.converged
    assert_allclose(two_level.x, plain.x, atol=1e-5)
    assert two_level.n_steps < plain.n_steps / 2


def test_a_large_graph_solves_without_its_true_diagonal():
    X = np.random.default_rng(0).uniform(0, 50, (60_000, 3))
    model = one_kernel_model(normalize=True, optimizer=None, alpha_init=1, beta_init=1)
    field = field_of(model.fit(X[:5000], X[:5000, 0]), X)
    mean = Solver(tol=1e-8).mean(field).x
    assert "diagonal" not in vars(field)
    assert_allclose(field.product(mean), field.rhs(), atol=1e-3)
