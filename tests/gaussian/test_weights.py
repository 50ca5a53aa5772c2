import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import (
    ALPHA,
    BETA,
    Dense,
    make_model,
    make_table,
    one_kernel_model,
    one_kernel_system,
    rmse,
)
from scipy.optimize import LinearConstraint, minimize
from sklearn.exceptions import ConvergenceWarning

from ffccrf import FFCCRFRegressor, GaussianKernel, GraphKernel, PredictionColumn

OBJECTIVES = ["mean_field", "pseudo_likelihood", "likelihood", "squared_error"]
OPTIMIZERS = ["lbfgs", "gradient_ascent"]


@pytest.fixture(scope="module")
def draw():
    rng = np.random.default_rng(0)
    points, R = rng.uniform(0, 8, (250, 2)), rng.normal(size=250)
    A, b = one_kernel_system(points, R, 1.0, 0.2)
    y = rng.multivariate_normal(np.linalg.solve(A, b), np.linalg.inv(2 * A), method="cholesky")
    return np.column_stack([points, R]), y


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_optimizers_and_starts_agree(objective, draw):
    options = {"objective": objective, "backend": "exact", "tol": 1e-7}
    models = [
        one_kernel_model(optimizer=optimizer, **options, **start).fit(*draw)
        for optimizer in OPTIMIZERS
        for start in ({}, {"alpha_init": 20.0, "beta_init": 0.01})
    ]
    for model in models:
        assert_allclose(model.alpha_, models[0].alpha_, rtol=1e-3)
        assert_allclose(model.beta_, models[0].beta_, rtol=1e-3)
        assert (np.diff(model.objective_history_) >= 0).all()


@pytest.mark.filterwarnings("ignore:.*coupling to its bound")
@pytest.mark.parametrize("objective", OBJECTIVES[:3])
def test_reaches_the_maximum_of_the_dense_objective(objective):
    X, y = make_table(120, n_groups=2)
    model = make_model(objective=objective, optimizer="lbfgs", alpha_init=None, beta_init=None)
    model.fit(X, y)
    sizes = np.array([np.diag(Dense(X, y, one).system(X)[0]).mean() for one in np.eye(5)])
    bound = 100 if objective == "mean_field" else 1e5
    best = minimize(
        lambda weights: -Dense(X, y, weights).objective(objective),
        np.append(ALPHA, BETA),
        bounds=[(1e-6, None)] * 5,
        constraints=LinearConstraint(sizes * [bound, bound, -1, -1, -1], lb=0),
    )
    reached = Dense(X, y, np.append(model.alpha_, model.beta_)).objective(objective)
    assert reached == pytest.approx(-best.fun, abs=0.01)
    assert model.objective_history_[-1] == pytest.approx(reached)


def test_squared_error_takes_its_scale_from_the_residuals(draw):
    X, y = draw
    model = one_kernel_model(objective="squared_error", variance="mean_field").fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert np.mean(((y - mean) / std) ** 2) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("objective", ["pseudo_likelihood", "likelihood"])
def test_one_certain_row_hardly_moves_the_weights(objective):
    X, y = make_table(400)
    options = {"objective": objective, "optimizer": "lbfgs", "alpha_init": None, "beta_init": None}
    expected = make_model(**options).fit(X, y).predict(X)
    certain = X.copy()
    certain.loc[0, ["r2", "w"]] = y[0], 1e9
    assert rmse(make_model(**options).fit(certain, y).predict(X), expected) < 0.03


def test_no_optimizer_keeps_the_initial_weights():
    model = make_model(beta_init=0.25).fit(*make_table(50))
    assert_allclose(model.alpha_, ALPHA)
    assert_allclose(model.beta_, [0.25] * 3)
    assert model.n_iter_ == 0


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_bound_stops_alpha_from_collapsing(optimizer):
    rng = np.random.default_rng(0)
    # A sensor that is off by a constant: the objective would rather trust only the neighbours.
    points, y = rng.uniform(0, 3, (150, 2)), rng.normal(0, 0.1, 150)
    X = np.column_stack([points, y + 3])
    with pytest.warns(ConvergenceWarning, match="bound of 100.*objective='likelihood'"):
        model = one_kernel_model(optimizer=optimizer, backend="exact").fit(X, y)
    A, _ = one_kernel_system(points, y, model.alpha_[0], model.beta_[0])
    assert np.diag(A).mean() / model.alpha_[0] - 1 == pytest.approx(100, rel=2e-3)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_optimizer_at_its_limit_warns(optimizer, draw):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = one_kernel_model(optimizer=optimizer, max_iter=2, alpha_init=50.0).fit(*draw)
    assert model.n_iter_ == 2


def test_shares_are_the_mean_parts_of_the_diagonal():
    X, y = make_table(80)
    weights = np.append(ALPHA, BETA)
    parts = np.array([np.diag(Dense(X, y, one).system(X)[0]) for one in np.diag(weights)])
    model = make_model().fit(X, y)
    assert_allclose([*model.shares_.values()], np.mean(parts / parts.sum(0), axis=1))
    _, *rows, blend = model.summary().splitlines()
    assert blend.startswith(f"Residuals are taken from {Dense(X, y).first_share:.0%} one + ")
    for row, (name, share) in zip(rows, model.shares_.items(), strict=True):
        assert row.split()[:2] == [name, f"{share:.1%}"]
    assert "on residuals: u ± 2, v ± 2" in rows[-1]


def stations(step, side):
    """A square grid of readings with independent errors."""
    places = step * np.indices((side, side)).reshape(2, -1).T + 0.1
    y = 2 * np.sin(3 * places[:, 0]) * np.cos(3 * places[:, 1])
    errors = np.random.default_rng(0).normal(0, 0.2, len(y))
    return np.column_stack([places, y + errors]), y


def beside_a_sensor(kernel, **options):
    parts = [("sensor", PredictionColumn(2))], [("near", kernel)]
    return FFCCRFRegressor(*parts, variance="marginal", **options)


@pytest.mark.filterwarnings("ignore:Kernel 'near'")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beta_init": 5.0},
        {"optimizer": "gradient_ascent"},
        *({"objective": name} for name in ("pseudo_likelihood", "likelihood", "squared_error")),
    ],
)
@pytest.mark.parametrize(("step", "order"), [(5, 1), (2, 1), (5, 2)])
def test_a_kernel_without_edges_gets_no_weight(options, step, order):
    kernel = GaussianKernel([0, 1], 0.5, order=order)
    model = beside_a_sensor(kernel, backend="exact", **options).fit(*stations(step, 8))
    dense, _ = stations(0.25, 10)
    assert model.beta_[0] == 0
    assert_allclose(model.predict(dense), dense[:, 2], atol=1e-9)


def test_a_graph_of_tiny_weights_has_edges():
    road = GraphKernel(1e-3 * (np.eye(100, k=1) + np.eye(100, k=-1)), 0, normalize=False)
    y = np.sin(np.arange(100) / 9)
    X = np.column_stack([np.arange(100), y, np.random.default_rng(0).normal(y, 0.3)])
    assert beside_a_sensor(road).fit(X, y).shares_["near"] > 0.5


@pytest.mark.filterwarnings("ignore:Kernel 'near'")
def test_a_dense_patch_among_lone_rows_weighs_a_kernel():
    (lone, y_lone), (patch, y_patch) = stations(5, 30), stations(0.1, 4)
    model = beside_a_sensor(GaussianKernel([0, 1], 0.1), objective="pseudo_likelihood")
    assert model.fit(np.vstack([lone, patch]), np.append(y_lone, y_patch)).beta_[0] > 0


@pytest.mark.filterwarnings("ignore:Kernel 'near'")
def test_one_close_pair_does_not_weigh_a_kernel():
    X, y = stations(5, 15)
    X[1], y[1] = X[0] + [0.1, 0, 0.3], y[0]
    assert beside_a_sensor(GaussianKernel([0, 1], 0.5)).fit(X, y).beta_[0] == 0
