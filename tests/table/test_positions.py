import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shapely import Point, Polygon, box, contains_xy
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from ffccrf import FFCCRFRegressor, GaussianKernel, LocalKriging
from ffccrf._base_models.encoder import table_encoder
from ffccrf._table.geometry import check_reference_system
from ffccrf._table.positions import Positions, read_positions
from ffccrf._table.table import Table

X, Y, SIZE = np.random.default_rng(0).uniform(0, 6, (3, 150))
LABELS = np.sin(X) * np.cos(Y)
PLAIN = pd.DataFrame({"size": SIZE, "day": pd.date_range("2024-01-01", periods=150)})
AXES = ("geometry.x", "geometry.y")


def places(crs=3857):
    return gpd.GeoDataFrame(PLAIN, geometry=gpd.points_from_xy(X, Y), crs=crs)


@pytest.mark.parametrize(
    ("frame", "coordinates", "expected"),
    [
        (PLAIN, None, None),
        (PLAIN, ["day", 0, "size"], Positions(None, ("size",), ("day",))),
        (PLAIN, "size", Positions(None, ("size",))),
        (np.eye(3), np.array([-1, 0]), Positions(None, (2, 0))),
        (places(), None, Positions(None, AXES)),
        (places(None), None, Positions(None, AXES)),
        (pd.DataFrame(places()), None, Positions(None, AXES)),
        (places(), ["day"], Positions(None, AXES, ("day",))),
        (places(), ["size"], Positions(None, ("size",))),
        (places(), [], Positions()),
        (places(4326), ["geometry", "size"], Positions(AXES[::-1], ("size",))),
        (
            places().assign(b=places().geometry).set_geometry("b"),
            None,
            Positions(None, ("b.x", "b.y")),
        ),
    ],
)
def test_positions(frame, coordinates, expected):
    assert read_positions(Table(frame), coordinates) == expected


def test_the_group_column_is_no_coordinate():
    assert read_positions(Table(PLAIN), ["size", "day"], 1) == Positions(None, ("size",))


def test_a_shape_stands_at_a_point_inside_it():
    bent = Polygon([(0, 0), (9, 0), (9, 1), (1, 1), (1, 9), (0, 9)])
    table = Table(gpd.GeoDataFrame(geometry=[bent, Point(2, 3), None, Point()]))
    points = table.matrix(table.features(), "test")
    assert contains_xy(bent, *points[0])
    assert not bent.contains(bent.centroid)
    assert_array_equal(points[1:], [[2, 3], [np.nan] * 2, [np.nan] * 2])


def test_grads_become_degrees():
    table = Table(gpd.GeoDataFrame(geometry=[Point(10, 50)], crs=4807))
    assert_allclose(table.matrix(table.features(), "test"), [[9, 45]])


def test_the_encoder_finds_a_geometry_without_the_group_column():
    table = Table(places())
    encoder, _ = table_encoder(table, group_position=1)
    assert_array_equal(encoder.fit_transform(table.native(without=1)), np.c_[SIZE, X, Y])


class SeesTheFrame(DummyRegressor):
    def predict(self, X):
        assert list(X) == ["size", "day", "geometry"]
        assert X.crs == 3857
        return super().predict(X)


def model_on(columns, base):
    kernels = [("near", GaussianKernel(list(columns), 0.4))]
    return FFCCRFRegressor([("mean", base)], kernels, objective="squared_error", random_state=0)


@pytest.fixture(scope="module")
def fitted():
    return pickle.loads(pickle.dumps(model_on(AXES, SeesTheFrame()).fit(places(), LABELS)))


def test_a_kernel_reads_the_geometry_and_the_base_model_gets_the_frame(fitted):
    columns = PLAIN.assign(x=X, y=Y)
    expected = model_on("xy", DummyRegressor()).fit(columns, LABELS).predict(columns[:20])
    assert_allclose(fitted.predict(places()[:20]), expected)
    assert fitted.feature_names_in_.tolist() == ["size", "day", "geometry"]
    assert fitted.n_features_in_ == 3


def test_the_defaults_use_the_geometry():
    model = FFCCRFRegressor(cv=2, random_state=0).fit(places()[:120], LABELS[:120])
    assert model.score(places()[120:], LABELS[120:]) > 0.7
    with pytest.raises(ValueError, match="'geometry' held geometries in fit"):
        model.predict(places().to_wkt())


def test_another_reference_system(fitted):
    with pytest.raises(ValueError, match=r"'geometry'.*WGS 84, but in fit.*EPSG:3857.*to_crs"):
        fitted.predict(places().to_crs(4326))
    with pytest.raises(ValueError, match="set_crs"):
        fitted.predict(places(None))
    respelled = places(places().crs.to_wkt())
    assert_allclose(fitted.predict(respelled), fitted.predict(places()))


def test_bad_geometries():
    with pytest.raises(ValueError, match=r"holds geometries. Name.*'geometry.x', 'geometry.y'"):
        model_on(["geometry"], DummyRegressor()).fit(places(), LABELS)
    with pytest.raises(ValueError, match=r"latitudes beyond ±90.*\(longitude, latitude\)"):
        read_positions(Table(gpd.GeoDataFrame(geometry=[Point(35, 139)], crs=4326)), None)


@pytest.mark.parametrize("code", [3035, 31467, 2263, 4326])
@pytest.mark.parametrize("spelling", ["WKT1_ESRI", "WKT1_GDAL"])
def test_a_reference_system_in_any_spelling(code, spelling):
    frame = places(code)
    respelled = frame.set_crs(frame.crs.to_wkt(spelling), allow_override=True)
    check_reference_system(respelled.geometry, frame.crs.srs, "geometry")
    with pytest.raises(ValueError, match="to_crs"):
        check_reference_system(respelled.geometry, "EPSG:3857", "geometry")


def boreholes(z, crs=32633):
    return gpd.GeoDataFrame(geometry=gpd.points_from_xy(X.round(), Y.round(), z), crs=crs)


@pytest.mark.parametrize(
    ("z", "crs", "expected"),
    [
        (SIZE, 32633, Positions(None, (*AXES, "geometry.z"))),
        (SIZE, 4326, Positions(AXES[::-1], ("geometry.z",))),
        (0 * SIZE, 32633, Positions(None, AXES)),  # many files give every point a height of 0
        (np.append(np.nan, SIZE[1:]), 32633, Positions(None, AXES)),
    ],
)
def test_heights_that_differ_are_part_of_the_position(z, crs, expected):
    assert read_positions(Table(boreholes(z, crs)), None) == expected


@pytest.mark.parametrize("model", [LocalKriging(), FFCCRFRegressor(kernels=[], cv=2)])
def test_models_use_the_height_and_tell_its_absence(model):
    frame, y = boreholes(SIZE), np.sin(2 * SIZE) + X.round()
    model.fit(frame[:120], y[:120])
    assert model.score(frame[120:], y[120:]) > 0.97
    with pytest.warns(UserWarning, match=r"had a height \(Z\) in fit"):
        flat = model.predict(boreholes(None))
    assert_allclose(flat, model.predict(boreholes(0 * SIZE + np.median(SIZE[:120]))))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("west", [250, 177, -110])
@pytest.mark.parametrize("form", ["points", "polygons", "pandas", "polars", "array"])
def test_longitudes_mean_the_same_in_either_convention(form, west):
    def table(lon):
        points = gpd.points_from_xy(lon, Y, crs=4326)
        return {
            "points": gpd.GeoDataFrame(geometry=points),
            "polygons": gpd.GeoDataFrame(geometry=box(lon - 0.1, Y - 0.1, lon + 0.1, Y), crs=4326),
            "pandas": pd.DataFrame({"lon": lon, "lat": Y}),
            "polars": pl.DataFrame({"lon": lon, "lat": Y}),
            "array": np.c_[lon, Y],
        }[form]

    if form in ("points", "polygons"):
        model = FFCCRFRegressor(kernels=[], cv=2, neighbors="batch")
    else:
        near = GaussianKernel(latlon=(1, 0), bandwidth=60.0, on="residuals")
        model = FFCCRFRegressor([("ridge", Ridge())], [("near", near)], cv=2)
    lon = west + X
    other = table(lon % 360 if west < 0 else (lon + 180) % 360 - 180)
    before = repr(other)
    model.fit(table(lon), LABELS + X)
    assert_allclose(model.predict(other), model.predict(table(lon)), atol=1e-3)
    assert repr(other) == before
