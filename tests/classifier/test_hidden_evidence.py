"""Folds, columns and marks that would make the classifier throw good probabilities away."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, TimeSeriesSplit

from ffccrf import FFCCRFClassifier, GaussianKernel, ProbabilityColumns

pytestmark = pytest.mark.filterwarnings("error")
LOGISTIC = [("logistic", LogisticRegression())]
SENSOR = [("sensor", ProbabilityColumns(["a", "b", "c"]))]


def scores(y, seed=0):
    """Noisy scores of three classes, the highest of which is right in nine rows of ten."""
    return 2.4 * np.eye(3)[y] + np.random.default_rng(seed).normal(size=(len(y), 3))


def probabilities(y, seed=0):
    return pd.DataFrame(softmax(scores(y, seed), axis=1), columns=["a", "b", "c"])


IN_BLOCKS, IN_TURN = np.arange(240) // 80, np.arange(600) % 3


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (5, IN_BLOCKS),
        (5, np.where(IN_BLOCKS == 0, -1, np.arange(240) // 10)),
        (KFold(3), None),
        (TimeSeriesSplit(2), None),
    ],
)
def test_folds_that_hide_a_class_leave_the_weights_as_shuffled_ones_do(cv, groups):
    shuffled = FFCCRFClassifier(LOGISTIC, [], random_state=0).fit(scores(IN_BLOCKS), IN_BLOCKS)
    model = FFCCRFClassifier(LOGISTIC, [], cv=cv, random_state=0)
    with pytest.warns(UserWarning, match="holds out every row of the classes"):
        model.fit(scores(IN_BLOCKS), IN_BLOCKS, groups=groups)
    new = scores(IN_TURN, 1)
    assert np.abs(model.predict_proba(new) - shuffled.predict_proba(new)).mean() < 0.03


def test_where_each_class_is_one_patch_the_defaults_do_not_learn_its_place():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(10 * IN_BLOCKS, 1, (2, 240)).T, scores(IN_BLOCKS)][::2]
    model = FFCCRFClassifier(coordinates=[0, 1], random_state=0)
    with pytest.warns(UserWarning, match="holds out every row of the classes"):
        model.fit(X, IN_BLOCKS[::2], groups=IN_BLOCKS[::2])
    assert model.score(np.c_[rng.uniform(0, 20, (600, 2)), scores(IN_TURN, 1)], IN_TURN) > 0.85


def test_a_rare_class_in_one_group_is_no_cause_for_a_warning():
    y = np.append(np.arange(200) % 2, [2] * 6)
    model = FFCCRFClassifier(LOGISTIC, [], random_state=0)
    assert model.fit(scores(y), y, groups=np.arange(206) // 10).alpha_ > 0.8


@pytest.mark.parametrize("order", ["bca", "bac", "cba"])
def test_columns_in_another_order_are_told_with_the_right_one(order):
    model = FFCCRFClassifier([("sensor", ProbabilityColumns(list(order)))], [])
    with pytest.warns(UserWarning, match=r"'sensor'.*fit the order \['a', 'b', 'c'\]"):
        model.fit(probabilities(IN_TURN[:90]), IN_TURN[:90])


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_say_nothing_are_in_no_wrong_order(seed):
    y = np.random.default_rng(seed).choice(3, 400, p=[0.8, 0.1, 0.1])
    assert FFCCRFClassifier(SENSOR, []).fit(probabilities(0 * y + 2, seed + 5), y).alpha_ < 0.1


def visits(n_sites, n_visits, seed, jitter=0.0):
    """Sites whose classes are independent, each seen several times."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(n_sites), n_visits)
    y = rng.integers(0, 3, n_sites)[site]
    u, v = rng.uniform(0, 20, (2, n_sites))[:, site] + rng.normal(0, jitter, (2, len(site)))
    return probabilities(y, seed).assign(u=u, v=v), y, site


@pytest.mark.parametrize(
    "options",
    [
        {"coordinates": ["u", "v"]},
        {"kernels": [("near", GaussianKernel(["u", "v"], 1.5))], "neighbors": "batch"},
        {"kernels": [("near", GaussianKernel([3, 4], 1.5))], "objective": "pseudo_likelihood"},
    ],
)
@pytest.mark.parametrize(("seed", "jitter"), [(0, 0.0), (1, 0.02)])
def test_visits_to_one_site_do_not_couple_different_ones(options, seed, jitter):
    (X, y, site), (new, truth, _) = visits(50, 6, seed, jitter), visits(500, 1, 9)
    model = FFCCRFClassifier(SENSOR, random_state=0, **options).fit(X, y, groups=site)
    alone = np.mean(new[["a", "b", "c"]].to_numpy().argmax(axis=1) == truth)
    assert model.score(new, truth) > alone - 0.025


def test_a_kernel_that_joins_only_visits_still_pools_them():
    (X, y, site), (new, truth, _) = visits(50, 6, 0), visits(100, 6, 9)
    model = FFCCRFClassifier(
        SENSOR, [("site", GaussianKernel(["u", "v"], 0.01))], neighbors="batch"
    )
    assert model.fit(X, y, groups=site).score(new, truth) > 0.98


FEW = np.where(np.arange(600) < 90, IN_TURN, -1)


@pytest.mark.parametrize(
    ("y", "mark"),
    [
        (FEW, "-1"),
        (FEW.astype(float), "-1"),
        (FEW.astype(str), -1),
        (FEW.astype(float).astype(str), -1),
        (np.where(FEW < 0, np.nan, FEW), "nan"),
        (np.where(FEW < 0, np.nan, FEW).astype(str), np.nan),
    ],
)
def test_a_mark_means_the_same_as_text_and_as_a_number(y, mark):
    X = probabilities(IN_TURN)
    expected = FFCCRFClassifier(SENSOR, [], unlabeled=-1).fit(X, FEW)
    model = FFCCRFClassifier(SENSOR, [], unlabeled=mark).fit(X, y)
    assert_allclose(model.predict_proba(X, y), expected.predict_proba(X, FEW))
    assert model.score(X, y) == expected.score(X, FEW)


def test_score_counts_the_labelled_rows_alone():
    X, weights = probabilities(IN_TURN), np.arange(600.0)
    model = FFCCRFClassifier(SENSOR, [], unlabeled=-1).fit(X, FEW)
    hits = (model.predict(X) == IN_TURN)[:90]
    assert model.score(X, FEW) == pytest.approx(hits.mean())
    assert model.score(X, FEW, weights) == pytest.approx(np.average(hits, weights=weights[:90]))
    assert model.score(X, IN_TURN + 7) == 0
    with pytest.raises(ValueError, match="no label to score"):
        model.score(X, 0 * FEW - 1)
    with pytest.raises(ValueError, match="type that it had in fit"):
        model.score(X, IN_TURN.astype(str))


def test_labels_alone_must_prove_that_new_rows_inform_each_other():
    """Held-out labels lie far apart, so a chance weight among them would spoil a dense map."""
    near = [("near", GaussianKernel(["u", "v"], 1.5))]
    for seed in range(5):
        X, y, _ = visits(150, 1, seed)
        model = FFCCRFClassifier(SENSOR, near, objective="predictive", random_state=0).fit(X, y)
        assert not model.batch_beta_.any()
