"""Each kind of base model behind the one interface."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import rmse
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from ffccrf import (
    FFCCRFClassifier,
    FFCCRFRegressor,
    GaussianKernel,
    LocalKriging,
    PredictionColumn,
    ProbabilityColumns,
)
from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._kriging import Kriging


def plane(n_rows, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (n_rows, 2))
    return X, 50 + 3 * X[:, 0] + X[:, 1] + rng.normal(0, noise, n_rows)


def regressor(*models, kernels=(), **options):
    named = [(f"model_{place}", model) for place, model in enumerate(models)]
    return FFCCRFRegressor(named, list(kernels), random_state=0, **options)


# A new kind of base model is these two classes, and nothing else.


class GroupMeans(BaseEstimator):
    pass


class GroupMeansAdapter(Adapter):
    @classmethod
    def serves(cls, model):
        return isinstance(model, GroupMeans)

    def fit(self, rows):
        model, precisions = clone(self.model), rows.y_std**-2.0
        model.variances_ = 1 / np.bincount(rows.groups, precisions)
        model.means_ = np.bincount(rows.groups, precisions * rows.y) * model.variances_
        return type(self)(self.name, model)

    def predict(self, rows, with_variance=False):
        variance = self.model.variances_[rows.groups] if with_variance else None
        return BasePrediction(self.model.means_[rows.groups], None, variance)


def test_a_new_kind_gets_groups_and_errors_and_gives_its_variance():
    rng, group = np.random.default_rng(0), np.arange(300) % 3
    y_std = np.where(np.arange(300) % 2, 5.0, 0.2)
    X, y = np.column_stack([group, rng.random(300)]), rng.normal(10.0 * group, y_std)
    model = regressor(GroupMeans(), group_column=0).fit(X, y, y_std=y_std)
    expected = [np.average(y[group == g], weights=y_std[group == g] ** -2) for g in range(3)]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[:3]), expected, atol=1e-4)
    assert model._fitted.calibration.from_base


AROUND_A_FROZEN_MODEL = {
    "bare": lambda frozen: frozen,
    "pipeline": lambda frozen: make_pipeline(FunctionTransformer(), make_pipeline(frozen)),
    "voting": lambda frozen: VotingRegressor([("old", frozen), ("new", LinearRegression())]),
    "target": TransformedTargetRegressor,
}


@pytest.mark.parametrize("kind", AROUND_A_FROZEN_MODEL)
def test_a_model_around_a_frozen_one_works_in_the_units_of_y(kind):
    frozen = FrozenEstimator(LinearRegression().fit(*plane(200, seed=1)))
    model = regressor(AROUND_A_FROZEN_MODEL[kind](frozen), transformer="log", cv=2)
    new, truth = plane(100, seed=2, noise=0)
    known = np.where(np.arange(100) < 30, truth, np.nan)
    assert rmse(model.fit(*plane(100)).predict(new, y_known=known), truth) < 0.15


@pytest.mark.filterwarnings("ignore:.*is frozen")
@pytest.mark.parametrize("kind", ["features", "union", "stack", "trend"])
def test_a_model_that_learns_on_top_of_a_frozen_one_stays_on_the_transformed_scale(kind):
    X, y = plane(100)
    distances = FrozenEstimator(KMeans(3, n_init=1, random_state=0).fit(X))
    frozen = FrozenEstimator(LinearRegression().fit(*plane(200, seed=1)))
    base = {
        "features": make_pipeline(distances, LinearRegression()),
        "union": make_pipeline(make_union(distances, FunctionTransformer()), LinearRegression()),
        "stack": StackingRegressor([("old", frozen)], cv=2),
        "trend": LocalKriging(trend=frozen),
    }[kind]
    fitted = regressor(base, transformer="log", cv=2).fit(X, y).estimators_[0][1]
    assert fitted.predict(X).mean() == pytest.approx(np.log(y).mean(), rel=0.01)


@pytest.mark.parametrize("transformer", [None, "log"])
@pytest.mark.parametrize("kind", ["bare", "pipeline"])
def test_a_frozen_model_is_suspected_only_if_it_saw_the_labels(kind, transformer):
    X, y = plane(200, noise=3)
    seen, unseen = (
        regressor(AROUND_A_FROZEN_MODEL[kind](FrozenEstimator(fitted)), transformer=transformer)
        for fitted in (
            KNeighborsRegressor(2).fit(X, y),
            KNeighborsRegressor(2).fit(*plane(200, seed=1, noise=3)),
        )
    )
    with pytest.warns(UserWarning, match="'model_0' is frozen and predicts the training rows"):
        seen.fit(X, y)
    with warnings.catch_warnings(action="error"):
        unseen.fit(X, y)


def test_a_frozen_model_that_is_lucky_on_a_small_fold_is_seldom_suspected():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(30):
            elsewhere = KNeighborsRegressor(3).fit(*plane(40, seed=100 + seed, noise=3))
            model = regressor(FrozenEstimator(elsewhere), variance="marginal")
            model.fit(*plane(50, seed, noise=3))
    assert len(caught) <= 3


def test_a_frozen_classifier_that_saw_the_labels_is_suspected_beside_unlabelled_rows():
    X, y = plane(300, noise=5)
    labels = (y > 70).astype(int)
    frozen = FrozenEstimator(DecisionTreeClassifier(random_state=0).fit(X, labels))
    model = FFCCRFClassifier([("tree", frozen)], [], unlabeled=-1, cv=2, random_state=0)
    with pytest.warns(UserWarning, match="'tree' is frozen and predicts the training rows"):
        model.fit(X, np.where(np.arange(300) < 200, labels, -1))


def test_the_default_models_keep_groups_apart_when_they_are_used_again():
    rng, day = np.random.default_rng(0), np.arange(500) % 2
    X = np.column_stack([rng.uniform(0, 6, (500, 2)), day])
    y = np.sin(X[:, 0] + np.pi * day) * np.cos(X[:, 1]) + rng.normal(0, 0.05, 500)
    options = {"group_column": 2, "coordinates": [0, 1], "kernels": [], "random_state": 0}
    first = FFCCRFRegressor(cv=3, **options).fit(X[:300], y[:300])
    second = FFCCRFRegressor(first.estimators_[-1:], cv=3, **options).fit(X[:300], y[:300])
    assert rmse(second.predict(X[300:]), y[300:]) < 1.1 * rmse(first.predict(X[300:]), y[300:])


def test_default_kriging_that_was_stored_without_names_is_fitted_again_and_described():
    X, y = plane(100)
    kriging = FFCCRFRegressor(kernels=[], coordinates=[0, 1], cv=2, random_state=0)
    kriging = kriging.fit(X, y).estimators_[-1][1]
    assert "slope" in str(regressor(kriging, cv=2).fit(X, y).summary())
    kriging.recipe = replace(kriging.recipe, names=())
    assert "nugget" in str(regressor(kriging, cv=2).fit(X, y).summary())


class Unused(DummyRegressor):
    """A poor model, which counts how often it is asked."""

    calls = 0

    def predict(self, X):
        Unused.calls += 1
        return super().predict(X)


def times_asked(model, X):
    before = Unused.calls
    model.predict(X, return_std=True)
    return Unused.calls - before


def test_a_model_of_negligible_weight_gets_none_and_is_not_predicted():
    X, y = plane(200)
    model = regressor(Unused(), LinearRegression(), Unused(strategy="median")).fit(X, y)
    assert (model.alpha_ > 0).tolist() == [False, True, False]
    assert model.shares_ == {"model_0": 0, "model_1": 1, "model_2": 0}
    assert times_asked(model, X) == 0
    assert_allclose(model.predict(X), LinearRegression().fit(X, y).predict(X), rtol=1e-6)
    fixed = clone(model).set_params(alpha_init=model.alpha_, optimizer=None).fit(X, y)
    assert_allclose(fixed.predict(X), model.predict(X), rtol=1e-6)
    assert fixed.alpha_.all()

    plain, model.alpha_[0] = model.predict(X), model.alpha_[1]
    assert_allclose(model.predict(X), (plain + y.mean()) / 2, rtol=1e-6)


def test_a_weak_model_stays_for_rows_whose_sensor_fails_and_as_a_kernels_column():
    X, y = plane(200)
    X[:, 1] = y + np.random.default_rng(1).normal(0, 0.01, 200)
    model = regressor(PredictionColumn(1), Unused(strategy="constant", constant=60)).fit(X, y)
    assert times_asked(model, X) == 1

    X, y = plane(200)
    kernels = [("alike", GaussianKernel([0, "model_1"], 0.5, on="residuals"))]
    model = regressor(LinearRegression(), Unused(), kernels=kernels, objective="pseudo_likelihood")
    assert times_asked(model.fit(X, y), X) == 1


def test_the_mean_alone_takes_no_kriging_variance(monkeypatch):
    X, y = plane(80)
    model = regressor(LocalKriging(), cv=2).fit(X, y)
    mean, _ = model.predict(X, return_std=True)
    monkeypatch.delattr(Kriging, "predict")
    assert_allclose(model.predict(X), mean)


def test_a_model_that_reads_no_geometry_gets_its_coordinates():
    geopandas = pytest.importorskip("geopandas")
    X, y = plane(120, noise=0)
    columns = {"day": np.arange(120) % 2, "size": X[:, 1]}
    frame = geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy(X[:, 0], X[::-1, 0]))
    model = regressor(LinearRegression(), group_column="day").fit(frame[:100], y[:100])
    assert [*model.estimators_[0][1].feature_names_in_] == ["size", "geometry.x", "geometry.y"]
    assert_allclose(model.predict(frame[100:]), y[100:], rtol=1e-6)

    classifier = FFCCRFClassifier([("line", LogisticRegression(max_iter=500))], [])
    assert classifier.fit(frame, y > 70).score(frame, y > 70) > 0.95

    def east_and_size(shapes):
        return pd.DataFrame({"east": shapes.geometry.x, "size": shapes["size"]})

    own = regressor(make_pipeline(FunctionTransformer(east_and_size), LinearRegression()))
    assert_allclose(own.fit(frame[:100], y[:100]).predict(frame[100:]), y[100:], rtol=1e-6)

    class OnArrays(BaseEstimator):
        def fit(self, X, y):
            np.asarray(X, dtype=float)

    with pytest.raises(TypeError, match="'model_0' cannot be fitted to a geometry column"):
        regressor(OnArrays()).fit(frame, y)


def test_columns_of_the_other_estimator_are_refused():
    X, y = plane(20)
    with pytest.raises(ValueError, match="Use PredictionColumn"):
        regressor(ProbabilityColumns([0, 1])).fit(X, y)
    with pytest.raises(ValueError, match="Use ProbabilityColumns"):
        FFCCRFClassifier([("sensor", PredictionColumn(0))], []).fit(X, y > 70)


def test_a_model_that_writes_to_its_input_changes_no_array_of_the_callers():
    class Vandal(DummyRegressor):
        def fit(self, X, y):
            super().fit(X, y)
            X[:], y[:] = 0, 0

        def predict(self, X):
            X[:] = 0
            return super().predict(X)

    X, y = plane(30)
    regressor(Vandal()).fit(X, y).predict(X)
    for found, expected in zip((X, y), plane(30), strict=True):
        assert_array_equal(found, expected)
