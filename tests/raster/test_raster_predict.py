"""`ffccrf.raster.predict` gives what one call of the model on the table of pixels gives."""

import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ffccrf
from ffccrf import FFCCRFClassifier, FFCCRFRegressor, GaussianKernel, LocalKriging, PredictionColumn
from ffccrf.raster import predict

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
UTM = pyproj.CRS(32633)
COLUMNS = ["x", "y", "guess"]
CHUNKS = {"y": 5, "x": 9}
lazy_or_not = pytest.mark.parametrize("chunks", [None, CHUNKS], ids=["in memory", "lazy"])


def scene(chunks=None):
    """Return a store as GDAL writes it, whose first variable is the scalar reference system."""
    rng = np.random.default_rng(0)
    raster = xr.Dataset(
        {
            "crs": ((), 0, UTM.to_cf()),
            "guess": (("y", "x"), rng.normal(size=(12, 17)), {"grid_mapping": "crs"}),
            "cover": (("y", "x"), rng.choice(["field", "wood"], (12, 17))),
        },
        {"y": 5e6 - 100.0 * np.arange(12), "x": 5e5 + 100.0 * np.arange(17)},
    )
    return raster if chunks is None else raster.chunk(chunks)


def pixels(raster, dims=("y", "x")):
    return raster.compute().to_dataframe(dims).reset_index()


def labelled(raster=None, dims=("y", "x")):
    table = pixels(scene() if raster is None else raster, dims).sample(80, random_state=0)
    noise = np.random.default_rng(0).normal(0, 0.1, 80)
    return table, table["guess"] + np.sin(table["x"] / 300) + (table["cover"] == "wood") + noise


def field(**options):
    kernels = [("near", GaussianKernel(["x", "y"], 150.0, on="residuals"))]
    return FFCCRFRegressor(
        [("guess", PredictionColumn("guess"))], kernels, random_state=0, **options
    )


@pytest.fixture(scope="module")
def model():
    table, y = labelled()
    return field(neighbors="train").fit(table[COLUMNS], y)


def flat(layer):
    return layer.to_numpy().reshape(*layer.shape[:-2], -1).T


@lazy_or_not
def test_a_regressor_gives_the_result_of_one_call(model, chunks):
    maps = predict(model, scene(chunks), return_std=True, quantiles=[0.1, 0.9])
    table = pixels(scene())[COLUMNS]
    assert_allclose([flat(maps["mean"]), flat(maps["std"])], model.predict(table, return_std=True))
    assert_allclose(flat(maps["quantiles"]), model.predict_quantiles(table, [0.1, 0.9]))
    assert maps["quantiles"].dims == ("quantile", "y", "x")
    assert maps["mean"].chunks == scene(chunks)["guess"].chunks


def test_a_lazy_raster_waits_and_then_predicts_each_pixel_once(model, monkeypatch):
    sizes, original = [], FFCCRFRegressor.predict

    def spy(self, X, **options):
        sizes.append(len(X))
        return original(self, X, **options)

    monkeypatch.setattr(FFCCRFRegressor, "predict", spy)
    maps = predict(model, scene(CHUNKS), return_std=True)
    assert sizes == []
    maps.compute()
    assert sum(sizes) == 12 * 17


def test_a_later_fit_leaves_a_lazy_map_alone():
    table, y = labelled()
    linear = LinearRegression().fit(table[COLUMNS], y)
    expected, maps = predict(linear, scene()), predict(linear, scene(CHUNKS))
    linear.fit(table[COLUMNS], -y)
    xr.testing.assert_allclose(maps.compute(), expected)


@pytest.mark.parametrize("decode_coords", [True, "all"])
def test_the_reference_system_survives_a_store(model, tmp_path, decode_coords):
    scene(CHUNKS).drop_vars("cover").to_zarr(tmp_path / "in", consolidated=False)
    raster = xr.open_zarr(tmp_path / "in", consolidated=False, decode_coords=decode_coords)
    predict(model, raster).astype("float32").to_zarr(tmp_path / "out", consolidated=False)
    written = xr.open_zarr(tmp_path / "out", consolidated=False)
    assert pyproj.CRS.from_cf(written[written["mean"].attrs["grid_mapping"]].attrs) == UTM
    assert_array_equal(written["y"], raster["y"])


@lazy_or_not
def test_dates_text_and_a_time_axis(chunks):
    days = pd.date_range("2020-01-01", periods=3)
    raster = scene(chunks).assign_coords(day=days)
    table, y = labelled(raster, ("day", "y", "x"))
    names = [*COLUMNS, "cover", "day"]
    encoder = make_column_transformer((OneHotEncoder(), ["cover"]), ("passthrough", ["guess"]))
    trend = make_pipeline(encoder, LinearRegression())
    kriging = LocalKriging(["x", "y", "day"], trend=trend).fit(
        table[names], y + table["day"].dt.day
    )
    maps = predict(kriging, raster, quantiles=0.95)
    mean, std = kriging.predict(pixels(raster, ("day", "y", "x"))[names], return_std=True)
    assert maps["mean"].dims == ("day", "y", "x")
    assert_allclose(maps["mean"].to_numpy().ravel(), mean)
    assert_allclose(maps["quantiles"].to_numpy().ravel(), norm.ppf(0.95, mean, std))
    xr.testing.assert_allclose(predict(kriging, raster.isel(day=1))["mean"], maps["mean"][1])


@pytest.mark.parametrize("system", [UTM, "EPSG:4326"], ids=["the same system", "another"])
@pytest.mark.parametrize("kind", ["kriging", "field"])
def test_a_model_of_a_geodataframe(system, kind):
    def frame(table):
        points = geopandas.points_from_xy(table["x"], table["y"], crs=UTM)
        return geopandas.GeoDataFrame(table[["guess"]], geometry=points).to_crs(system)

    table, y = labelled()
    fitted = LocalKriging()
    if kind == "field":
        fitted = FFCCRFRegressor([("kriging", fitted)], [], cv=2, random_state=0)
    fitted.fit(frame(table), y)
    expected = fitted.predict(frame(pixels(scene())))
    assert_allclose(flat(predict(fitted, scene(CHUNKS))["mean"]), expected)
    if system == UTM:
        unstated = scene().drop_vars("crs").rename(x="easting", y="northing")
        assert_allclose(flat(predict(fitted, unstated)["mean"]), expected)
        with pytest.raises(ValueError, match="Name them 'x' and 'y'"):
            predict(fitted, scene().rename(x="across"))


@lazy_or_not
@pytest.mark.parametrize("classes", [["low", "high"], [7, 3]])
def test_a_classifier(chunks, classes):
    table, y = labelled()
    bases = [
        (
            "linear",
            make_pipeline(make_column_transformer(("passthrough", [2])), LogisticRegression()),
        )
    ]
    classifier = FFCCRFClassifier(bases, [], cv=2, random_state=0)
    classifier.fit(table[COLUMNS], np.where(y > 0.5, *classes))
    raster, table = scene(chunks), pixels(scene())[COLUMNS]
    raster["guess"] = raster["guess"].where(raster["y"] < 5e6)
    maps = predict(classifier, raster, return_proba=True)
    assert_array_equal(flat(maps["label"])[17:], classifier.predict(table)[17:])
    assert_allclose(flat(maps["probability"])[17:], classifier.predict_proba(table)[17:])
    assert_array_equal(maps["class"], classifier.classes_)
    assert_array_equal(maps["label"][0], ["" if classes[0] == "low" else np.nan] * 17)
    xr.testing.assert_equal(predict(classifier, raster)["label"], maps["label"])
    with pytest.raises(ValueError, match="return_proba=True"):
        predict(classifier, raster, return_std=True)


@lazy_or_not
@pytest.mark.parametrize("fill", [np.nan, -9999, np.float32(-3.4e38)])
def test_nodata_stays_nodata(model, chunks, fill):
    raster = scene(chunks)
    land = (raster["x"] > 5.01e5) | (raster["y"] < 5e6 - 600)  # the sea takes in a whole chunk
    raster["guess"] = raster["guess"].where(land, fill).assign_attrs(_FillValue=fill)
    maps = predict(model, raster, return_std=True)
    xr.testing.assert_allclose(maps, predict(model, scene(), return_std=True).where(land))
    assert predict(model, raster, nodata=None)["mean"].notnull().all()


def test_nodata_may_need_a_gap_in_every_variable():
    table, y = labelled()
    fitted = field(neighbors="train").fit(table[[*COLUMNS, "cover"]], y)
    raster = scene()
    raster["guess"][:2], raster["cover"][1:3] = np.nan, ""
    for nodata, empty in [("any", [0, 1, 2]), ("all", [1])]:
        mean = predict(fitted, raster, nodata=nodata)["mean"]
        assert_array_equal(np.flatnonzero(mean.isnull().any("x")), empty)


@lazy_or_not
def test_a_model_of_position_alone_takes_the_outline_and_the_chunks(chunks):
    table, y = labelled()
    kriging = LocalKriging().fit(table[["x", "y"]].to_numpy(), y)
    layer = scene(chunks)["guess"].where(lambda guess: guess > -1)
    mean = predict(kriging, layer, columns=["x", "y"])["mean"]
    expected = kriging.predict(pixels(scene())[["x", "y"]].to_numpy())
    assert_allclose(flat(mean), np.where(flat(layer.notnull()), expected, np.nan))
    assert mean.chunks == layer.chunks
    with pytest.raises(ValueError, match=r"Pass columns=\[...\]"):
        predict(kriging, layer)


def test_variables_may_differ_in_order_and_chunks():
    table, y = labelled()
    linear = LinearRegression().fit(table[["guess"]].assign(other=table["guess"] ** 2), y)
    raster = scene().assign(other=scene()["guess"] ** 2)
    mixed = raster.assign(guess=raster["guess"].chunk(CHUNKS), other=raster["other"].T.chunk(4))
    xr.testing.assert_allclose(predict(linear, mixed).compute(), predict(linear, raster))


def test_a_pipeline_keeps_its_last_step_s_quantiles(model):
    piped = predict(make_pipeline("passthrough", model), scene(), quantiles=[0.99])
    xr.testing.assert_allclose(piped, predict(model, scene(), quantiles=[0.99]))


def test_linked_pixels_get_a_warning_and_an_overlap_removes_the_seams():
    table, y = labelled()
    linked = field(neighbors="all", backend="grid", solver_tol=1e-6).fit(table[COLUMNS], y)
    whole, chunked = predict(linked, scene())["mean"], scene({"x": 8, "y": -1})
    with pytest.warns(UserWarning, match="neighbors='train'"):
        cut = abs(predict(linked, chunked)["mean"] - whole).max()
    joined = predict(linked, chunked, overlap=7)["mean"]
    assert abs(joined - whole).max() < 0.1 * cut
    assert joined.chunks == chunked["guess"].chunks
    assert_allclose(predict(linked, chunked, overlap=99)["mean"], whole)


@pytest.mark.parametrize(
    ("raster", "options", "message"),
    [
        (scene().drop_vars("guess"), {}, r"lacks the columns \['guess'\].*raster.assign"),
        (scene(CHUNKS).drop_vars("x"), {}, r"lacks the columns \['x'\]"),
        (scene().isel(x=0, y=0), {}, "expand_dims"),
        (np.zeros((3, 3)), {}, "must be an xarray Dataset"),
        (scene(CHUNKS), {"quantiles": [5, 95]}, "strictly between 0 and 1"),
        (scene(), {"nodata": -9999}, "'any', 'all' or None"),
        (scene(), {"overlap": -1}, "not negative"),
        (scene(), {"overlap": {"day": 1}}, "by dimension"),
        (scene(), {"return_proba": True}, "return_std=True"),
        (scene(), {"columns": ["y", "x", "guess"]}, "raster.rename"),
    ],
)
def test_bad_input_is_refused_at_once(model, raster, options, message):
    with pytest.raises(ValueError, match=message):
        predict(model, raster, **options)


def test_importing_the_package_reaches_raster_without_xarray():
    assert ffccrf.raster.predict is predict
    program = "import sys; sys.modules['xarray'] = sys.modules['dask'] = None; import ffccrf"
    subprocess.run([sys.executable, "-c", f"{program}; ffccrf.raster.predict"], check=True)
