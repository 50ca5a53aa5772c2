import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import rmse

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._search import scorer, search


def hidden_surface(n_rows, n_columns, pair, seed=0):
    """The last column predicts y but for a pattern on two others that neither shows alone."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (n_rows, n_columns))
    pattern = np.sin(6 * np.pi * X[:, pair[0]]) * np.sin(6 * np.pi * X[:, pair[1]])
    return X, X[:, -1] + pattern + rng.normal(0, 0.2, n_rows)


def model_of(kernels="auto", **options):
    options = {"objective": "pseudo_likelihood", "variance": "marginal", **options}
    return FFCCRFRegressor([("base", PredictionColumn(-1))], kernels, random_state=0, **options)


@pytest.mark.parametrize(("n_columns", "pair"), [(8, (1, 5)), (60, (7, 41)), (400, (250, 251))])
def test_finds_the_pair_of_columns(n_columns, pair):
    model = model_of().fit(*hidden_surface(2000, n_columns, pair))
    assert all(set(pair) <= set(kernel.columns) for _, kernel in model.kernels_)
    X, y = hidden_surface(500, n_columns, pair, seed=1)
    assert rmse(model.predict(X), y) < 0.26


def test_chooses_between_outputs_and_residuals():
    rng = np.random.default_rng(0)
    time, noise, jitter = rng.uniform(0, 50, 2000), *rng.normal(size=(2, 2000))
    smooth = np.sin(time) + 0.2 * jitter
    for y, base, on in [(smooth, smooth + noise, "outputs"), (smooth + noise, noise, "residuals")]:
        model = model_of().fit(np.column_stack([time, base]), y)
        name, kernel = max(model.kernels_, key=lambda named: model.shares_[named[0]])
        assert (kernel.on, kernel.columns[0]) == (on, 0), name


@pytest.mark.parametrize("seed", range(4))
def test_no_structure_means_no_kernels(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 10))
    # Noise that varies with a column helps a likelihood, but not the prediction.
    y = X[:, -1] + rng.standard_t(4, 1500) * (0.2 + np.abs(X[:, 0]))
    model = model_of().fit(X, y)
    assert model.kernels_ == []
    assert "no kernels" in model.summary()
    assert_allclose(model.predict(X), X[:, -1])


def test_the_best_of_many_useless_pairs_is_seldom_kept_on_a_short_table():
    def finds_kernels(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(120, 20))
        return bool(model_of().fit(X, X[:, -1] + rng.normal(size=120)).kernels_)

    # At a risk of 5%, more than 6 of 45 has a chance under 1%.
    assert sum(map(finds_kernels, range(45))) <= 6


@pytest.mark.filterwarnings("error")
def test_automatic_kernels_that_help_may_be_strongly_coupled():
    model = model_of(objective="mean_field").fit(*hidden_surface(1500, 3, (0, 1)))
    X, y = hidden_surface(500, 3, (0, 1), seed=1)
    assert model.shares_["base"] < 0.02
    assert rmse(model.predict(X), y) < 0.27


@pytest.mark.filterwarnings("ignore:.*coupling to its bound")
def test_automatic_kernels_do_not_make_a_forecast_worse():
    # A day's errors are shared, which the mean-field objective answers by flattening the day.
    rng = np.random.default_rng(0)
    day, place = np.repeat(np.arange(200), 30), np.tile(np.linspace(0, 1, 30), 200)
    forecast = rng.normal(0, 0.5, 6000)
    y = 0.7 * forecast + rng.normal(0, 1, 200)[day] + rng.normal(0, 0.2, 6000)
    X = np.column_stack([day, place, forecast])
    model = model_of(objective="mean_field", group_column=0).fit(X[:3000], y[:3000])
    assert rmse(model.predict(X[3000:]), y[3000:]) <= 1.002 * rmse(forecast[3000:], y[3000:])
    assert model.kernels_


@pytest.mark.parametrize("kernels", ["auto", [("near", GaussianKernel([0, 2], on="residuals"))]])
def test_repeated_rows_do_not_shrink_the_bandwidths(kernels):
    (X, y), (new, truth) = hidden_surface(1500, 4, (0, 2)), hidden_surface(1000, 4, (0, 2), seed=1)
    twice = np.tile(np.arange(1500), 2)
    clean, doubled = (
        model_of(kernels, variance="calibrated").fit(X[i], y[i]) for i in (slice(None), twice)
    )
    assert doubled.kernels_[0][1].bandwidth == clean.kernels_[0][1].bandwidth
    mean, std = doubled.predict(new, return_std=True)
    assert np.mean(np.abs(mean - truth) < 1.645 * std) == pytest.approx(0.9, abs=0.04)


def test_the_exact_back_end_learns_bandwidths_beyond_the_lattices_dimensions():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 10, 160)
    X = np.column_stack([np.outer(time, rng.uniform(1, 2, 20)), np.zeros(160)])
    y = np.sin(time) + rng.normal(0, 0.1, 160)
    model = model_of([("near", GaussianKernel())], backend="exact").fit(X[:120], y[:120])
    assert rmse(model.predict(X[120:]), y[120:]) < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_one_wild_label_derails_neither_search_nor_calibration(seed):
    rng = np.random.default_rng(seed)
    time, junk = rng.uniform(0, 30, 1200), rng.integers(0, 5, 1200)
    y = np.sin(time) + rng.normal(0, 0.2, 1200)
    X = np.column_stack([time, junk, y + rng.normal(0, 0.5, 1200)])
    y[3] = 10
    model = model_of(variance="calibrated").fit(X[:600], y[:600])
    mean, std = model.predict(X[600:], return_std=True)
    assert rmse(mean, y[600:]) < 0.3
    assert np.mean(np.abs(mean - y[600:]) < 1.645 * std) == pytest.approx(0.9, abs=0.07)


def test_a_wild_outlier_does_not_stop_the_search():
    X, y = hidden_surface(1500, 5, (0, 2))
    X[0, [1, 3]] = 1e30
    assert {0, 2} <= set(model_of().fit(X, y).kernels_[0][1].columns)


def test_found_kernels_can_be_passed_back_and_edited():
    X, y = hidden_surface(1500, 4, (0, 2))
    model = model_of().fit(X, y)
    expected = model.predict(X[:50])
    assert_allclose(model_of(model.kernels_).fit(X, y).predict(X[:50]), expected)
    for _, kernel in model.kernels_:
        kernel.set_params(bandwidth=0.3)
    assert rmse(model_of(model.kernels_).fit(X, y).predict(X[:50]), expected) > 0.05
    assert_allclose(model.predict(X[:50]), expected)


def test_a_bandwidth_is_learned_for_each_column():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (3000, 3))
    y = X[:, 2] + np.sin(60 * X[:, 0]) * np.sin(4 * X[:, 1]) + rng.normal(0, 0.3, 3000)
    kernel = GaussianKernel([0, 1], on="residuals")
    model = model_of([("near", kernel)]).fit(X, y)
    fast, slow = model.kernels_[0][1].bandwidth
    assert slow > 5 * fast
    assert kernel.bandwidth == "auto"
    for factor in (0.5, 2):
        other = GaussianKernel([0, 1], [factor * fast, factor * slow], on="residuals")
        value = model_of([("near", other)]).fit(X, y).objective_history_[-1]
        assert value < model.objective_history_[-1]


@pytest.mark.parametrize("kernels", ["auto", [("near", GaussianKernel([0, 2], on="residuals"))]])
def test_a_long_table_is_searched_on_a_sample(kernels, monkeypatch):
    for module in (scorer, search):
        monkeypatch.setattr(module, "SCORED_ROWS", 1000)
    model = model_of(kernels).fit(*hidden_surface(8000, 4, (0, 2)))
    X, y = hidden_surface(500, 4, (0, 2), seed=1)
    assert rmse(model.predict(X), y) < 0.225


def test_folds_by_station_give_a_kernel_that_reaches_a_new_station():
    rng = np.random.default_rng(0)
    station = np.repeat(np.arange(100), 8)
    places = rng.uniform(0, 10, 100)[station]
    X = np.column_stack([places, rng.normal(size=800), np.zeros(800)])
    y = np.sin(places) + rng.normal(0, 0.3, 100)[station] + rng.normal(0, 0.05, 800)
    kernels = [("near", GaussianKernel([0]))]
    by_row, by_station = (
        model_of(kernels, variance="calibrated").fit(X, y, groups=groups).kernels_[0][1].bandwidth
        for groups in (None, station)
    )
    assert by_row < 0.05 < by_station


def test_a_found_kernel_has_a_bandwidth_for_each_column():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1500, 3))
    y = X[:, 2] + np.sin(50 * X[:, 0]) * np.sin(5 * X[:, 1]) + rng.normal(0, 0.2, 1500)
    model = model_of().fit(X, y)
    _, kernel = max(model.kernels_, key=lambda named: model.shares_[named[0]])
    assert kernel.bandwidth[1] > 3 * kernel.bandwidth[0]


def test_a_third_column_joins_a_pair_and_a_later_round_finds_another_column():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1500, 5))
    y = X[:, 4] + 3 * np.sin(6 * X[:, 0]) * np.sin(6 * X[:, 1]) * (1 + np.sin(6 * X[:, 2]))
    y += 1.5 * np.sin(60 * X[:, 3]) + rng.normal(0, 0.1, 1500)
    found = [set(kernel.columns) for _, kernel in model_of(coordinates=[0, 1]).fit(X, y).kernels_]
    assert {0, 1, 2} in found
    assert any(3 in columns and 0 not in columns for columns in found)


def test_a_bandwidth_is_learned_for_what_the_kernel_acts_on():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 10, 800)
    base = np.sin(20 * time)
    y = base + 0.3 * np.sin(time) + rng.normal(0, 0.2, 800)
    kernel = GaussianKernel([0], on="residuals")
    model = model_of([("near", kernel)]).fit(np.column_stack([time, base]), y)
    assert 0.1 < model.kernels_[0][1].bandwidth < 0.6


def test_the_search_does_not_depend_on_the_units_of_a_third_column():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (500, 4))
    y = X[:, 3] + np.sin(6 * X[:, 0]) * np.sin(6 * X[:, 1]) * (1 + np.sin(6 * X[:, 2]))
    plain, scaled = (
        model_of(coordinates=[0, 1]).fit(rows, y).predict(rows[:50])
        for rows in (X, X * [1, 1, 1024, 1])
    )
    assert_allclose(scaled, plain, atol=1e-3)
