import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

N_ROWS = 300
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="measures memory in a fork server")


@pytest.fixture
def houses(dataset_file):
    """Write the four tables, with a log price that depends on size and, smoothly, on place."""
    rng = np.random.default_rng(0)
    north, east, size = rng.uniform(size=(3, N_ROWS))
    price = np.exp(12 + size + np.sin(9 * north) * np.cos(9 * east) + rng.normal(0, 0.05, N_ROWS))
    lat, lon = 40 + north / 20, -100 + east / 20
    gaps = np.where(np.arange(N_ROWS) % 50, 0, np.nan)
    text = rng.choice(["a", "b", None], N_ROWS)
    tables = {
        "california_housing": {
            "latitude": 35 + north / 5, "longitude": -120 + east / 5, "size": size + gaps,
            "ocean_proximity": text, "median_house_value": price,
        },
        "king_county": {
            "id": price, "date": "2015-01-01", "lat": lat, "long": lon, "size": size,
            "waterfront": size > 0.9, "price": price,
        },
        "ames": {
            "Order": price, "PID": price, "Latitude": lat + gaps, "Longitude": lon + gaps,
            "size": size, "Alley": text, "SalePrice": price,
        },
        "meuse": {
            "x": 5000 * east, "y": 5000 * north, "size": size, "landuse": text,
            "cadmium": price, "copper": price, "lead": price, "zinc": price,
        },
    }  # fmt: skip
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(dataset_file(name), index=False)
    return np.log(price)


@pytest.fixture
def load(houses, tmp_path):
    from _housing_data import LOADERS

    return lambda name: LOADERS[name](tmp_path)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("california", ["latitude", "longitude", "size"]),
        ("king_county", ["lat", "long", "size", "waterfront"]),
        ("ames", ["Latitude", "Longitude", "size", "Alley"]),
        ("meuse", ["x", "y", "size", "landuse"]),
    ],
)
def test_loaders_follow_the_protocol(load, houses, name, columns):
    table = load(name)
    assert list(table.X) == columns
    np.testing.assert_allclose(table.y, houses)
    expected = train_test_split(np.arange(N_ROWS), test_size=0.2, random_state=0)
    np.testing.assert_array_equal(table.random_splits()[0][1], expected[1])


def test_blocked_folds_share_no_square(load):
    table = load("king_county")
    squares = table.km(table.X) // table.block_km
    for train, test in table.blocked_splits():
        assert not set(map(tuple, squares[train])) & set(map(tuple, squares[test]))


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("auto", "ames"),
        ("no_names", "california"),
        ("train", "king_county"),
        ("fast", "california"),
        ("accurate", "king_county"),
        ("neighbor_trees", "meuse"),
        ("pykrige", "ames"),
        ("gpboost", "ames"),
    ],
)
def test_method_beats_the_mean(load, method, name):
    from _housing_methods import METHODS

    pytest.importorskip(METHODS[method].package)
    table = load(name)
    train, test = (table.rows(index) for index in table.random_splits()[0])
    mean, std = METHODS[method].fit_predict(train, test.X)
    assert np.sqrt(np.mean((mean - test.y) ** 2)) < 0.8 * test.y.std()
    assert (std > 0).all()


@needs_fork
def test_script_prints_each_part(houses, run_benchmark, table_rows):
    printed = run_benchmark("housing", "--sets", "king_county", "--methods", "trees")
    random, blocked, alone, repeated = table_rows(printed)
    assert float(random["RMSE"]) < float(blocked["RMSE"])
    assert float(random["peak MB"]) > 10
    assert float(alone["RMSE"]) < float(random["RMSE"])
    assert repeated["copies"] == "10"


@needs_fork
def test_script_skips_a_method_whose_package_is_missing(houses, run_benchmark, monkeypatch):
    from _housing_methods import METHODS

    monkeypatch.setitem(METHODS, "gpboost", METHODS["gpboost"]._replace(package="not_installed"))
    printed = run_benchmark("housing", "--sets", "no_structure", "--methods", "gpboost")
    assert "Skipping GPBoost: pip install not_installed" in printed


def test_one_row_through_the_default_model(run_benchmark, table_rows):
    (row,) = table_rows(run_benchmark("one_row", "--defaults", data=False))
    assert row["columns"] == "3"
    assert float(row["one row, ms"]) > 0
