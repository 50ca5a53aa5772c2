"""``smoothed_`` and ``smoothed_std_``: each training row given all labels."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from internals import nodes_of, weights_of
from numpy.testing import assert_allclose, assert_array_equal
from oracle import gaussian, inverse_root, make_table, rmse
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from ffccrf import FFCCRFRegressor, GaussianKernel, GraphKernel, LocalKriging, PredictionColumn
from ffccrf._estimators.regression.smoothing import _integrated
from ffccrf._gaussian.label_noise import given_noisy_others, given_the_others
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.posterior import Request
from ffccrf._support.parallel import Runner

pytestmark = [
    pytest.mark.filterwarnings("error:y_std"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def held(model, truth):
    return np.mean(np.abs(model.smoothed_ - truth) < 1.645 * model.smoothed_std_)


def test_the_fields_leave_one_out_is_that_of_dense_algebra():
    (X, y), counts = make_table(40), np.random.default_rng(0).uniform(0.1, 1, 40)
    parts = [("base", PredictionColumn("r1"))], [("near", GaussianKernel(["u", "v"], 0.8))]
    model = FFCCRFRegressor(*parts, backend="exact", variance="marginal").fit(X, y)
    nodes, (alpha, beta) = replace(nodes_of(model, X, y), counts=counts), weights_of(model)
    edges, labels = gaussian(X, X, ["u", "v"], 0.8), nodes.labels
    edges *= np.outer(*[inverse_root(edges.sum(1))] * 2)
    A, b = alpha * np.eye(40) + 2 * beta * (np.diag(edges.sum(1)) - edges), alpha * nodes.blend
    expected = [
        labels[i] - np.linalg.solve(A + np.diag(trusts), b + trusts * labels)[i]
        for i, trusts in enumerate(3 * counts * (1 - np.eye(40)))
    ]
    request = Request(np.array([alpha, beta]), Solver(tol=1e-12), False, 0)
    assert_allclose(given_noisy_others(nodes, request, 3.0, Runner()), expected, atol=1e-8)
    exact = given_the_others(replace(nodes, counts=None), request.weights)
    assert_allclose(exact, [(A @ labels - b) / np.diag(A), 0.5 / np.diag(A)])


def test_one_sensor_and_no_kernel_give_the_normal_posterior():
    rng = np.random.default_rng(0)
    sensor, y_std = rng.normal(0, 3, 4000), rng.uniform(0, 2, 4000)
    y = rng.normal(rng.normal(sensor, 0.7), y_std)
    model = FFCCRFRegressor([("sensor", PredictionColumn(0))], [])
    model.fit(sensor[:, None], y, y_std=y_std)
    trust = 0.49 / (0.49 + y_std**2)
    assert_allclose(model.smoothed_, sensor + trust * (y - sensor), atol=0.1)
    assert_allclose(model.smoothed_std_, np.sqrt(trust) * y_std, rtol=0.04)


def test_labels_that_are_all_exact_stay_as_they_are():
    X, y = np.random.default_rng(0).normal(size=(2, 30))
    model = FFCCRFRegressor([("ridge", Ridge())], []).fit(X[:, None], y, y_std=np.zeros(30))
    assert_array_equal(model.smoothed_, y)
    assert_array_equal(model.smoothed_std_, np.zeros(30))


@pytest.mark.parametrize(("y", "y_std"), [(2.0, 1e-3), (4.0, 0.5), (0.1, 1.0), (30.0, 100.0)])
def test_the_posterior_under_a_transformer_is_the_integral(y, y_std):
    def moment(power):
        def density(t):
            return np.exp(power * t) * norm.pdf(t, 0.5, 0.4) * norm.pdf(y, np.exp(t), y_std)

        return quad(density, -3, 4, points=np.log(y) + np.array([-0.01, 0, 0.01]), epsabs=0)[0]

    total, mean, square = map(moment, range(3))
    table = np.linspace(-5, 5, 4096)
    found = _integrated(table, np.exp(table), *np.reshape([0.5, 0.4, y, y_std], (4, 1, 1)))
    assert found.mean == pytest.approx(mean / total, rel=0.003)
    assert found.std == pytest.approx(np.sqrt(square / total - (mean / total) ** 2), rel=0.02)


def districts(seed, own_spread):
    """Rates of disease on a grid of districts, some of which have very few people."""
    rng, places = np.random.default_rng(seed), np.indices((16, 16)).reshape(2, -1).T
    borders = GraphKernel((np.abs(places[:, None] - places).sum(axis=2) == 1) * 1.0, 0)
    people, (east, north) = rng.lognormal(1, 1.2, 256), places.T / 3
    rate = 2 * np.exp(rng.normal(0.5 * np.sin(east) * np.cos(north), own_spread))
    model = FFCCRFRegressor([("mean", DummyRegressor())], [("borders", borders)], random_state=0)
    return model, rng.poisson(rate * people) / people, np.sqrt(2 / people), rate


@pytest.mark.parametrize("transformer", [None, "sqrt"])
@pytest.mark.parametrize("own_spread", [0.05, 0.3])
def test_rates_over_districts_beat_the_labels_and_are_covered(own_spread, transformer):
    X, scores = np.arange(256)[:, None], []
    for seed in range(3):
        model, y, y_std, rate = districts(seed, own_spread)
        model.set_params(transformer=transformer).fit(X, y, y_std=y_std)
        error, level = rmse(model.smoothed_, rate), model.smoothed_.mean() / rate.mean()
        scores.append([held(model, rate), error / rmse(model.predict(X), rate), level])
        assert error < 0.65 * rmse(y, rate)
    coverage, ratio, level = np.mean(scores, axis=0)
    assert coverage == pytest.approx(0.9, abs=0.07)
    assert ratio < (0.9 if own_spread > 0.1 else 0.96)
    assert level == pytest.approx(1, abs=0.04)


def readings(n_rows=200):
    rng = np.random.default_rng(0)
    X, y_std = rng.uniform(0, 6, (n_rows, 2)), rng.uniform(0.05, 0.5, n_rows)
    truth = 3 + np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.15, n_rows)
    return X, rng.normal(truth, y_std), y_std, truth


@pytest.mark.parametrize("estimators", [None, [("kriging", LocalKriging())]])
def test_kriging_uses_the_labels_that_the_folds_held_back(estimators):
    X, y, y_std, truth = readings()
    model = FFCCRFRegressor(estimators, [], coordinates=[0, 1], cv=2, random_state=0)
    model.fit(X, y, y_std=y_std, groups=X[:, 0] // 1.5)
    alone = LocalKriging().fit(X, y, y_std=y_std)
    assert rmse(model.smoothed_, alone.smoothed_) < 0.25 * rmse(alone.smoothed_, truth)
    assert held(model, truth) == pytest.approx(0.9, abs=0.06)


def test_copies_of_a_noisy_label_are_one_reading():
    (X, y, y_std, truth), rows = readings(100), np.repeat(np.arange(100), 3)
    model = FFCCRFRegressor([("kriging", LocalKriging())], [], random_state=0)
    model.fit(X[rows], y[rows], y_std=y_std[rows])
    assert_array_equal(model.smoothed_[::3], model.smoothed_[1::3])
    assert held(model, truth[rows]) > 0.82


@pytest.mark.filterwarnings("ignore:y holds 40")
@pytest.mark.parametrize("transformer", [None, "log"])
def test_an_exact_label_stays_and_a_worthless_one_is_predicted(transformer):
    X, y, y_std, truth = readings()
    y_std[:3], y[2] = [0, 1e-6, 1e3], 40.0
    kernels = [("near", GaussianKernel([0, 1], 0.4))]
    model = FFCCRFRegressor([("base", Ridge())], kernels, transformer=transformer, random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(X, y, y_std=y_std)))
    assert_allclose(model.smoothed_[:2], y[:2], atol=1e-6)
    assert_allclose(model.smoothed_std_[:2], y_std[:2], rtol=0.02)
    assert abs(model.smoothed_[2] - truth[2]) < 3 * model.smoothed_std_[2] < 1.2
    assert not hasattr(model.fit(X, truth), "smoothed_")


def test_very_noisy_labels_are_averaged_far_along_a_road():
    rng, truth = np.random.default_rng(0), np.sin(np.arange(1000) / 50)
    road = GraphKernel(np.eye(1000, k=1) + np.eye(1000, k=-1), 0)
    model = FFCCRFRegressor([("mean", DummyRegressor())], [("road", road)], variance="marginal")
    model.set_params(optimizer=None, alpha_init=1e-3, beta_init=10.0, random_state=0)
    model.fit(np.arange(1000)[:, None], rng.normal(truth, 1.0), y_std=1.0)
    assert rmse(model.smoothed_, truth) < 0.22
