import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, QuantileTransformer

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

SHARES = np.array([0.05, 0.5, 0.95])


def prices(n_rows, seed=0):
    """The logarithm is ``1 + x``, with a deviation of 0.6."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 2, (n_rows, 1))
    return X, np.exp(1 + X[:, 0] + rng.normal(0, 0.6, n_rows))


def linear(transformer, kernels=(), **options):
    parts = [("line", LinearRegression())], list(kernels)
    return FFCCRFRegressor(*parts, transformer=transformer, random_state=0, **options)


@pytest.mark.parametrize("variance", ["calibrated", "marginal"])
@pytest.mark.parametrize(
    "transformer",
    [
        "log",
        PowerTransformer("box-cox"),
        FunctionTransformer(lambda y: -np.log(y), lambda t: np.exp(-t)),
    ],
    ids=["named", "fitted", "decreasing"],
)
def test_everything_is_that_of_the_lognormal(transformer, variance):
    model = linear(transformer, variance=variance).fit(*prices(8000))
    new = np.array([[0.3], [1.0], [1.7]])
    median = np.exp(1 + new)
    mean, std = model.predict(new, return_std=True)
    assert_array_equal(model.predict(new), mean)
    assert_allclose(mean, median[:, 0] * np.exp(0.18), rtol=0.03)
    assert_allclose(std, mean * np.sqrt(np.expm1(0.36)), rtol=0.1)
    expected = median * np.exp(0.6 * norm.ppf(SHARES))
    assert_allclose(model.predict_quantiles(new, SHARES), expected, rtol=0.07)
    draws = model.sample_y(new, 40_000)
    assert_allclose([draws.mean(axis=1), draws.std(axis=1)], [mean, std], rtol=0.04)


@pytest.mark.parametrize("transformer", ["log1p", "sqrt", QuantileTransformer(n_quantiles=50)])
def test_counts_give_nothing_negative_and_quantiles_that_never_cross(transformer):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(0, 2, (600, 1)), np.linspace(-3, 4, 50)[:, None]
    y = rng.poisson(np.exp(3 * X[:, 0] - 4))
    model = linear(transformer, [("near", GaussianKernel([0], 0.1))]).fit(X, y)
    quantiles = model.predict_quantiles(new, np.linspace(1e-6, 1 - 1e-6, 40))
    assert (np.diff(quantiles) >= 0).all()
    assert min(quantiles.min(), model.predict(new).min(), model.sample_y(new, 50).min()) >= 0
    assert model.predict_quantiles([[0.1]], 0.5)[0, 0] < 0.02


def test_quantiles_follow_a_skew_without_a_transformer():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (6000, 1))
    model = linear(None).fit(X, X[:, 0] + rng.exponential(size=6000))
    assert_allclose(model.predict_quantiles([[1.0]], SHARES)[0], 1 - np.log1p(-SHARES), rtol=0.07)


def test_columns_known_values_and_errors_are_in_the_units_of_y():
    X, y = prices(300)
    guess = y * np.random.default_rng(1).lognormal(0, 0.1, 300)
    known, error = np.where(X[:, 0] < 0.5, y, np.nan), 1e-3 * y

    def fitted(transformer, scale, y_std):
        parts = [("guess", PredictionColumn(1))], [("near", GaussianKernel([0], 0.1))]
        options = {"objective": "pseudo_likelihood", "variance": "marginal"}
        table = np.column_stack([X, scale(guess)])
        model = FFCCRFRegressor(*parts, transformer=transformer, random_state=0, **options)
        model.fit(table, scale(y), y_std=y_std)
        return model.predict_quantiles(table, SHARES, y_known=scale(known))

    found = fitted("log", lambda values: values, error)
    assert_allclose(found, np.exp(fitted(None, np.log, error / y)), rtol=1e-4)
    assert (found[X[:, 0] < 0.5] == y[X[:, 0] < 0.5, None]).all()


@pytest.mark.filterwarnings("ignore:.*is frozen")
def test_a_frozen_model_predicts_in_the_units_of_y():
    frozen = FrozenEstimator(PoissonRegressor(alpha=0).fit(*prices(2000, seed=1)))
    model = linear("log").set_params(line=frozen).fit(*prices(2000))
    assert model.predict([[1.0]])[0] == pytest.approx(np.exp(2.18), rel=0.06)


def test_extrapolation_widens_a_row_and_leaves_its_mean_finite():
    model = linear("log").fit(*prices(2000))
    mean, std = model.predict([[8.0]], return_std=True)
    assert mean[0] == pytest.approx(np.exp(9.18), rel=0.3)
    assert 10 * mean[0] < std[0] < np.inf


@pytest.mark.parametrize(
    ("transformer", "shift", "message"),
    [
        ("log", -100, "y holds -.*only values above 0. Use"),
        ("sqrt", -100, "only values from 0 up"),
        ("logit", 0, "is unknown. Use one of"),
        (np.log, 0, "is unknown. Use one of"),
        (FunctionTransformer(np.sin, np.arcsin, check_inverse=False), 0, "not monotone"),
        (FunctionTransformer(np.log), 0, "does not undo it"),
    ],
)
def test_a_transformer_that_cannot_serve_is_refused(transformer, shift, message):
    X, y = prices(50)
    with pytest.raises(ValueError, match=message):
        linear(transformer).fit(X, y + shift)


def test_bad_known_values_and_quantiles_are_refused():
    model = linear("log").fit(*prices(50))
    with pytest.raises(ValueError, match="y_known holds 0"):
        model.predict([[1.0]], y_known=[0.0])
    for quantiles in (0, 95, "median", [], [[0.5]], np.nan, np.ma.masked_equal([0.1, 0.5], 0.5)):
        with pytest.raises(ValueError, match="strictly between 0 and 1"):
            model.predict_quantiles([[1.0]], quantiles)


def rain(n_rows, seed, floor):
    """Half of the rows are dry."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 1))
    return X, 500 * np.maximum(X[:, 0] + rng.normal(0, 0.3, n_rows), 0) + floor


@pytest.mark.parametrize("variance", ["calibrated", "marginal"])
@pytest.mark.parametrize(
    ("transformer", "floor"), [("log", 1e-6), ("log1p", 0), (PowerTransformer("box-cox"), 1e-3)]
)
def test_many_zeros_leave_the_mean_right_and_one_distribution(transformer, floor, variance):
    (X, y), (new, truth) = rain(1500, 0, floor), rain(1500, 1, floor)
    model = linear(transformer, variance=variance).fit(X, y)
    mean, std = model.predict(new, return_std=True)
    assert mean.mean() == pytest.approx(truth.mean(), rel=0.08)
    assert np.std(truth - mean) < 0.65 * truth.std()
    low, high = model.predict_quantiles(new, [0.05, 0.95]).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.87
    wet = np.flatnonzero(new[:, 0] > 0.3)[:5]
    draws = model.sample_y(new[wet], 20_000)
    assert_allclose([draws.mean(axis=1), draws.std(axis=1)], [mean[wet], std[wet]], rtol=0.05)
    assert_allclose(np.quantile(draws, 0.95, axis=1), high[wet], rtol=0.05)
    # The map goes on beyond the labels, but not up an exponential.
    assert y.max() < model.predict_quantiles([[3.0]], 0.99)[0, 0] < 1000 * y.max()


@pytest.mark.parametrize("seed", range(4))
def test_the_plain_inverse_stays_where_it_is_right(seed):
    assert linear("log").fit(*prices(400, seed))._fitted.transform.knots is None


@pytest.mark.parametrize("transformer", ["log", "log1p", "sqrt", PowerTransformer("box-cox")])
def test_a_sensor_is_followed_beyond_the_labels_and_may_read_anything(transformer):
    rng = np.random.default_rng(0)
    y = rng.uniform(20, 50, 200)
    X = (y * rng.lognormal(0, 0.01, 200))[:, None]
    model = FFCCRFRegressor([("sensor", PredictionColumn(0))], [], transformer=transformer)
    found = model.set_params(random_state=0).fit(X, y).predict([[4.0], [90.0], [-5.0], [0.0]])
    at_zero = 0 if transformer in ("log1p", "sqrt") else y.min()
    assert_allclose(found, [4, 90, y.min(), at_zero], rtol=0.03, atol=0.05)


def test_a_negative_reading_counts_as_zero_only_under_a_transformer_that_is_steep_there():
    def found(y):
        sensor = [("sensor", PredictionColumn(0))]
        model = FFCCRFRegressor(sensor, [], transformer=PowerTransformer(), random_state=0)
        return model.fit((y * rng.lognormal(0, 0.01, 200))[:, None], y).predict([[-2.0]])[0]

    rng = np.random.default_rng(0)
    assert found(rng.lognormal(1, 1, 200)) == pytest.approx(0, abs=0.1)
    assert found(rng.normal(15, 4, 200)) == pytest.approx(-2, abs=0.3)


def test_a_reading_above_what_the_transformer_takes_counts_as_the_greatest_label():
    rng = np.random.default_rng(0)
    y = rng.uniform(0.2, 0.8, 200)
    odds = FunctionTransformer(logit, expit)
    model = FFCCRFRegressor([("sensor", PredictionColumn(0))], [], transformer=odds, random_state=0)
    model.fit(rng.normal(y, 0.005)[:, None], y)
    assert_allclose(model.predict([[0.95], [1.2]]), [0.95, y.max()], atol=0.01)


@pytest.mark.parametrize("transformer", ["log1p", "sqrt"])
def test_noisy_rates_keep_their_level(transformer):
    rng = np.random.default_rng(0)
    X, people = rng.uniform(0, 1, (3000, 1)), rng.lognormal(0.5, 1, 3000)
    rate = np.exp(X[:, 0] + rng.normal(0, 0.2, 3000))
    y, y_std = rng.poisson(rate * people) / people, np.sqrt(rate.mean() / people)
    model = linear(transformer).fit(X, y, y_std=y_std)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    assert 0.8 < np.mean((low < rate) & (rate < high)) < 0.98


def test_errors_in_proportion_to_y_are_equal_under_a_logarithm():
    X, truth = prices(2000)
    y = truth * np.random.default_rng(1).gamma(25, 1 / 25, 2000)
    model = linear("log").fit(X, y, y_std=0.2 * y)
    assert model.predict(X).mean() == pytest.approx(truth.mean(), rel=0.03)


def test_a_wild_label_with_a_wild_error_moves_little():
    X, y = prices(500)
    clean = linear("log").fit(X, y).predict(X)
    y[0], y_std = 1e7, np.append(1e7, np.zeros(499))
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(linear("log").fit(X, y, y_std=y_std).predict(X), clean, rtol=0.2)


def test_draws_follow_a_skew_without_a_transformer():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (2000, 1))
    model = linear(None).fit(X, X[:, 0] + rng.exponential(size=2000))
    draws = model.sample_y([[1.0]], 20_000)
    assert_allclose(
        np.mean(model.predict_quantiles([[1.0]], SHARES) > draws.T, 0), SHARES, atol=0.01
    )


@pytest.mark.parametrize(
    "transformer", ["log1p", QuantileTransformer(n_quantiles=50, output_distribution="normal")]
)
def test_many_zeros_and_noisy_labels_together(transformer):
    X, truth = rain(1500, 0, floor=0)
    y_std = np.where(np.arange(1500) % 3, 50.0, 0)
    y = np.maximum(np.random.default_rng(2).normal(truth, y_std), 0)
    mean = linear(transformer).fit(X, y, y_std=y_std).predict(X)
    assert mean.mean() == pytest.approx(y.mean(), rel=0.05)
    assert np.std(mean - truth) < 0.65 * truth.std()


def test_an_interval_holds_the_zeros_although_the_inverse_rounds():
    (X, y), (new, truth) = rain(600, 0, 1e-4), rain(600, 1, 1e-4)
    low = linear(PowerTransformer()).fit(X, y).predict_quantiles(new, 0.05)[:, 0]
    assert np.mean(low <= truth) > 0.93


def test_between_clusters_of_labels_the_mean_is_that_of_the_draws():
    rng = np.random.default_rng(0)
    X = (rng.uniform(0, 1, 400) + 4 * (np.arange(400) % 3))[:, None]
    y = np.exp(np.sin(X[:, 0]) + rng.normal(0, 0.1, 400))
    model = linear("log", [("near", GaussianKernel([0], 0.1, on="residuals"))])
    model.set_params(line=KNeighborsRegressor()).fit(X, y)
    new = [[2.5], [6.5]]
    assert_allclose(model.sample_y(new, 40_000).mean(axis=1), model.predict(new), rtol=0.04)
