import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from oracle import rmse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

from ffccrf import FFCCRFRegressor, LocalKriging
from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.fold_plans import few_folds

NAMES = ["trees", "linear", "boosted_linear", "kriging"]


def waves(n_rows, seed=0):
    """Columns 1 and 2 are a position, and column 0 a covariate."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (n_rows, 4))
    return X, 0.3 * X[:, 0] + np.sin(X[:, 1]) * np.cos(X[:, 2]) + rng.normal(0, 0.05, n_rows)


def model_of(estimators=None, **options):
    return FFCCRFRegressor(estimators, [], random_state=0, **{"cv": 3, **options})


@pytest.fixture(scope="module")
def model():
    return model_of().fit(*waves(300))


def test_the_position_is_found_and_kriged_about_the_covariates(model):
    X, y = waves(500, seed=1)
    assert [name for name, _ in model.estimators_] == NAMES
    assert adapters_of(model.estimators_)[0].positions.space == (1, 2)
    assert rmse(model.predict(X), y) < 0.09
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_each_model_predicts_from_raw_rows_and_can_be_refitted_alone(model):
    X, _ = waves(20, seed=1)
    with sklearn.config_context(transform_output="polars"):
        each = [part.predict(X) for _, part in model.estimators_]
    assert_allclose(model.alpha_ @ each / model.alpha_.sum(), model.predict(X), atol=1e-6)
    assert_allclose(
        [clone(part).fit(*waves(300)).predict(X) for _, part in model.estimators_], each
    )


def test_known_labels_are_kriged_from(model):
    X, y = waves(400, seed=2)
    X[:, 1] += 4 * np.pi  # beside the training area
    known = np.where(np.arange(400) < 300, y, np.nan)
    assert rmse(model.predict(X, y_known=known)[300:], y[300:]) < 0.15
    assert rmse(model.predict(X)[300:], y[300:]) > 0.3


def test_no_kriging_without_a_position_or_under_batch():
    X, y = waves(150)
    noise = np.random.default_rng(1).normal(size=150)
    for fitted in (model_of().fit(X, X[:, 0] + noise), model_of(neighbors="batch").fit(X, y)):
        assert [name for name, _ in fitted.estimators_] == NAMES[:3]


@pytest.mark.parametrize("estimators", [None, [("mine", LocalKriging([0, 1]))]])
def test_kriging_keeps_graphs_apart(estimators):
    def opposite_fields(seed):
        X, y = waves(400, seed)
        sign = np.resize([1.0, -1.0], 400)
        return np.column_stack([X[:, 1:3], sign]), sign * (y - 0.3 * X[:, 0])

    X, y = opposite_fields(1)
    assert rmse(model_of(estimators, group_column=2).fit(*opposite_fields(0)).predict(X), y) < 0.12


@pytest.mark.parametrize("estimators", [None, [("mine", LocalKriging([1, 2], trend=Ridge()))]])
def test_noisy_labels_count_for_less(estimators):
    (X, y), (new, truth) = waves(300), waves(500, seed=1)
    y_std = np.resize([0.0, 0.7], 300)
    y = y + np.random.default_rng(2).normal(0, y_std)
    told, untold = (model_of(estimators).fit(X, y, y_std=given) for given in (y_std, None))
    assert rmse(told.predict(new), truth) < 0.8 * rmse(untold.predict(new), truth)


def test_folds_by_station_choose_what_serves_a_new_station():
    rng = np.random.default_rng(0)
    station, day = np.divmod(np.arange(60 * 12), 12)
    X = np.column_stack([rng.uniform(0, 4, (60, 2))[station], day])
    phase = rng.uniform(0, 2 * np.pi, 12)[day]
    y = np.sin(X[:, 0] + phase) + np.cos(X[:, 1] - phase) + rng.normal(0, 0.2, 60)[station]
    seen = station < 45
    fitted = model_of().fit(X[seen], y[seen], groups=station[seen])
    assert set(adapters_of(fitted.estimators_)[0].positions.space) == {0, 1, 2}
    assert rmse(fitted.predict(X[~seen]), y[~seen]) < 0.35


@pytest.mark.parametrize(
    "cv", [KFold(3), LeaveOneOut(), TimeSeriesSplit(9), ShuffleSplit(8, random_state=0)]
)
def test_few_folds_hold_each_row_out_once(cv):
    folds = few_folds(list(cv.split(np.arange(60))), 60)
    assert len(folds) <= 10
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(60))
    assert not any(np.isin(test, train).any() for train, test in folds)


def test_a_base_model_may_write_to_its_input():
    class Scribbler(Ridge):
        def fit(self, X, y):
            super().fit(X, y)
            X[:], y[:] = 0, 0
            return self

        def predict(self, X):
            predicted, X[:] = super().predict(X), 0
            return predicted

    X, y = waves(60)
    clean, dirty = (model_of([("a", first), ("b", Ridge(9))]) for first in (Ridge(), Scribbler()))
    assert_allclose(dirty.fit(X, y).predict(X), clean.fit(*waves(60)).predict(waves(60)[0]))
    assert_array_equal(np.column_stack([X, y]), np.column_stack(waves(60)))


@pytest.mark.filterwarnings("error")
def test_a_frozen_model_is_named_if_it_saw_the_labels():
    def frozen(seed):
        tree = DecisionTreeRegressor(min_samples_leaf=2, random_state=0).fit(*waves(300, seed))
        return model_of([("tree", FrozenEstimator(tree))], cv=5)

    with pytest.warns(UserWarning, match="'tree' is frozen"):
        frozen(seed=0).fit(*waves(300))
    frozen(seed=1).fit(*waves(300))
