import numpy as np
import pytest
from internals import field_of
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Dense, make_model, make_table, one_kernel_model, one_kernel_system, rmse

from ffccrf._gaussian.coarse import has_coarse_space
from ffccrf._gaussian.covariance import covariance_of

MODES = ["batch", "train", "all"]


@pytest.mark.parametrize("conditioned", [False, True])
@pytest.mark.parametrize("neighbors", MODES)
def test_exact_posterior_against_dense_algebra(neighbors, conditioned):
    (X, y), (new, truth) = make_table(100, n_groups=2), make_table(60, seed=1, n_groups=3)
    known = (np.arange(60) % 3 == 0) & conditioned
    y_known = np.where(known, truth, np.nan)
    expected, covariance = Dense(X, y).posterior(new, neighbors, y_known)

    model = make_model(neighbors=neighbors).fit(X, y)
    mean, std = model.predict(new, return_std=True, y_known=y_known)
    assert_allclose(mean[~known], expected, atol=1e-8)
    assert_allclose(std[~known] ** 2, np.diag(covariance))
    draws = model.sample_y(new, 20_000, y_known=y_known)
    assert_allclose(np.cov(draws[~known]), covariance, atol=0.05 * covariance.max())
    assert_allclose(draws[~known].mean(axis=1), expected, atol=0.02)
    assert_array_equal(mean[known], truth[known])
    assert (draws[known] == truth[known, None]).all()
    assert not std[known].any()


@pytest.mark.parametrize("known_share", [0.0, 0.02])
def test_the_lattice_on_a_strongly_coupled_field(known_share):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 70, 700), rng.normal(size=700)])
    y_known = np.where(rng.random(700) < known_share, rng.normal(size=700), np.nan)
    free = np.isnan(y_known)
    A, b = one_kernel_system(X[:, :1], X[:, 1], 0.01, 2.0)
    b, A = b[free] - A[np.ix_(free, ~free)] @ y_known[~free], A[np.ix_(free, free)]
    covariance = np.linalg.inv(2 * A)
    expected = np.sqrt(np.diag(covariance))
    assert rmse(np.sqrt(0.5 / np.diag(A)) / expected, 1) > (0.1 if known_share else 0.3)

    model = one_kernel_model(1, optimizer=None, alpha_init=0.01, beta_init=2.0).fit(X, X[:, 1])
    mean, std = model.predict(X, return_std=True, y_known=y_known)
    assert rmse(std[free] / expected, 1) < 0.05
    assert rmse(mean[free], np.linalg.solve(A, b)) < 0.1 * expected.mean()
    draws = model.sample_y(X, 2000, y_known=y_known)[free]
    assert rmse(draws.std(axis=1) / std[free], 1) < 0.05
    correlation = covariance / np.outer(expected, expected)
    close = correlation > 0.15
    assert rmse(np.corrcoef(draws)[close], correlation[close]) < 0.04


def test_draws_through_the_coarse_level():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 40, (2400, 2)), rng.normal(size=2400)])
    model = one_kernel_model(optimizer=None, alpha_init=1e-3, beta_init=1.0, bandwidth=0.7)
    field = field_of(model.fit(X, X[:, 2]), X)
    expected = np.diag(np.linalg.inv(2 * field.product(np.eye(2400))))
    covariance = covariance_of(field, rng)
    assert has_coarse_space(field.graph)
    assert rmse(np.sqrt(covariance.diagonal(0.03, rng) / expected), 1) < 0.04


@pytest.mark.parametrize("variance", ["calibrated", "marginal", "mean_field"])
def test_draws_spread_as_return_std_says_and_follow_their_seed(variance):
    (X, y), (new, _) = make_table(300), make_table(200, seed=1)
    model = make_model(backend="lattice", neighbors="all", variance=variance).fit(X, y)
    draws = model.sample_y(new, 1000, random_state=3)
    mean, std = model.predict(new, return_std=True)
    assert rmse(draws.std(axis=1) / std, 1) < 0.05
    assert rmse((draws.mean(axis=1) - mean) / std, 0) < 0.06
    assert_array_equal(model.sample_y(new, 2, 3), model.sample_y(new, 2, 3))
    assert not np.array_equal(model.sample_y(new, 2, 3), model.sample_y(new, 2, 4))


def test_the_mean_alone_does_no_work_for_the_variance(monkeypatch):
    X, y = make_table(200)
    model = make_model(variance="calibrated").fit(X, y)
    expected, _ = model.predict(X, return_std=True)
    monkeypatch.setattr("ffccrf._gaussian.posterior.covariance_of", None)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("variance", ["calibrated", "marginal", "mean_field"])
@pytest.mark.parametrize("neighbors", MODES)
def test_deviations_are_sound_in_odd_places(neighbors, variance):
    X, y = make_table(200)
    new = X.iloc[np.r_[np.zeros(150, int), 1, 2, 3]].reset_index(drop=True)
    new.loc[150:, ["u", "v"]] = [[1e3, 1e3], [-1e3, -1e3], [np.nan, np.nan]]
    new.loc[151:, ["r1", "r2"]] = np.nan
    model = make_model(backend="lattice", neighbors=neighbors, variance=variance).fit(X, y)
    mean, std = model.predict(new, return_std=True)
    assert (std > 0).all()
    assert_allclose(mean[:150], mean[0])
    # Rows that nothing informs get the training labels' mean and spread.
    assert_allclose(mean[151:], y.mean(), atol=1e-6)
    assert_allclose(std[151:], y.std())


@pytest.mark.parametrize(
    "objective", ["mean_field", "pseudo_likelihood", "likelihood", "squared_error"]
)
def test_a_constant_target(objective):
    X, _ = make_table(200)
    X[["r1", "r2"]] = 0.1
    options = {"optimizer": "lbfgs", "alpha_init": None, "beta_init": None, "neighbors": "all"}
    model = make_model(backend="lattice", variance="calibrated", objective=objective, **options)
    mean, std = model.fit(X, np.full(200, 0.1)).predict(X, return_std=True)
    assert_allclose(mean, 0.1)
    assert ((std >= 0) & (std < 1e-4)).all()


def test_rows_without_a_prediction_beside_huge_weights():
    X, y = make_table(60)
    model = make_model(alpha_init=1e12, beta_init=1e12).fit(X, y)
    _, std = model.predict(X.assign(r1=np.nan, r2=np.nan), return_std=True)
    assert ((std > 0) & (std <= y.std() + 1e-9)).all()
