import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from class_oracle import NAMES, all_states, dense_kernel, land_cover, make_classifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import diags_array
from scipy.special import softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from ffccrf import FFCCRFClassifier, GaussianKernel, GraphKernel, ProbabilityColumns

pytestmark = pytest.mark.filterwarnings("error")
MODES = ["all", "train", "batch"]
OBJECTIVES = ["pseudo_likelihood", "likelihood", "predictive"]
X, y = land_cover()
OLD, NEW = slice(300), slice(300, None)


def sensor_accuracy(X, y):
    return np.mean(NAMES[X[["p0", "p1", "p2"]].to_numpy().argmax(axis=1)] == y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        FFCCRFClassifier(),
        FFCCRFClassifier(
            [("bayes", GaussianNB())], [("near", GaussianKernel([0], 1.0))], neighbors="batch", cv=2
        ),
    ],
    ids=["defaults", "given parts"],
)
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {r["check_name"] for r in results if r["status"] == "failed"}
    # Rows that are predicted together inform each other.
    assert len(results) > 40
    assert failed <= {"check_methods_subset_invariance"}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("compatibility", ["potts", "learned"])
def test_every_objective_beats_the_base_and_is_calibrated(objective, compatibility):
    model = make_classifier(objective=objective, compatibility=compatibility, max_iter=40)
    probabilities = model.fit(X[OLD], y[OLD]).predict_proba(X[NEW])
    accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == y[NEW])
    assert accuracy > sensor_accuracy(X, y) + 0.12
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert model.compatibility_.shape == (1, 3, 3)
    assert_allclose(model.compatibility_, model.compatibility_.transpose(0, 2, 1))
    assert sum(model.shares_.values()) == pytest.approx(1)
    assert -np.log(3) < model.objective_value_ < 0


@pytest.mark.parametrize("neighbors", MODES)
def test_known_labels_come_back_and_help(neighbors):
    model = make_classifier(neighbors=neighbors, group_column="scene", unlabeled="?")
    model.fit(*land_cover(600, 1, n_scenes=5))
    new, known = X.assign(scene=9), np.arange(len(y)) % 2 == 0
    y_known = np.where(known, y, "?")
    blind, helped = model.predict_proba(new), model.predict_proba(new, y_known)
    assert_array_equal(helped[known], y[known, None] == NAMES)
    assert log_loss(y[~known], helped[~known]) < 0.9 * log_loss(y[~known], blind[~known])
    assert (model.sample_y(new, 2, y_known=y_known)[known] == y[known, None]).all()
    assert_array_equal(model.predict(new, y), y)


@pytest.mark.parametrize("backend", ["lattice", "grid", "exact"])
def test_under_train_a_row_does_not_depend_on_the_others(backend):
    model = make_classifier(neighbors="train", backend=backend).fit(X[OLD], y[OLD])
    assert_allclose(model.predict_proba(X[NEW])[:3], model.predict_proba(X[NEW][:3]))
    assert model.score(X[NEW], y[NEW]) > 0.75
    assert not model.batch_beta_.any()


def test_far_from_labels_the_base_model_decides():
    """In a parcel of one class the neighbours explain everything, so α shrinks."""
    parcels = X.assign(u=20.0 * np.searchsorted(NAMES, y), v=np.arange(600) % 4 * 20.0)
    model = make_classifier(neighbors="train").fit(parcels, y)
    alone = make_classifier(kernels=[]).fit(parcels, y)
    assert model.alpha_ < 0.8 * alone.alpha_
    assert_allclose(model.predict_proba(X.assign(u=1e4)), alone.predict_proba(X), atol=0.02)


def test_new_rows_hear_each_other_only_where_held_out_rows_gain():
    def share(scale, seed, bandwidth=0.5):
        rng = np.random.default_rng(seed)
        places = rng.uniform(0, 25, (1500, 2))
        codes = np.digitize(np.sin(places / scale).sum(axis=1), [-0.5, 0.5])
        table = np.c_[softmax(2 * np.eye(3)[codes] + rng.normal(size=(1500, 3)), axis=1), places]
        parts = (
            [("sensor", ProbabilityColumns([0, 1, 2]))],
            [("near", GaussianKernel([3, 4], bandwidth))],
        )
        model = FFCCRFClassifier(*parts, random_state=0).fit(table, codes)
        return model.batch_beta_[0] / model.beta_[0]

    assert [share(0.6, seed) for seed in range(3)] == pytest.approx([0.3] * 3)
    assert share(3.0, 0, bandwidth=2.0) == 0


def test_on_new_scenes_auto_learns_to_predict_and_pseudo_likelihood_warns():
    scenes, labels = land_cover(1500, 1, n_scenes=5)
    model = make_classifier(neighbors="batch", group_column="scene").fit(scenes, labels)
    assert model.objective_ == "predictive"
    assert model.score(X, y) > sensor_accuracy(X, y) + 0.08
    # In a scene of one class the neighbours explain everything, so the sensor gets no weight.
    twins = pd.concat([scenes, scenes.assign(**scenes[["p0", "p1", "p2"]] * 0 + 1 / 3)])
    model.set_params(objective="pseudo_likelihood", near__bandwidth=6.0)
    with pytest.warns(UserWarning, match="below the base models'.*objective='predictive'"):
        model.fit(twins, np.tile(NAMES[(scenes["scene"] % 3)], 2))


def test_groups_ask_for_new_groups():
    blocks = (X["u"] // 8 * 10 + X["v"] // 8).to_numpy()
    by_row, by_block = make_classifier().fit(X, y), make_classifier().fit(X, y, groups=blocks)
    assert (by_row.objective_, by_block.objective_) == ("pseudo_likelihood", "predictive")
    assert by_block.objective_value_ < by_row.objective_value_ - 0.1


@pytest.mark.parametrize(("objective", "gain"), [("auto", 0.02), ("likelihood", 0.0)])
def test_unlabelled_rows_help(objective, gain):
    sparse = np.where(np.arange(len(y)) < 80, y, "")
    model = make_classifier(unlabeled="", objective=objective, max_iter=60).fit(X, sparse)
    without = make_classifier().fit(X[:80], y[:80])
    assert model.classes_.tolist() == NAMES.tolist()
    assert model.score(X[80:], y[80:]) > without.score(X[80:], y[80:]) + gain


def test_pseudo_likelihood_says_that_it_drops_unlabelled_rows():
    model = make_classifier(unlabeled="", objective="pseudo_likelihood")
    with pytest.warns(UserWarning, match="leaves out the 300 unlabelled rows"):
        model.fit(X, np.where(np.arange(len(y)) < 300, y, ""))
    assert_allclose(model.beta_, make_classifier().fit(X[OLD], y[OLD]).beta_)


@pytest.mark.parametrize("neighbors", ["all", "batch"])
def test_unlabelled_rows_do_not_leak_held_out_labels(neighbors):
    """Each label is noise, but a model that has seen it repeats it at the rows around."""
    rng = np.random.default_rng(0)
    places = np.repeat(10.0 * np.arange(60), 5)[:, None] + rng.normal(0, 0.1, (300, 1))
    labels = np.where(np.arange(300) % 5, -1, rng.integers(0, 2, 300))
    parts = [("nearest", KNeighborsClassifier(1))], [("near", GaussianKernel([0], 1.0))]
    model = FFCCRFClassifier(*parts, neighbors=neighbors, unlabeled=-1, random_state=0)
    assert model.fit(places, labels).objective_value_ < -0.6


def test_a_learned_table_finds_classes_that_avoid_their_like():
    rng = np.random.default_rng(0)
    road = diags_array([1.0, 1.0], offsets=[-1, 1], shape=(600, 600))
    labels = np.cumsum(rng.random(600) < 0.9) % 2
    table = np.column_stack([np.full((600, 2), 0.5), np.arange(600)])
    parts = (
        [("flat", ProbabilityColumns([0, 1]))],
        [("road", GraphKernel(road, 2, normalize=False))],
    )
    model = FFCCRFClassifier(*parts, neighbors="train", compatibility="learned", random_state=0)
    learned = model.fit(table, labels).beta_[0] * model.compatibility_[0]
    assert np.trace(learned) / 2 - learned[0, 1] == pytest.approx(-np.log(9), rel=0.25)
    assert model.set_params(compatibility="potts").fit(table, labels).beta_ == 0


def test_draws_of_a_gibbs_field_follow_enumeration():
    weights = {"optimizer": None, "alpha_init": 0.7, "beta_init": 2.0}
    model = make_classifier(
        objective="likelihood", neighbors="batch", group_column="scene", **weights
    )
    few = X[:4].assign(u=[0, 0.5, 1, 2], v=0)
    many = pd.concat([few] * 60).assign(scene=np.repeat(range(60), 4))
    draws = model.set_params(backend="exact").fit(X[:60], y[:60]).sample_y(many, 100)
    drawn = np.searchsorted(NAMES, draws).T.reshape(-1, 4)
    states, kernel = all_states(4, 3), dense_kernel(few[["u"]] / 1.2)
    unary = 0.7 * np.log(0.99 * few[["p0", "p1", "p2"]].to_numpy() + 0.01 / 3)
    alike = states[:, :, None] == states[:, None]
    exact = softmax(unary[range(4), states].sum(axis=1) + np.tensordot(alike, kernel, 2))
    together = np.mean(drawn[:, :, None] == drawn[:, None], axis=0)
    assert_allclose(together, np.tensordot(exact, alike, 1), atol=0.03)


@pytest.mark.parametrize("objective", ["pseudo_likelihood", "predictive"])
def test_draws_are_joint_and_as_frequent_as_predicted(objective):
    model = make_classifier(objective=objective).fit(X[:150], y[:150])
    draws, probabilities = model.sample_y(X[NEW], 60), model.predict_proba(X[NEW])
    assert np.abs((draws[:, :, None] == NAMES).mean(axis=1) - probabilities).mean() < 0.04
    kernel = dense_kernel(X[NEW][["u", "v"]])
    together = np.mean([np.sum(kernel * (d[:, None] == d)) for d in draws.T])
    assert together > 1.01 * np.sum(kernel * (probabilities @ probabilities.T))
    assert_array_equal(model.sample_y(X[NEW], 2), draws[:, :2])


def test_the_defaults_take_a_wide_table_with_text_and_gaps():
    rng = np.random.default_rng(0)
    bands = X[["p0", "p1", "p2"]].to_numpy() @ rng.normal(size=(3, 25)) + rng.normal(size=(600, 25))
    table = pd.DataFrame(bands).add_prefix("band").mask(rng.random((600, 25)) < 0.05)
    table = table.assign(u=X["u"], v=X["v"], owner=rng.choice(["state", "farm", None], 600))
    with sklearn.config_context(transform_output="pandas"):
        model = FFCCRFClassifier(coordinates=["u", "v"], cv=3, random_state=0)
        model.fit(table[:140], y[:140])
    assert [*dict(model.estimators_)] == ["linear", "forest", "component_forest"]
    assert model.score(table[NEW], y[NEW]) > 0.65
    assert "kernel on outputs: u ±" in model.summary()
    stored = pickle.dumps(model)
    assert b"ffccrf._estimators" not in stored
    assert b"ffccrf._base_models" not in stored
    assert_allclose(pickle.loads(stored).predict_proba(table), model.predict_proba(table))


def test_the_search_finds_the_position_and_its_kernels_can_be_given_back():
    table = X.assign(noise=np.random.default_rng(0).normal(size=600))
    model = make_classifier(kernels="auto").fit(table, y)
    assert model.kernels_
    assert all({"u", "v"} <= {*kernel.columns} for _, kernel in model.kernels_)
    again = clone(model).set_params(kernels=model.kernels_).fit(table, y)
    assert_allclose(again.beta_, model.beta_, atol=0.02)


def test_no_kernel_is_kept_where_there_is_no_structure():
    shuffled = X.assign(u=X["u"].to_numpy()[::-1], v=X["v"].to_numpy()[::-1])
    linear = [("linear", LogisticRegression(max_iter=1000))]
    model = make_classifier(estimators=linear, kernels="auto", coordinates=["u", "v"])
    model.fit(shuffled, y)
    assert model.kernels_ == []
    assert model.beta_.shape == (0,)


def test_position_kernels_on_the_sphere_and_in_time():
    geopandas = pytest.importorskip("geopandas")
    days = pd.Timestamp("2020") + pd.to_timedelta(np.arange(600) % 4, "D")
    points = geopandas.points_from_xy(X["u"] / 100, X["v"] / 100, crs=4326)
    frame = geopandas.GeoDataFrame(X[["p0", "p1", "p2"]].assign(day=days), geometry=points)
    model = make_classifier(kernels="auto", coordinates=["day"]).fit(frame[OLD], y[OLD])
    assert any(kernel.latlon for _, kernel in model.kernels_)
    assert model.score(frame[NEW], y[NEW]) > 0.75


def test_kernels_may_name_components_and_a_base_model_of_two_classes():
    kernel = GaussianKernel(["pc1", "pc2", "linear"], [0.2, 0.2, 1.0], on="residuals")
    model = make_classifier(estimators=[("linear", LogisticRegression())], kernels=[("k", kernel)])
    wet = y == "forest"
    assert model.fit(X[["u", "v"]][OLD], wet[OLD]).score(X[["u", "v"]][NEW], wet[NEW]) > 0.7
    with pytest.raises(ValueError, match="has 3 probabilities"):
        model.fit(X, y)


def test_workers_and_progress_bars_change_nothing(capsys):
    scenes, labels = land_cover(1200, 1, n_scenes=4)
    model = make_classifier(neighbors="batch", group_column="scene")
    expected = model.fit(scenes, labels).predict_proba(scenes)
    model.set_params(n_jobs=2, verbose=1).fit(scenes, labels)
    assert_allclose(model.predict_proba(scenes), expected)
    assert "optimiser steps" in capsys.readouterr().err


def test_a_frozen_model_that_saw_the_labels_warns():
    frozen = FrozenEstimator(KNeighborsClassifier(1).fit(X, y))
    with pytest.warns(UserWarning, match="is frozen"):
        make_classifier(estimators=[("seen", frozen)]).fit(X, y)


@pytest.mark.parametrize("neighbors", MODES)
@pytest.mark.parametrize("objective", ["likelihood", "predictive"])
@pytest.mark.parametrize("kernels", [[], [("near", GaussianKernel(["u", "v"], on="residuals"))]])
def test_groups_with_void_rows_and_any_kernels(neighbors, objective, kernels):
    scenes, labels = land_cover(250, 1, n_scenes=5)
    model = make_classifier(neighbors=neighbors, objective=objective, kernels=kernels, unlabeled="")
    model.set_params(group_column="scene", compatibility="learned", tol=0.01, max_iter=12)
    model.fit(scenes, np.where(np.arange(250) % 7, labels, ""))
    assert model.score(scenes.assign(scene=scenes["scene"] + 5), labels) > 0.5
    assert model.sample_y(scenes[:5]).shape == (5, 1)
