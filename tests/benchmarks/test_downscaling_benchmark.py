"""The downscaling benchmark runs, and its peers keep the cells' means and use the covariates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter


def cube():
    bands = gaussian_filter(np.random.default_rng(0).normal(size=(48, 48, 121)), (2, 2, 0))
    bands[..., 120] = bands[..., 8] + 0.2 * bands[..., 0]
    return bands


def test_downscaling_benchmark(run_benchmark, dataset_file, table_rows):
    np.savez(dataset_file("indian_pines"), cube=cube())
    row, summary = table_rows(run_benchmark("downscaling"))
    assert float(row["downscale"]) < float(row["dissever"])
    assert summary["÷ best peer"] == row["÷ best peer"]


@pytest.mark.parametrize("is_raster", [True, False])
def test_the_peers_keep_the_means_and_beat_flat_cells(is_raster):
    from _downscaling_cases import raster_case
    from _downscaling_peers import Peers

    case = raster_case(cube()[..., 120], cube()[..., [8]], 6)
    case.shape = case.shape if is_raster else None
    peers = Peers(case)
    for name in ["kriging", "dissever", "local_linear", *["joint_bilateral"] * is_raster]:
        fine = getattr(peers, name)()
        assert_allclose(case.averages @ fine, case.values, atol=1e-12)
        assert np.std(fine - case.truth) < 0.6 * np.std(case.values[case.cells] - case.truth)
