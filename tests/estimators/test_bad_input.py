import re
import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from oracle import make_table
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn


@pytest.fixture
def data():
    X, y = make_table(200, n_groups=3)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(X["u"], "D")
    extra = {"word": "a", "day": day, "east": X["u"] + 120, "minus": -X["w"], "empty": np.nan}
    return X.assign(**extra, inf=X["u"].mask(X["u"] < 1, np.inf), huge=X["u"] * 1e4), y


def model_of(kernel=None, **options):
    kernels = [("near", kernel or GaussianKernel(["u", "v"], 1.0))]
    defaults = {"estimators": [("one", PredictionColumn("r1"))], "kernels": kernels}
    return FFCCRFRegressor(**defaults | {"objective": "pseudo_likelihood"} | options)


BAD_KERNELS = [
    (GaussianKernel(["nope"]), "'near' asks for the unknown column 'nope'. Use .*'r1'"),
    (GaussianKernel([40]), "unknown column 40. Use a position from 0 to 12"),
    (GaussianKernel([]), "has no columns"),
    (GaussianKernel(["word"]), "column 'word' holds text.*Convert"),
    (GaussianKernel(["inf"], 1.0), "'inf' has an infinity.*NaN"),
    (GaussianKernel(["u"], 0), "bandwidth=0. Use positive"),
    (GaussianKernel(["u", "v"], [1, -1]), "Use positive"),
    (GaussianKernel(["u"], np.nan), "Use positive"),
    (GaussianKernel(["day"], np.timedelta64(1, "M")), "Use positive, finite numbers or timedeltas"),
    (GaussianKernel(["u"], "wide"), "or 'auto'"),
    (GaussianKernel(["u"], [1, 2]), "2 bandwidths for 1 columns"),
    (GaussianKernel(["u"], 1e-30), "'near'.*bandwidth"),
    (GaussianKernel(["day"], 3.0), "column 'day', which holds dates, and takes a timedelta"),
    (GaussianKernel(["u"], timedelta(1)), "column 'u', which holds numbers"),
    (GaussianKernel(["u", "v"], precision=[[1, 2], [2, 1]]), "not symmetric and positive definite"),
    (GaussianKernel(["u", "v"], precision=[[1, 0.5], [0, 1]]), "not symmetric"),
    (GaussianKernel(["u"], precision=np.eye(2)), r"shape \(2, 2\).*\(1, 1\)"),
    (GaussianKernel(["u"], 1.0, precision=[[1]]), "both a bandwidth and a precision"),
    (GaussianKernel(latlon=("u", "v"), precision=[[1]]), "both latlon and a precision"),
    (GaussianKernel(latlon=("east", "v")), "beyond ±90 in column 'east'. Is the pair swapped"),
    (GaussianKernel(latlon=("v", "huge")), "longitudes beyond ±720 in column 'huge'"),
    (GaussianKernel(latlon=("v", "day")), "column 'day'"),
    (GaussianKernel(latlon="u"), r"Give \(latitude, longitude\)"),
    (GaussianKernel(["u"] * 17), "17 dimensions.*at most 16"),
    (GaussianKernel(["u"], on="errors"), "'outputs' or 'residuals'"),
    (Ridge(), "Pass a GaussianKernel"),
]


@pytest.mark.parametrize(("kernel", "message"), BAD_KERNELS)
def test_bad_kernels(kernel, message, data):
    with pytest.raises(ValueError, match=message):
        model_of(kernel).fit(*data)


def base(*args, **kwargs):
    return {"estimators": [("one", PredictionColumn(*args, **kwargs))]}


MOOT = {"objective": "squared_error", "neighbors": "batch"}
BAD_OPTIONS = [
    (base("r1", confidence="minus"), "negative confidence in column 'minus'. Use 0"),
    (base("nope"), "Base model 'one' asks for the unknown column 'nope'"),
    (base("inf"), "infinity in column 'inf'"),
    (base("word"), "column 'word' holds text"),
    (base("empty"), "'one' has no prediction.*Drop it"),
    ({"estimators": [("u", Ridge())]}, "'u' is both a column of X and a base model.*Rename"),
    ({"estimators": [("near", Ridge())]}, "name 'near' cannot be used"),
    ({"estimators": [("one", "r1")]}, "PredictionColumn"),
    ({"estimators": []}, "at least one"),
    ({"estimators": [Ridge()]}, r"\(name, regressor\)"),
    ({"kernels": GaussianKernel()}, r"\(name, GaussianKernel\)"),
    ({"group_column": "nope"}, "group_column asks for the unknown column"),
    ({"group_column": "empty"}, "'empty' has missing values. Give"),
    ({"coordinates": ["u", "nope"]}, "coordinates asks for the unknown column 'nope'. Use"),
    ({"coordinates": ["u", "word"]}, "coordinates needs numbers, but column 'word'.*Convert"),
    ({"coordinates": "inf"}, "coordinates cannot use the infinity in column 'inf'"),
    ({"neighbors": "none"}, "neighbors='none' is unknown.*'batch'"),
    ({"tol": -1}, "tol=-1"),
    ({"max_iter": 0}, "max_iter == 0"),
    ({"alpha_init": [1, 2]}, r"one for each estimator \(1\)"),
    ({"alpha_init": 0}, "positive"),
    ({"beta_init": [1], "kernels": "auto"}, "kernels='auto' has no fixed list"),
    (MOOT | {"kernel": GaussianKernel(["u"], on="residuals")}, "do not move the mean.*Use"),
    ({"cv": 1}, "cv == 1"),
    ({"cv": 201}, "cv cannot split these 200 rows.*fewer folds"),
    ({"cv": GroupKFold(4), "group_column": "g"}, "number of groups: 3.*fewer folds"),
    ({"cv": GroupKFold(2)}, "needs group_column"),
    ({"cv": [([0, 1], [1, 2])]}, "trains on its own test rows"),
    ({"cv": []}, "no fold"),
]


@pytest.mark.parametrize(("options", "message"), BAD_OPTIONS)
def test_bad_options(options, message, data):
    with pytest.raises(ValueError, match=message):
        model_of(**options).fit(*data)


def test_bad_targets(data):
    X, y = data
    for bad, message in [
        (np.where(y > 11, np.nan, y), "y contains NaN.*y_known"),
        (np.where(y > 11, np.inf, y), "y contains infinity"),
        (y[1:], r"shape \(199,\), but X has 200 rows"),
        (y * 1e200, "Rescale"),
        (np.where(y > 11, "high", "low"), "y must hold numbers.*to_numeric.*FFCCRFClassifier"),
        (pd.Series(["?", *y[1:]]), r"y must hold numbers.*'\?'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model_of().fit(X, bad)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"groups": np.arange(199)}, r"groups has shape \(199,\), but X has 200 rows. Pass one"),
        ({"groups": "g"}, r"groups has shape \(\).*X\['station'\]"),
        ({"groups": [None, *"ab" * 99, "a"]}, "groups has missing values. Give"),
        ({"groups": np.ma.masked_less(np.arange(200), 1)}, "groups has missing values"),
        ({"y_std": np.ones(3)}, r"y_std has shape \(3,\), but X has 200 rows"),
        ({"y_std": -1.0}, "y_std has a value that is negative"),
        ({"y_std": np.ma.masked_less(np.arange(200), 1)}, "y_std has a value that is.*missing"),
        ({"y_std": ["small"] * 200}, "y_std must hold numbers"),
    ],
)
def test_bad_arrays_beside_the_table(extra, message, data):
    with pytest.raises(ValueError, match=message):
        model_of().fit(*data, **extra)


@pytest.mark.filterwarnings("ignore:Column 'v' holds")
@pytest.mark.parametrize("neighbors", ["batch", "train", "all"])
def test_bad_input_to_predict(neighbors, data):
    X, y = data
    model = model_of(neighbors=neighbors).fit(X, y)
    for table, y_known, message in [
        (X.drop(columns="v"), None, "(?s)missing:\n- v.*Pass the columns seen in fit"),
        (X.assign(v=np.inf), None, "'v' has an infinity"),
        (X.assign(v="far"), None, "column 'v' holds text"),
        (X.assign(v=X["day"]), None, "column 'v', which holds dates"),
        (X[:0], None, "at least one row"),
        (X, y[1:], r"y_known has shape \(199,\).*NaN where it is unknown"),
        (X, y * np.inf, "y_known contains infinity.*NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(table, y_known=y_known)


def test_options_that_need_another_fit(data):
    X, y = data
    model = model_of(neighbors="batch", variance="marginal").fit(X, y)
    with pytest.raises(ValueError, match="not fitted with variance='calibrated'"):
        model.set_params(variance="calibrated").predict(X, return_std=True)
    with pytest.raises(ValueError, match="kept no training rows"):
        model.set_params(neighbors="all").predict(X)


@pytest.mark.parametrize(
    ("bandwidth", "problem"), [(1e-4, "leaves nearly every row alone"), (1e3, "joins all rows")]
)
def test_a_useless_bandwidth_warns_with_one_that_works(bandwidth, problem, data):
    with pytest.warns(UserWarning, match=f"'near': bandwidth={bandwidth} {problem}") as caught:
        model_of(GaussianKernel(["u", "v"], bandwidth)).fit(*data)
    advice = re.search(r"Try bandwidth=\[(.*), (.*)\]", str(caught[0].message)).groups()
    with warnings.catch_warnings(action="error"):
        model = model_of(GaussianKernel(["u", "v"], [float(a) for a in advice])).fit(*data)
    assert model.shares_["near"] > 0.1


def test_many_dimensions_warn():
    X = np.random.default_rng(0).normal(size=(100, 9))
    with pytest.warns(UserWarning, match="9 dimensions.*no longer accurate.*at most 6"):
        model_of(GaussianKernel(bandwidth=3.0), **base(0)).fit(X, X[:, 1])
