import copy
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from oracle import make_model, make_table, rmse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

MODES = ["batch", "train", "all"]


def failed_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert len(results) > 40
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("neighbors", MODES)
def test_scikit_learns_checks(neighbors):
    kernels = [("near", GaussianKernel([0, "ridge"], 1.0))]
    failed = failed_checks(FFCCRFRegressor([("ridge", Ridge())], kernels, neighbors=neighbors))
    if neighbors != "train":
        # Rows that are predicted together inform each other.
        failed.pop("check_methods_subset_invariance", None)
    assert failed == {}


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_with_no_arguments():
    # Rows that are predicted together inform each other.
    assert set(failed_checks(FFCCRFRegressor())) <= {"check_methods_subset_invariance"}


def test_named_parts_are_parameters():
    model = make_model()
    assert model.get_params()["near__bandwidth"] == [0.7, 1.1]
    changed = clone(model).set_params(near__bandwidth=3, one=Ridge(), one__alpha=7, cv=3)
    assert (changed.kernels[0][1].bandwidth, changed.estimators[0][1].alpha, changed.cv) == (
        3,
        7,
        3,
    )
    assert model.kernels[0][1].bandwidth == [0.7, 1.1]
    changed.set_params(kernels=[("other", GaussianKernel())], other__on="residuals")
    assert changed.kernels[0][1].on == "residuals"
    with pytest.raises(ValueError, match="Invalid parameter 'near'"):
        changed.set_params(near__bandwidth=1)


def test_grid_search_and_cross_val_predict_in_a_pipeline():
    X, y = make_table(600)
    kernels = [("near", GaussianKernel(["u", "v"], 1.0))]
    model = FFCCRFRegressor([("one", PredictionColumn("r2"))], kernels, random_state=0)
    pipeline = make_pipeline(FunctionTransformer(), model)
    grid = {"ffccrfregressor__near__bandwidth": [0.05, 0.4, 10.0]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    assert search.best_params_ == {"ffccrfregressor__near__bandwidth": 0.4}
    assert rmse(cross_val_predict(search.best_estimator_, X, y), y) < 0.6 * rmse(X["r2"], y)


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_on_return_std_and_y_known(routing):
    X, y = make_table(60)
    options = {"return_std": True, "y_known": np.where(X["u"] < 2, y, np.nan)}
    with sklearn.config_context(enable_metadata_routing=routing):
        result = make_pipeline(FunctionTransformer(), make_model()).fit(X, y).predict(X, **options)
    assert_array_equal(result, make_model().fit(X, y).predict(X, **options))


@pytest.mark.parametrize("neighbors", MODES)
def test_copies_predict_alike_and_own_their_rows(neighbors):
    X, y = make_table(200, n_groups=2)
    X, new = X.to_numpy().copy(), make_table(50, seed=1, n_groups=2)[0].to_numpy()
    before = X.copy(), y.copy(), new.copy()
    kernels = [("near", GaussianKernel([0, 1], 0.5))]
    model = FFCCRFRegressor([("one", PredictionColumn(2))], kernels, group_column=5)
    expected = model.set_params(neighbors=neighbors).fit(X, y).predict(new, return_std=True)
    for array, original in zip((X, y, new), before, strict=True):
        assert_array_equal(array, original)
    X[:], y[:] = 0, 0
    for twin in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(twin.predict(new, return_std=True), expected)


def test_under_train_a_row_is_predicted_alone():
    (X, y), (new, _) = make_table(500, n_groups=2), make_table(20, seed=1, n_groups=3)
    model = make_model(backend="lattice", neighbors="train", variance="calibrated").fit(X, y)
    alone = [model.predict(new.iloc[[i]], return_std=True) for i in range(20)]
    assert_allclose(np.hstack(alone), model.predict(new, return_std=True), rtol=1e-12)


def test_under_all_a_large_batch_does_not_drown_the_labels():
    (X, y), (new, truth) = make_table(2000), make_table(400, seed=1)
    model = FFCCRFRegressor(
        [("one", PredictionColumn("r2"))], [("near", GaussianKernel(["u", "v"]))]
    )
    once = model.fit(X, y).predict(new)
    repeated = model.predict(new.iloc[np.tile(np.arange(400), 100)])[:400]
    assert rmse(repeated, truth) < 1.05 * rmse(once, truth)


def test_a_failed_fit_leaves_no_model_behind():
    X, y = make_table(50)
    model = make_model().fit(X, y)
    with pytest.raises(ValueError, match="unknown column"):
        model.fit(X.drop(columns="v"), y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert vars(model).keys() == vars(make_model()).keys()


def test_progress_is_shown_only_on_request(capsys):
    X, y = make_table(1200, n_groups=6)
    model = FFCCRFRegressor([("ridge", Ridge())], group_column="g", random_state=0)
    model.fit(X, y).predict(X)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X, y)
    shown = capsys.readouterr().err
    for title in ("base models", "kernel search", "groups", "optimiser steps", "calibration"):
        assert title in shown


def test_narrow_integers_and_masks_in_parameters():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2, 40, 1))
    parts = [("given", PredictionColumn(0))], []
    model = FFCCRFRegressor(*parts, optimizer="gradient_ascent", alpha_init=9.0, random_state=0)
    expected = model.set_params(max_iter=255).fit(X, y.ravel()).alpha_
    assert model.set_params(max_iter=np.uint8(255)).fit(X, y.ravel()).alpha_ == expected
    rows = np.ma.masked_equal(np.arange(20), 3)
    for masked in ({"alpha_init": np.ma.masked_all(1)}, {"cv": [(rows, np.arange(20, 40))]}):
        with pytest.raises(ValueError, match="masked entries"):
            FFCCRFRegressor(*parts, **masked).fit(X, y.ravel())
    with pytest.raises(ValueError, match="y_std has values beyond"):
        model.fit(X, y.ravel(), y_std=1e200)
