import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import make_model, make_table, rmse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._base_models.blend import blend_of, fit_blend
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._table.folds import make_folds
from ffccrf._table.table import Table


def test_weights_are_learned_out_of_fold_and_models_refitted():
    X, y = make_table(200)
    nearest = KNeighborsRegressor(1)
    model = FFCCRFRegressor([("nearest", nearest)], [], cv=KFold(4)).fit(X, y)
    held_out = cross_val_predict(nearest, X, y, cv=KFold(4))
    assert model.alpha_[0] == pytest.approx(0.5 / rmse(held_out, y) ** 2, rel=1e-4)
    assert_allclose(model.predict(X), y)
    assert not hasattr(nearest, "n_samples_fit_")


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3),
        ShuffleSplit(6, test_size=0.3, random_state=0),
        ShuffleSplit(1, test_size=5, random_state=0),
    ],
)
def test_folds_need_not_partition_the_rows(cv):
    X, y = make_table(400)
    model = FFCCRFRegressor([("nearest", KNeighborsRegressor(1))], [], cv=cv).fit(X, y)
    new, truth = make_table(400, seed=1)
    assert model.alpha_[0] == pytest.approx(0.5 / rmse(model.predict(new), truth) ** 2, rel=0.3)


def test_base_models_see_the_frame_without_its_group_and_the_raw_target():
    class Spy(BaseEstimator):
        def fit(self, X, y):
            self.columns_, self.mean_ = list(X.columns), y.mean()

        def predict(self, X):
            return X["r1"]

    X, y = make_table(60, n_groups=6)
    spy = FFCCRFRegressor([("spy", Spy())], [], group_column="g").fit(X, y).estimators_[0][1]
    assert (spy.columns_, spy.mean_) == (["u", "v", "r1", "r2", "w"], y.mean())


def test_a_column_of_lists_is_left_to_the_users_model():
    X, y = make_table(200)
    X.insert(0, "tags", [["a", "b"]] * 200)
    line = make_pipeline(make_column_transformer(("passthrough", ["r1"])), LinearRegression())
    model = FFCCRFRegressor([("line", line)], random_state=0).fit(X, y.round())
    assert rmse(model.predict(X), y) < rmse(X["r1"], y)


def test_integer_folds_are_shuffled_and_by_group_if_there_are_enough():
    X, y = make_table(100)
    for n_groups, whole in [(5, True), (4, False)]:
        groups = np.arange(100) * n_groups // 100
        for train, test in make_folds(5, Table(X), y, 5, groups, seed=0):
            assert set(groups[train]).isdisjoint(groups[test]) == whole
            assert whole or np.ptp(test) > 50


def test_a_splitter_receives_the_labels_of_the_groups():
    X, y = make_table(60)
    X["g"] = ["b", "c", "a"] * 20
    folds = make_folds(LeaveOneGroupOut(), Table(X), y, 5, np.arange(60) % 3, seed=0)
    assert [set(X["g"][test]) for _, test in folds] == [{"a"}, {"b"}, {"c"}]


def test_a_missing_prediction_is_a_confidence_of_zero():
    X, y = make_table(100)
    gaps = X.index % 3 == 0
    tables = (
        X.assign(r2=X["r2"].mask(gaps)),
        *(X.assign(w=X["w"].mask(gaps, w)) for w in (0, np.nan)),
    )
    first, *others = (make_model(optimizer="lbfgs").fit(T, y).predict(T) for T in tables)
    assert_allclose(others, [first, first])
    alone = make_model(kernels=[], beta_init=None).fit(X, y).predict(tables[0])
    assert_allclose(alone[gaps], X["r1"][gaps])


def test_the_blend_sums_to_one_over_the_predictions_that_a_row_has():
    rng = np.random.default_rng(0)
    y, a, b = rng.normal(size=(3, 50_000))
    weights = fit_blend([BasePrediction.of(y + e) for e in (a, 2 * b, 3 * a)], y)
    assert_allclose(weights, [0.8, 0.2, 0], atol=0.01)
    predictions = np.array([1.0, 0, 0]), np.array([6.0, 6, 0])
    confidences = np.array([2.0, 0, 0]), np.array([1.0, 1, 0])
    assert_allclose(blend_of(predictions, confidences, np.array([0.8, 0.2])), [2, 6, 0])


def test_the_blend_does_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    y, a, b = rng.normal(size=(3, 200_000))
    errors, order = np.array([a * np.tile([1, 3], 100_000), 2 * b]), rng.permutation(len(y))
    for rows in (slice(None), order):
        weights = fit_blend([BasePrediction.of((y + e)[rows]) for e in errors], y[rows])
        assert_allclose(weights, [4 / 9, 5 / 9], atol=0.005)


def test_a_base_prediction_can_be_a_coordinate():
    X, y = make_table(100)
    by_name, by_column = (
        FFCCRFRegressor(
            [("one", PredictionColumn("r1"))], [("alike", GaussianKernel(["u", c], 0.5))]
        )
        for c in ("one", "r1")
    )
    assert_allclose(by_name.fit(X, y).predict(X), by_column.fit(X, y).predict(X))


def test_a_base_model_may_bear_the_name_of_its_own_column():
    X, y = make_table(300)
    same, other = (FFCCRFRegressor([(name, PredictionColumn("r1"))]) for name in ("r1", "one"))
    assert rmse(same.fit(X, y).predict(X), other.fit(X, y).predict(X)) < 0.1


def test_the_defaults_beat_default_trees_without_structure():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    y = X[:, 0] + np.abs(X[:, 1]) + rng.normal(size=2000)
    ours, trees, line = (
        rmse(model.fit(X[:1000], y[:1000]).predict(X[1000:]), y[1000:])
        for model in (
            FFCCRFRegressor(random_state=0),
            HistGradientBoostingRegressor(),
            LinearRegression(),
        )
    )
    assert ours < min(trees, line)
