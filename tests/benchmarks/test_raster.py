"""The raster benchmark, and the recipe that users copied from the released manual."""

import sys

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from released_raster_recipe import predict_raster

from ffccrf import FFCCRFRegressor


@pytest.fixture
def lines():
    import raster

    return raster


def one_call(lines, model, raster):
    result = model.predict(lines.table_of(raster)[lines.COLUMNS], return_std=True)
    return np.reshape(result, (2, raster.sizes["y"], raster.sizes["x"]))


def test_a_stored_raster_is_the_result_of_one_call(lines, tmp_path, monkeypatch):
    model = lines.column_model(300, 5.0, neighbors="train")
    raster = lines.scene(41, 20).isel(y=slice(30))
    raster["guess"] = raster["guess"].where(
        (raster["x"] > 50) | (raster["y"] > 50)
    )  # a whole chunk
    expected, sizes, predict = one_call(lines, model, raster), [], FFCCRFRegressor.predict

    def spy(self, X, **options):
        sizes.append(len(X))
        return predict(self, X, **options)

    monkeypatch.setattr(FFCCRFRegressor, "predict", spy)
    with lines.cluster(2, processes=False) as client:
        predict_raster(client, model, raster).to_zarr(tmp_path, consolidated=False)
        written = xr.open_zarr(tmp_path, consolidated=False).compute()
    assert_allclose([written["mean"], written["std"]], expected, rtol=1e-10, equal_nan=False)
    assert written["x"].equals(raster["x"])
    assert sum(sizes) == 30 * 41  # one prediction serves mean and deviation


@pytest.mark.parametrize("neighbors", ["all", "batch"])
def test_an_overlap_removes_the_seams(lines, neighbors, tmp_path):
    model = lines.column_model(300, 3.0, neighbors=neighbors, backend="grid", solver_tol=1e-6)
    raster = lines.scene(53, 25).isel(y=slice(20))  # the last chunk is narrower than the overlap
    mean, std = one_call(lines, model, raster)
    with lines.cluster(1, processes=False) as client:
        cut = predict_raster(client, model, raster).compute()
        predict_raster(client, model, raster, 16).to_zarr(tmp_path, consolidated=False)
        joined = xr.open_zarr(tmp_path, consolidated=False).compute()
    assert (abs(cut["mean"] - mean) / std).max() > 0.1
    assert (abs(joined["mean"] - mean) / std).max() < 0.01


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_raster_benchmark(run_benchmark, table_rows):
    (row,) = table_rows(run_benchmark("raster", "--only", "column", data=False))
    assert float(row["from one call"]) < 1e-6
