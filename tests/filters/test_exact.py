import tracemalloc

import numpy as np
import pytest
from naive_lattice import cloud_of, gaussian
from numpy.testing import assert_allclose

from ffccrf._filters import PointCloud, exact
from ffccrf._filters.exact import ExactFilter


@pytest.mark.parametrize("n_groups", [1, 3, 400])
def test_matrix_is_the_gaussian(n_groups):
    rng = np.random.default_rng(0)
    points, groups = rng.normal(size=(700, 3)), rng.integers(n_groups, size=700)
    expected = gaussian(points, points) * (groups[:, None] == groups)
    assert_allclose(ExactFilter(cloud_of(points, groups)) @ np.eye(700), expected, rtol=1e-12)


def test_a_large_offset_costs_no_accuracy():
    column = np.arange(20.0)
    kernel = ExactFilter(PointCloud((column + 1e15,), (0.3,)))
    assert_allclose(
        kernel @ np.eye(20), gaussian(0.3 * column[:, None], 0.3 * column[:, None]), 1e-12
    )


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(exact, "CACHE_BYTES", 2**20)
    points = np.random.default_rng(0).normal(size=(2000, 1))
    expected = gaussian(points, points).sum(axis=1)
    kernel = ExactFilter(cloud_of(points))
    tracemalloc.start()
    try:
        for _ in range(2):
            assert_allclose(kernel @ np.ones(2000), expected, rtol=1e-12)
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()
