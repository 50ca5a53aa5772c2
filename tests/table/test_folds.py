"""Which rows the folds keep together."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ffccrf import FFCCRFRegressor
from ffccrf._estimators.inputs import read_training_table, split_rows
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._table.table import Table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
X, Y, ROWS = RNG.uniform(0, 10, (300, 2)), RNG.normal(size=300), np.arange(300)


def split(X, y, groups=None, stratify=False, **options):
    model = FFCCRFRegressor([("mean", DummyRegressor())], random_state=0, **options)
    data = read_training_table(model, Table(X), y, groups)
    return split_rows(model, data, KernelSet([], "lattice"), True, stratify=stratify)


def assert_together(splits, labels):
    assert not splits.shuffled
    assert_array_equal(pd.factorize(splits.sets)[0], pd.factorize(labels)[0])
    assert not any({*labels[train]} & {*labels[test]} for train, test in splits.folds)


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize(
    ("cv", "n_groups", "n_folds"), [(5, 30, 5), (5, 3, 3), (GroupKFold(4), 30, 4)]
)
def test_groups_reach_the_folds(cv, n_groups, n_folds, stratify):
    groups = np.char.add("station ", (ROWS % n_groups).astype(str))
    splits = split(X, (Y > 0) * 1, groups, stratify, cv=cv)
    assert_together(splits, groups)
    assert len(splits.folds) == n_folds


def test_groups_come_before_the_group_column_if_they_can_be_split():
    table = np.c_[X, ROWS % 6]
    assert_together(split(table, Y, ROWS % 7, group_column=2), ROWS % 7)
    assert_together(split(table, Y, ROWS * 0, group_column=2), ROWS % 6)
    assert_together(split(table, Y, ROWS // 150, group_column=2, cv=GroupKFold(5)), ROWS % 6)


def test_a_splitter_gets_the_labels_themselves():
    splits = split(X, Y, 2024 - ROWS // 100, cv=LeaveOneGroupOut())
    assert [test[0] for _, test in splits.folds] == [200, 100, 0]


@pytest.mark.parametrize(
    ("cv", "groups", "shuffled"),
    [
        (5, None, True),
        (5, ROWS * 0, True),
        (5, ROWS == 0, True),
        (KFold(shuffle=True), ROWS % 9, True),
        (KFold(), None, False),
        (TimeSeriesSplit(), None, False),
        ([(ROWS[:200], ROWS[200:])], None, False),
    ],
)
def test_which_folds_are_shuffled_rows(cv, groups, shuffled):
    splits = split(X, Y, groups, cv=cv)
    assert (splits.shuffled, splits.sets) == (shuffled, None)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1, 6), min_size=5, max_size=60))
def test_stratified_folds_spread_every_class_evenly(classes):
    y = np.array(classes)
    folds = split(X[: len(y)], y, stratify=True).folds
    assert sorted(np.concatenate([test for _, test in folds])) == [*range(len(y))]
    counts = np.array([np.bincount(y[test] + 1, minlength=8) for _, test in folds])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts[:, 1:].sum(axis=1)) <= 1


IDS = {
    "no id": lambda n: 0,
    "row number": np.arange,
    "large key": lambda n: 2**60 + np.arange(n),
    "text": lambda n: [f"row {i}" for i in range(n)],
}


@pytest.mark.parametrize("id_", IDS)
@pytest.mark.parametrize(("n_distinct", "times"), [(12, 2), (99, 3), (30, 40), (300, 2)])
@pytest.mark.parametrize("labels", ["equal", "classes", "noisy"])
def test_copies_and_visits_stay_in_one_fold(labels, n_distinct, times, id_):
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(n_distinct), times))
    noise = np.random.default_rng(2).normal(size=len(rows))
    y = {"equal": Y[rows], "classes": (Y[rows] > 0) * 1, "noisy": Y[rows] + noise}[labels]
    splits = split(pd.DataFrame(X[rows], columns=["u", "v"]).assign(id=IDS[id_](len(rows))), y)
    assert_together(splits, rows)
    assert sorted(rows[splits.distinct]) == [*range(n_distinct)]


@pytest.mark.parametrize(
    ("table", "y"),
    [
        (np.c_[ROWS // 20, ROWS % 20], Y),
        (RNG.integers(0, 2, (300, 40)), (Y > 0) * 1),
        (np.where(X > 9, np.nan, X)[X.min(axis=1) < 9], Y),
    ],
    ids=["grid", "flags", "gaps"],
)
def test_a_few_copies_in_any_table(table, y):
    rows = np.r_[: len(table), :20]
    assert_together(split(table[rows], y[rows]), rows)


def test_copies_of_a_handful_of_rows_are_no_look_up_table():
    assert_together(split(X[ROWS % 8], Y[ROWS % 8]), ROWS % 8)
    assert split(np.c_[ROWS % 2, ROWS % 3], Y[ROWS % 6]).shuffled
    assert split(X[ROWS % 8, :1], Y[ROWS % 8]).shuffled
    assert split(X[ROWS % 8], Y).shuffled


def test_copies_beside_a_time_stamp():
    assert_together(split(np.c_[X[ROWS // 2], Y], Y[ROWS // 2]), ROWS // 2)


DISCRETE = {
    "factors": RNG.integers(0, 4, (300, 3)),
    "one-hot": np.eye(20)[ROWS % 20],
    "ages": RNG.integers(18, 70, (300, 1)),
    "ages and a row number": np.c_[RNG.integers(18, 70, 300), ROWS],
    "counts": RNG.geometric(0.1, (300, 1)),
    "doses": np.logspace(-2, 2, 6)[ROWS % 6, None],
    "a grid": np.c_[ROWS % 10, ROWS // 30] / 10,
    "towns": pd.DataFrame({"town": [f"town {row % 40}" for row in ROWS]}),
    "a time series": ROWS[:, None],
    "stations over time": np.c_[X[ROWS % 30], ROWS // 30],
    "stations and a measurement": np.c_[X[ROWS % 30], RNG.normal(size=300)],
}


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_tables_keep_shuffled_folds(name):
    for y in (Y, np.maximum(Y, 0), Y.round(1), (Y > 0) * 1):
        splits = split(DISCRETE[name], y)
        assert (splits.shuffled, splits.distinct) == (True, slice(None))


def test_a_shuffling_splitter_lets_visits_inform_each_other_but_not_copies():
    sites, cv = ROWS // 5, KFold(shuffle=True)
    assert split(X[sites], Y, cv=cv).distinct == slice(None)
    assert len(split(X[sites], Y[sites], cv=cv).distinct) == 60


def nearest_label(**options):
    return FFCCRFRegressor([("nearest", KNeighborsRegressor(1))], [], random_state=0, **options)


def test_intervals_after_repeated_visits_hold_at_new_sites():
    sites = ROWS // 3
    model = nearest_label().fit(X[sites], Y[sites] + np.random.default_rng(0).normal(0, 0.05, 300))
    mean, std = model.predict(X[100:], return_std=True)
    assert np.mean(np.abs(mean - Y[100:]) < 1.645 * std) > 0.82


STATIONS = ROWS // 10
READINGS = np.c_[X[STATIONS], np.linspace(0, 0.01, 300)], Y[STATIONS] + Y / 100


def spread(model):
    """About 1.4 for a new station, and near 0 if a station's readings vouch for each other."""
    return model.predict(READINGS[0][100:150], return_std=True)[1].mean()


def pipeline(**options):
    return Pipeline([("same", FunctionTransformer()), ("model", nearest_label(**options))])


def test_groups_pass_through_a_pipeline():
    assert spread(pipeline().fit(*READINGS, model__groups=STATIONS)) > 0.8
    assert spread(pipeline().fit(*READINGS)) < 0.4


def test_groups_are_routed_to_the_splitter_and_to_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        assert spread(pipeline().fit(*READINGS, groups=STATIONS)) > 0.8
        search = GridSearchCV(pipeline(), {"model__cv": [3]}, cv=GroupKFold(2))
        assert spread(search.fit(*READINGS, groups=STATIONS).best_estimator_) > 0.8
        search.estimator["model"].set_fit_request(groups=False)
        assert spread(search.fit(*READINGS, groups=STATIONS).best_estimator_) < 0.4


def test_without_routing_only_params_reach_fit():
    search = GridSearchCV(nearest_label(), {"cv": [3]}, cv=GroupKFold(2))
    assert spread(search.fit(*READINGS, groups=STATIONS).best_estimator_) < 0.4
    options = {"groups": STATIONS, "params": {"groups": STATIONS}, "return_estimator": True}
    models = cross_validate(nearest_label(), *READINGS, cv=GroupKFold(2), **options)["estimator"]
    assert min(map(spread, models)) > 0.8


@pytest.mark.parametrize("n_groups", [2, 3])
def test_groups_meant_for_an_outer_splitter_raise_nothing(n_groups):
    with sklearn.config_context(enable_metadata_routing=True):
        params, cv = {"groups": ROWS % n_groups}, LeaveOneGroupOut()
        scores = cross_validate(pipeline(), *READINGS, params=params, cv=cv, error_score="raise")
    assert scores["test_score"].min() > 0.9
