import numpy as np
import pytest
from internals import field_of, nodes_of, weights_of
from numpy.testing import assert_allclose
from oracle import Dense, make_model, make_table, one_kernel_model, one_kernel_system
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold

from ffccrf._gaussian.log_determinant import true_log_determinant
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.objectives import GroupBatch, Setting

CASES = [
    ("mean_field", "batch"),
    ("pseudo_likelihood", "batch"),
    ("likelihood", "batch"),
    ("squared_error", "batch"),
    ("squared_error", "train"),
    ("squared_error", "all"),
]


def objective_of(model, X, y, folds=()):
    setting = Setting(model.objective, model.neighbors, Solver(tol=1e-12), seed=0)
    return GroupBatch(nodes_of(model, X, y), list(folds), setting).objective


@pytest.mark.parametrize(("backend", "n_groups"), [("exact", 3), ("lattice", 1), ("lattice", 5)])
@pytest.mark.parametrize(("name", "neighbors"), CASES)
def test_value_against_dense_algebra_and_gradient_against_differences(
    name, neighbors, backend, n_groups
):
    X, y = make_table(300, n_groups=n_groups)
    X.loc[::17, "v"] = np.nan
    folds = list(KFold(3).split(X))
    model = make_model(objective=name, neighbors=neighbors, backend=backend, cv=folds).fit(X, y)
    expected = Dense(X, y).objective(name, neighbors, folds)
    tolerance = 1e-8 if backend == "exact" else 0.04 * len(y)
    assert model.objective_history_[0] == pytest.approx(expected, abs=tolerance)

    objective, weights = objective_of(model, X, y, folds), weights_of(model)
    differences = [
        (objective(weights * np.exp(step)).value - objective(weights / np.exp(step)).value) / 2e-5
        for step in 1e-5 * np.eye(len(weights))
    ]
    # Lanczos quadrature, on the one large lattice graph, stops at a residual of 1e-3.
    slack = 5e-3 if (name, n_groups) == ("likelihood", 1) else 1e-5
    assert_allclose(objective(weights).gradient * weights, differences, atol=slack)


def test_gradient_with_rows_that_lack_every_prediction():
    X, y = make_table(100)
    X.loc[::5, ["r1", "r2"]] = np.nan
    for name in ("mean_field", "pseudo_likelihood", "likelihood", "squared_error"):
        model = make_model(objective=name).fit(X, y)
        objective, weights = objective_of(model, X, y), weights_of(model)
        direction = 1e-6 * weights * [1, -2, 3, 1, -1]
        change = objective(weights + direction).value - objective(weights - direction).value
        assert 2 * objective(weights).gradient @ direction == pytest.approx(change, rel=1e-5)


def test_mean_field_gradient_is_equation_20():
    rng = np.random.default_rng(0)
    points, (R, y) = rng.uniform(0, 6, (80, 2)), rng.normal(size=(2, 80))
    A, b = one_kernel_system(points, R, 0.7, 0.3)
    mean, variance = np.linalg.solve(A, b), 1 / (2 * np.diag(A))
    K = np.exp(-0.5 * cdist(points, points, "sqeuclidean")) - np.eye(80)
    expected_squares = np.subtract.outer(mean, mean) ** 2 + np.add.outer(variance, variance)
    expected = [
        np.sum((mean - R) ** 2 + variance - (y - R) ** 2),
        np.sum(K * (expected_squares - np.subtract.outer(y, y) ** 2)),
    ]
    X = np.column_stack([points, R])
    model = one_kernel_model(backend="exact", optimizer=None, alpha_init=0.7, beta_init=0.3)
    gradient = objective_of(model.fit(X, y), X, y)(weights_of(model)).gradient
    assert_allclose(gradient * y.var(), expected, rtol=1e-8)


@pytest.mark.parametrize("beta", [0.1, 30.0])
def test_quadrature_against_the_lattices_own_dense_matrix(beta):
    X, y = make_table(800)
    field = field_of(make_model(backend="lattice", beta_init=beta).fit(X, y), X)
    value, gradient, converged = true_log_determinant(field.graph, np.random.default_rng(0))(field)
    identity = np.eye(len(y))
    A = field.product(identity)
    traces = [np.sum(np.linalg.inv(A) * term.product(identity)) for term in field.graph.terms]
    assert converged
    assert value == pytest.approx(np.linalg.slogdet(A)[1], abs=3)
    assert_allclose(gradient * field.weights, traces * field.weights, atol=1.5)


@pytest.fixture(scope="module")
def known_field_draws():
    draws = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        points, R = rng.uniform(0, 20, (4000, 2)), rng.normal(size=4000)
        A, b = one_kernel_system(points, R, 1.0, 1.0)
        root = np.linalg.cholesky(A)
        whitened = solve_triangular(root, b, lower=True) + rng.normal(0, np.sqrt(0.5), 4000)
        draws.append((np.column_stack([points, R]), solve_triangular(root.T, whitened)))
    return draws


@pytest.mark.parametrize("name", ["likelihood", "pseudo_likelihood"])
def test_recovers_the_weights_of_a_known_field(name, known_field_draws):
    models = [one_kernel_model(objective=name).fit(X, y) for X, y in known_field_draws]
    estimates = np.median([[*model.alpha_, *model.beta_] for model in models], axis=0)
    assert_allclose(estimates, 1, atol=0.12)


def test_probes_follow_random_state():
    X, y = make_table(400)
    options = {"objective": "likelihood", "backend": "lattice", "optimizer": "lbfgs"}
    a, b, c = (make_model(random_state=seed, **options).fit(X, y).beta_ for seed in (0, 0, 1))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


def test_a_large_exact_likelihood_is_refused():
    X = np.random.default_rng(0).normal(size=(10_001, 3))
    with pytest.raises(ValueError, match=r"at most 10,000 rows.*backend='lattice'"):
        one_kernel_model(objective="likelihood", backend="exact").fit(X, X[:, 0])
