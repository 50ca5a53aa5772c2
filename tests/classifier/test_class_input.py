import numpy as np
import pandas as pd
import pytest
from class_oracle import NAMES, land_cover, make_classifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, eye_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.svm import LinearSVC

from ffccrf import GaussianKernel, GraphKernel, PredictionColumn, ProbabilityColumns

pytestmark = pytest.mark.filterwarnings("error")
X, y = land_cover(120)
CODES = np.searchsorted(NAMES, y)
LINEAR = [("linear", LogisticRegression(max_iter=1000))]


def graph(adjacency):
    return {"kernels": [("graph", GraphKernel(adjacency, "scene"))]}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(120), "only one class.*at least two"),
        (X["u"], "continuous.*FFCCRFRegressor"),
        (np.arange(120), "looks continuous.*FFCCRFRegressor"),
        (np.append(CODES[1:], np.inf), "continuous"),
        (np.append(CODES[1:], np.nan), "unlabeled=np.nan"),
        (np.ma.masked_equal(CODES, 0), "masked"),
        ([*y[1:], -1], "several types.*unlabeled="),
        (y[1:], "one label a row"),
        (np.eye(3)[CODES], "one label a row"),
        (CODES % 2, "do not match the 2 classes"),
    ],
)
def test_bad_labels(labels, message):
    model = make_classifier()
    with pytest.raises(ValueError, match=message):
        model.fit(X, labels)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"estimators": [("p", ProbabilityColumns(["p0", "p0", "p1"]))]}, "one column for each"),
        ({"estimators": [("p", PredictionColumn("p0"))]}, "no predict_proba.*ProbabilityColumns"),
        ({"estimators": [("p", LinearSVC())]}, "CalibratedClassifierCV"),
        ({"kernels": [("k", GaussianKernel(["u"], order=2))]}, "Use order=1"),
        (graph(csr_array((2, 3))), "not square"),
        (graph(csr_array([[0, 1], [0, 0]])), "not symmetric"),
        (graph(-eye_array(2)), "negative"),
        ({"objective": "mean_field"}, "objective='mean_field' is unknown"),
        ({"compatibility": np.eye(3)}, "compatibility="),
        ({"unlabeled": [0, 1]}, "the one value"),
        ({"n_steps": 0}, "n_steps"),
        ({"beta_init": [1, 2]}, "beta_init"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(**parameters).fit(X, y)


def test_bad_columns():
    model = make_classifier().fit(X, y)
    with pytest.raises(ValueError, match=r"negative probabilities in column 'p1'.*softmax"):
        model.predict(X.assign(p1=X["p1"] - 0.5))
    with pytest.raises(ValueError, match="'u' has an infinity"):
        model.predict(X.assign(u=np.inf))
    with pytest.raises(ValueError, match="'sand', a class that fit never saw"):
        model.predict(X, y_known=[*y[1:], "sand"])
    with pytest.raises(ValueError, match=r"index 7 .* outside its adjacency"):
        make_classifier(**graph(eye_array(2))).fit(X, y).predict(X.assign(scene=7))
    with pytest.raises(ValueError, match="in that order"):
        make_classifier(estimators=[("p", ProbabilityColumns(NAMES[::-1]))]).fit(
            X.rename(columns=dict(zip(X, map(str, NAMES), strict=False))), y
        )
    with pytest.raises(ValueError, match="Fit it again"):
        make_classifier(neighbors="batch").fit(X, y).set_params(neighbors="all").predict(X)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7, 200], np.uint8)[CODES],
        CODES - 1.0,
        pd.Series(y, dtype="category"),
        pd.Series(CODES, dtype="Int64"),
        y.tolist(),
        y.astype("S"),
        np.array(["2020", "2021", "2022"], "M8[D]")[CODES],
        pd.Series([(code, "a") for code in CODES]),
    ],
    ids=["uint8", "float", "category", "nullable", "list", "bytes", "dates", "tuples"],
)
def test_labels_of_any_type(labels):
    model = make_classifier(estimators=LINEAR, cv=2)
    expected = model.fit(X, CODES).predict_proba(X)
    assert_allclose(model.fit(X, labels).predict_proba(X), expected)
    assert model.predict(X, y_known=labels).tolist() == np.asarray(labels).tolist()


@pytest.mark.parametrize(
    ("labels", "unlabeled"),
    [
        (np.append(CODES[:90], [255] * 30).astype(np.uint8), np.uint8(255)),
        (np.append(CODES[:90], [np.nan] * 30), np.nan),
        ([*y[:90], *[-1] * 30], -1),
        (pd.Series([*y[:90], *[None] * 30]), np.nan),
        (np.ma.array(CODES, mask=np.arange(120) >= 90), np.nan),
    ],
)
def test_marks_for_no_label(labels, unlabeled):
    reference = make_classifier(unlabeled=-1).fit(X, marked := np.append(CODES[:90], [-1] * 30))
    model = make_classifier(unlabeled=unlabeled).fit(X, labels)
    assert_allclose(model.predict_proba(X, labels), reference.predict_proba(X, marked))


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(3)])
@pytest.mark.parametrize("common", [y, np.full(120, "crop")], ids=["among three", "beside one"])
def test_a_class_of_one_row(common, cv):
    model = make_classifier(estimators=LINEAR, cv=cv).fit(X, [*common[:-1], "alpine"])
    assert model.classes_[0] == "alpine"
    assert model.predict_proba(X)[:, 0].mean() < 0.1


@pytest.mark.parametrize("objective", ["pseudo_likelihood", "likelihood", "predictive"])
def test_zeros_and_rows_without_a_prediction_or_a_place(objective):
    hard = X.copy()
    hard[["p0", "p1", "p2"]] = 100.0 * np.eye(3)[X[["p0", "p1", "p2"]].to_numpy().argmax(axis=1)]
    hard.loc[:9, "p1"], hard.loc[10:19, ["p0", "p1", "p2"]] = np.nan, 0.0
    hard.loc[15:24, "u"] = np.nan
    before = hard.copy()
    model = make_classifier(objective=objective, max_iter=30).fit(hard, y)
    probabilities = model.predict_proba(hard)
    assert (probabilities > 0).all()
    assert np.mean(model.predict(hard)[:15] == y[:15]) > 0.7
    assert_array_equal(hard, before)
