import importlib
import subprocess
import sys

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ffccrf import FFCCRFClassifier, FFCCRFRegressor, GaussianKernel, LocalKriging, PredictionColumn
from ffccrf.plotting import CoverageDisplay, MapDisplay, ObjectiveDisplay, WeightsDisplay


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 6, (400, 2)), columns=["east", "north"])
    y = np.sin(X["east"]) + rng.normal(0, 0.3, 400)
    return X.assign(a=y + rng.normal(0, 0.3, 400), b=y + rng.normal(0, 0.6, 400)), y.to_numpy()


@pytest.fixture(scope="module")
def model(data):
    return FFCCRFRegressor(
        [("good", PredictionColumn("a")), ("poor", PredictionColumn("b"))],
        [("near", GaussianKernel(["east", "north"], 0.5))],
        neighbors="batch",
        objective="likelihood",
        random_state=0,
    ).fit(*data)


def test_bars_are_the_shares_beside_their_names(model):
    display = WeightsDisplay.from_estimator(model)
    ax = display.ax_
    names = {tick.get_position()[1]: tick.get_text() for tick in ax.get_yticklabels()}
    drawn = {names[round(bar.get_center()[1])]: bar.get_width() for bar in display.bars_}
    assert drawn == model.shares_
    good, poor, near = (bar.get_facecolor() for bar in display.bars_)
    assert good == poor != near


def test_bars_can_be_the_weights(model):
    display = WeightsDisplay.from_estimator(model, kind="weights")
    assert [bar.get_width() for bar in display.bars_] == [*model.alpha_, *model.beta_]
    with pytest.raises(ValueError, match="kind='alpha' is unknown"):
        display.plot(kind="alpha")


def test_a_model_without_kernels_has_none_in_its_legend(model, data):
    display = WeightsDisplay.from_estimator(clone(model).set_params(kernels=[]).fit(*data))
    assert [text.get_text() for text in display.ax_.get_legend().texts] == ["base models (α)"]


def test_the_objective_is_drawn_by_step(model):
    figure, ax = plt.subplots()
    display = ObjectiveDisplay.from_estimator(model, ax=ax, marker="x")
    assert_array_equal(display.line_.get_ydata(), model.objective_history_)
    assert_array_equal(display.line_.get_xdata(), np.arange(model.n_iter_ + 1))
    assert (display.ax_, display.figure_, display.line_.get_marker()) == (ax, figure, "x")
    assert "likelihood" in ax.get_ylabel()


@pytest.mark.parametrize("display", [WeightsDisplay, ObjectiveDisplay])
def test_learned_values_need_a_fitted_model(display, model):
    with pytest.raises(NotFittedError):
        display.from_estimator(clone(model))
    with pytest.raises(TypeError, match="pipeline's last step"):
        display.from_estimator(make_pipeline(model))


def test_coverage_counts_the_values_inside_central_intervals():
    # These lie just inside the 10%, 50% and 90% intervals, and outside all.
    scores, std = np.array([0.12, -0.67, 1.64, -2.0]), np.array([1.0, 2.0, 3.0, 4.0])
    line = CoverageDisplay.from_predictions(7 + scores * std, np.full(4, 7), std).line_
    assert_allclose(line.get_xdata(), np.linspace(0.05, 0.95, 19))
    assert_array_equal(line.get_ydata(), [0] + [0.25] * 8 + [0.5] * 8 + [0.75] * 2)


def test_coverage_leaves_out_known_rows(model, data):
    X, y = data
    y_known = np.where(np.arange(400) < 300, y, np.nan)
    mean, std = model.predict(X, return_std=True, y_known=y_known)
    drawn = CoverageDisplay.from_estimator(make_pipeline(model), X, y, y_known=y_known)
    expected = CoverageDisplay.from_predictions(y[300:], mean[300:], std[300:])
    assert_array_equal(drawn.line_.get_ydata(), expected.coverage)


@pytest.mark.parametrize("form", ["masked", "column", "nullable"])
def test_coverage_reads_known_labels_as_predict_does(form, model, data):
    X, y = data
    y_known = np.where(np.arange(400) < 300, y, np.nan)
    other = {
        "masked": np.ma.array(y, mask=np.isnan(y_known)),
        "column": y_known[:, None],
        "nullable": pd.Series(y_known).astype("Float64").astype(object),
    }[form]
    plain, drawn = (
        CoverageDisplay.from_estimator(model, X, y, y_known=k) for k in (y_known, other)
    )
    assert_array_equal(drawn.coverage, plain.coverage)


def test_coverage_under_a_transformer_comes_from_quantiles(model, data):
    X, y = np.exp(data[0]), np.exp(data[1])
    skewed = clone(model).set_params(transformer="log", kernels=[])
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), skewed).fit(X**2, y)
    low, high = skewed.predict_quantiles(X, [0.25, 0.75]).T
    display = CoverageDisplay.from_estimator(pipeline, X**2, y)
    assert display.coverage[9] == np.mean((low <= y) & (y <= high))
    assert_allclose(display.coverage, display.levels, atol=0.08)


def test_curves_of_any_models_share_one_diagonal(model, data):
    ax = CoverageDisplay.from_estimator(model, *data, name="field").ax_
    CoverageDisplay.from_estimator(BayesianRidge().fit(*data), *data, name="ridge", ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["ideal", "field", "ridge"]


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, np.nan], "NaN"), ([1], "inconsistent"), (np.ma.masked_equal([1, 9], 9), "NaN")],
)
def test_coverage_refuses_bad_values(y, message):
    with pytest.raises(ValueError, match=message):
        CoverageDisplay.from_predictions(y, [1, 2], [1, 1])


def test_a_map_puts_each_prediction_at_its_place(model, data):
    X, _ = data
    display = MapDisplay.from_estimator(model, X, ("north", 0))
    for points, values in zip(display.artists_, model.predict(X, return_std=True), strict=True):
        assert_array_equal(points.get_offsets(), X[["north", "east"]])
        assert_array_equal(points.get_array(), values)
    assert [ax.get_title() for ax in display.ax_] == ["Prediction", "Standard deviation"]


def test_a_map_draws_dates_as_dates():
    X = pd.DataFrame(
        {"day": pd.to_datetime(["2020-01-05", None, "2021-03-01"]), "depth": [1, 2, 3]}
    )
    model = LocalKriging(["depth"]).fit(X, [1, 2, 4])
    displays = [
        MapDisplay.from_estimator(model, X, ("day", "depth")),
        MapDisplay.from_predictions(np.ones(3), np.ones(3), X),
    ]
    for display in displays:
        assert_allclose(display.artists_[0].get_offsets()[::2, 0], mdates.date2num(X["day"][::2]))
        assert isinstance(display.ax_[1].xaxis.get_major_formatter(), mdates.ConciseDateFormatter)
    with pytest.raises(ValueError, match="horizontal, vertical"):
        MapDisplay.from_estimator(model, X)


@pytest.mark.parametrize("radius", [0, 0.3])
def test_a_map_draws_a_geometry_with_limits_on_the_mean_alone(radius):
    geopandas = pytest.importorskip("geopandas")
    shapes = geopandas.GeoSeries(
        geopandas.points_from_xy([0, 1, 2, 5], [3, 1, 0, 2]), index=[7] * 4
    )
    shapes = shapes.buffer(radius) if radius else shapes
    model = LocalKriging().fit(shapes.to_frame("geometry"), [1, 2, 4, 9])
    X = shapes.where([True, False, True, True]).to_frame("geometry")
    display = MapDisplay.from_estimator(model, X, vmin=-50, vmax=50)
    mean, std = np.array(model.predict(X, return_std=True))[:, [0, 2, 3]]
    assert_array_equal([artist.get_array() for artist in display.artists_], [mean, std])
    assert [a.get_clim() for a in display.artists_] == [(-50, 50), (std.min(), std.max())]
    if radius:
        assert display.artists_[0].get_paths()[2].contains_point((5.2, 2))
    else:
        assert_array_equal(display.artists_[0].get_offsets(), [[0, 3], [2, 0], [5, 2]])


def test_a_classifier_is_drawn_by_class_and_probability(data):
    X, y = data[0], np.where(data[1] > 0, "wet", "dry")
    model = FFCCRFClassifier(
        [("linear", LogisticRegression())], [("near", GaussianKernel(["east"], 0.5))], cv=2
    ).fit(X, y)
    classes, probability = MapDisplay.from_estimator(model, X, ("east", "north")).artists_
    names = np.array([label.get_text() for label in classes.colorbar.ax.get_yticklabels()])
    assert_array_equal(names[classes.get_array().astype(int)], model.predict(X))
    assert_array_equal(probability.get_array(), model.predict_proba(X).max(axis=1))
    assert [bar.get_width() for bar in WeightsDisplay.from_estimator(model).bars_] == [
        *model.shares_.values()
    ]
    with pytest.raises(TypeError, match="CalibrationDisplay"):
        CoverageDisplay.from_estimator(model, X, y)


def test_a_map_draws_images_on_given_axes():
    mean, std = np.arange(12.0).reshape(2, 2, 3)
    figure, (left, right) = plt.subplots(1, 2)
    display = MapDisplay.from_predictions(mean, std, ax=(left, right), cmap="gray")
    assert_array_equal(left.images[0].get_array(), mean)
    assert_array_equal(right.images[0].get_array(), std)
    assert (display.figure_, right.images[0].get_cmap().name) == (figure, "gray")
    with pytest.raises(ValueError, match="two axes"):
        display.plot(left)


@pytest.mark.parametrize(
    "shapes", [[(4,), (4,)], [(2, 2), (4,)], [(4,), (4,), (4, 3)], [(2, 2), (2, 2), (2, 2)]]
)
def test_a_map_refuses_shapes_that_do_not_fit(shapes):
    with pytest.raises(ValueError, match="two images of one shape"):
        MapDisplay.from_predictions(*map(np.ones, shapes))


def test_the_package_does_not_import_matplotlib():
    code = "import sys, ffccrf; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delitem(sys.modules, "ffccrf.plotting")
    with pytest.raises(ImportError, match="'plot' extra"):
        importlib.import_module("ffccrf.plotting")
