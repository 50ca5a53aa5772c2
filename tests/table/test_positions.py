import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shapely import Point, Polygon, contains_xy
from sklearn.dummy import DummyRegressor

from ffccrf import FFCCRFRegressor, GaussianKernel
from ffccrf._base_models.encoder import table_encoder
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
