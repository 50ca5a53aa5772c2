import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from ffccrf import LocalKriging
from ffccrf._table.table import Table


def waves(n_rows, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 8, (n_rows, 2))
    return X, np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, noise, n_rows)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@parametrize_with_checks([LocalKriging()])
def test_the_contract_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_rows", [200, 1500])
def test_it_finds_the_nugget_and_covers_new_labels(n_rows):
    model, (X, y) = LocalKriging().fit(*waves(n_rows)), waves(2000, seed=1)
    mean, std = model.predict(X, return_std=True)
    assert model.nugget_ == pytest.approx(0.01, rel=0.4)
    assert model.smoothness_ > 0.9
    assert rmse(mean, y) < (0.15 if n_rows == 200 else 0.115)
    assert 0.86 < np.mean(np.abs(mean - y) < 1.645 * std) < 0.94
    assert_allclose(model.predict(X[:3], return_std=True), [mean[:3], std[:3]], atol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), mean, atol=1e-8)


@pytest.mark.parametrize("on_sphere", [False, True])
def test_it_finds_the_direction_of_a_stretched_field(on_sphere):
    rng = np.random.default_rng(0)
    km = rng.uniform(-50, 50, (700, 2))
    sin, cos = np.sin(np.radians(30)), np.cos(np.radians(30))
    scaled = km @ np.array([[cos, -sin], [sin, cos]]) / [15, 5]
    root = np.linalg.cholesky(np.exp(-np.linalg.norm(scaled[:, None] - scaled, axis=2)))
    y = root @ rng.normal(size=700)
    if on_sphere:
        # Across the date line, where a degree of longitude is half as long as one of latitude.
        lat, lon = 60 + km[:, 1] / 111.2, (km[:, 0] / 55.6) % 360 - 180
        model = LocalKriging(latlon=(0, 1)).fit(np.c_[lat, lon], y)
    else:
        model = LocalKriging().fit(km, y)
    assert model.angle_ == pytest.approx(30, abs=7)
    assert model.ranges_[0] / model.ranges_[1] == pytest.approx(3, rel=0.25)
    assert model.ranges_[0] == pytest.approx(45, rel=0.5)
    assert model.smoothness_ < 0.5


def test_units_do_not_matter():
    X, y = waves(80)
    expected = LocalKriging().fit(X, y).predict(X + 0.1, return_std=True)
    mean, std = LocalKriging().fit(1e4 * X + 5e6, 1e-9 * y).predict(1e4 * (X + 0.1) + 5e6, True)
    assert_allclose([1e9 * mean, 1e9 * std], expected, atol=1e-3)


def test_known_errors_lower_the_error():
    X, truth = waves(300, noise=0)
    y_std = np.tile([0.1, 0.5], 150)
    y = truth + np.random.default_rng(1).normal(0, y_std)
    plain, told = LocalKriging().fit(X, y), LocalKriging().fit(X, y, y_std=y_std)
    assert rmse(told.predict(X), truth) < 0.8 * rmse(plain.predict(X), truth)
    assert told.nugget_ < 0.01 < 0.08 < plain.nugget_


def test_a_flexible_trend_leaves_residuals_to_krige():
    X, y = waves(300)
    model = LocalKriging(trend=DecisionTreeRegressor(random_state=0)).fit(X, y)
    X, y = waves(1000, seed=1)
    mean, std = model.predict(X, return_std=True)
    assert 0.85 < np.mean(np.abs(mean - y) < 1.645 * std) < 0.97


def test_the_trend_reads_the_other_columns():
    X, y = waves(400)
    height = np.random.default_rng(1).normal(size=400)
    X, y = pd.DataFrame({"east": X[:, 0], "north": X[:, 1], "height": height}), y + 3 * height
    model = LocalKriging(["east", "north"], trend=LinearRegression()).fit(X[:300], y[:300])
    assert rmse(model.predict(X[300:]), y[300:]) < 0.17
    assert model.trend_weight_ > 0.98
    assert model._describe().startswith("kriging on east, north, about a LinearRegression: range")


def test_a_column_that_only_mimics_the_field_loses_its_weight():
    X, y = waves(400)
    X = np.c_[X, y + np.random.default_rng(1).normal(0, 0.5, 400)]
    model = LocalKriging([0, 1], trend=LinearRegression()).fit(X[:300], y[:300])
    assert model.trend_weight_ < 0.3
    assert rmse(model.predict(X[300:]), y[300:]) < 0.15
    X[:, 0] = np.nan
    model.trend_.predict = lambda X: X[:, 2]
    assert_allclose(model.predict(X), X[:, 2] + model._kriging.mean)


def test_stations_share_a_days_level_and_keep_their_offsets():
    rng = np.random.default_rng(0)
    sites = rng.uniform(0, 3, (50, 2))
    site, day = np.indices((50, 30)).reshape(2, -1)
    y = np.sin(sites[site, 0]) + rng.normal(0, 0.5, 50)[site] + rng.normal(0, 3, 30)[day]
    y += rng.normal(0, 0.1, len(y))
    date = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    X = pd.DataFrame({"date": date, "x": sites[site, 0], "y": sites[site, 1]})
    new_site, gap = site >= 40, (site < 40) & (rng.random(len(y)) < 0.1)
    model = LocalKriging().fit(X[~new_site & ~gap], y[~new_site & ~gap])
    for rows, least, most in [(gap, 0.09, 0.14), (new_site, 0.35, 0.8)]:
        mean, std = model.predict(X[rows], return_std=True)
        assert rmse(mean, y[rows]) < most
        assert least < np.median(std) < most
    kriging, both = model._kriging, np.flatnonzero((day == 9) & (new_site | gap))
    points = kriging.covariance.scaled(model._read_rows(Table(X.iloc[both]))[0])
    for point, row, found in zip(
        points, both, kriging._solver.search.nearest(points, 0 * both, 32), strict=True
    ):
        times = kriging._merged.labels.points[found[found >= 0], -1]
        assert (np.isclose(times, point[-1]).mean() > 0.6) == new_site[row]
    with pytest.raises(ValueError, match="'date' held dates"):
        model.predict(X.assign(date=day))


def test_many_visits_do_not_crowd_out_other_sites():
    X, truth = waves(100, noise=0)
    y = np.repeat(truth, 200) + np.random.default_rng(1).normal(0, 0.3, 20_000)
    model, (X_new, expected) = LocalKriging().fit(np.repeat(X, 200, axis=0), y), waves(500, 0, 1)
    assert rmse(model.predict(X_new), expected) < 0.056
    assert model.nugget_ == pytest.approx(0.09, rel=0.25)


@pytest.mark.filterwarnings("ignore:.*fill value")
def test_rows_without_coordinates_tell_nothing_and_get_the_prior():
    X, y = waves(60)
    masked = np.ma.masked_equal(np.r_[X, [[-999, 1]]], -999)
    model = LocalKriging().fit(masked, np.r_[y, 50])
    assert_allclose(model.predict(X), LocalKriging().fit(X, y).predict(X), atol=1e-6)
    mean, std = model.predict([[np.nan, 1], [1e300, 1]], return_std=True)
    assert_allclose([mean[0], std[0]], [mean[1], std[1]])
    assert std[0] ** 2 > model.sill_ + model.nugget_


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0, 0]], [2]),
        ([[0, 0], [1, 1], [2, 5]], [2, 2, 2]),
        ([[1, 1]] * 3, [1, 2, 3]),
        ([[1, 1]] * 300 + [[2, 2]] * 300, [1, 3] * 300),
    ],
)
@pytest.mark.filterwarnings("ignore:.*deviations are a guess")
def test_labels_without_structure_give_their_mean(X, y):
    mean, std = LocalKriging().fit(X, y).predict([[1, 1], [7, 7]], return_std=True)
    assert_allclose(mean, 2)
    assert np.isfinite(std).all()


def test_a_geometry_is_the_default_position():
    geopandas = pytest.importorskip("geopandas")
    X, y = waves(60)
    points = geopandas.points_from_xy(X[:, 0], X[:, 1])
    frame = geopandas.GeoDataFrame({"other": y[::-1]}, geometry=points, crs=4326)
    model = LocalKriging().fit(frame, y)
    assert_array_equal(model.predict(frame), LocalKriging(latlon=(1, 0)).fit(X, y).predict(X))
    with pytest.raises(ValueError, match="to_crs"):
        model.predict(frame.to_crs(3857))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"columns": ["z"]}, "unknown column 'z'"),
        ({"columns": ["name"]}, "'name' holds text"),
        ({"columns": []}, "no coordinates"),
        ({"columns": ["x", "empty"]}, "no row with a value"),
        ({"columns": ["endless"]}, "infinity in column 'endless'"),
        ({"latlon": ("x",)}, "two columns of degrees"),
        ({"latlon": ("x", "y")}, "Is the pair swapped"),
        ({"columns": ["x"], "n_neighbors": 0}, "n_neighbors"),
        ({"columns": ["x"], "trend": "linear"}, "is no regressor"),
    ],
)
def test_bad_input_is_named(parameters, message):
    X = pd.DataFrame({"x": [100, 101, 102], "y": [1, 2, 3], "name": list("abc")})
    with pytest.raises(ValueError, match=message):
        LocalKriging(**parameters).fit(X.assign(empty=np.nan, endless=np.inf), [1, 2, 4])


def test_a_missing_label_gets_a_remedy_that_kriging_has():
    with pytest.raises(ValueError, match=r"Fit on the rows that have a label\.$"):
        LocalKriging().fit([[0], [1], [2]], [1, np.nan, 2])


@pytest.mark.parametrize(
    ("X", "drift"), [([[0, 0]], None), ([[1, 1]] * 3, None), ([[0, 0], [1, 2]], [0])]
)
def test_too_few_places_are_not_certainty(X, drift):
    with pytest.warns(UserWarning, match="deviations are a guess"):
        model = LocalKriging(drift=drift).fit(X, [3, 5, 4][: len(X)])
    assert model.predict([[7, 7]], return_std=True)[1] > 0.5


def test_errors_that_the_labels_contradict_are_told():
    X, y = waves(200)
    with warnings.catch_warnings(action="error"):
        LocalKriging().fit(X, y, y_std=0.1)
    with pytest.warns(UserWarning, match="y_std is larger than the labels allow"):
        LocalKriging().fit(X, y, y_std=1.0)


@pytest.mark.parametrize("fit_in_single", [False, True])
@pytest.mark.parametrize(
    ("corner", "size", "latlon"), [(50, 10, None), (4e6, 2e4, None), (80, 9, (0, 1))]
)
def test_stations_stay_the_same_in_single_precision(corner, size, latlon, fit_in_single):
    rng, station = np.random.default_rng(0), np.arange(120) % 30
    X = corner + rng.uniform(0, size, (30, 2))[station]
    y = rng.normal(size=30)[station] + rng.normal(0, 0.1, 120)
    seen, new = (X.astype(np.float32), X) if fit_in_single else (X, X.astype(np.float32))
    model = LocalKriging(latlon=latlon).fit(seen, y)
    assert_allclose(model.predict(new, True), model.predict(seen, True), atol=1e-9)
    assert model.predict(X - 1e-3 * size, True)[1].min() > 0.3


@pytest.mark.parametrize("seed", [1, 14, 70])
def test_the_search_passes_bends_and_rough_optima(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (320, 3))
    y = np.sin(3 * X[:, 2]) + rng.normal(0, 0.01, 320)
    assert rmse(LocalKriging().fit(X[:120], y[:120]).predict(X[120:]), y[120:]) < 0.022


def test_a_routing_pipeline_hands_on_errors_and_asks_for_deviations():
    X, y = waves(50)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(FunctionTransformer(), LocalKriging()).fit(X, y, y_std=0.1)
        found = pipeline.predict(X, return_std=True)
    assert_allclose(found, LocalKriging().fit(X, y, y_std=0.1).predict(X, return_std=True))


def test_a_plane_may_have_its_axes_in_different_units():
    (X, y), (X_new, y_new) = waves(120), waves(300, seed=1)
    model = LocalKriging().fit(X * [1, 1000], y)
    assert rmse(model.predict(X_new * [1, 1000]), y_new) < 0.2


def test_a_stiff_trend_is_kriged_without_the_noise_of_its_folds():
    X, y = waves(600, noise=0.03)
    column = np.random.default_rng(1).normal(size=600)
    X, y = np.c_[X, column], y + column
    model = LocalKriging([0, 1], trend=LinearRegression()).fit(X[:150], y[:150])
    assert_allclose(y[:150] - model._kriging.labels.values, model._read_rows(Table(X[:150]))[1])


def test_a_plot_finer_than_single_precision_is_not_snapped_to_its_sites():
    X, y = waves(60)
    X, y, new = np.r_[X, X], np.r_[y, y + 0.01], X + 0.3
    expected = LocalKriging().fit(X, y).predict(new)
    assert_allclose(LocalKriging().fit(X + 5e6, y).predict(new + 5e6), expected, atol=1e-2)
