"""The native loops of a lattice's factor, against sparse algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from ffccrf._filters import LatticeFactor, PointCloud


def factor_of(n_points, d, spread, seed, n_sweeps=1):
    points = np.random.default_rng(seed).normal(0, spread, (d, n_points))
    return LatticeFactor(PointCloud(tuple(points), (1.0,) * d), n_sweeps)


@settings(max_examples=40)
@given(
    n_points=st.integers(1, 400),
    d=st.integers(1, 6),
    spread=st.sampled_from([0.1, 1, 20]),
    n_sweeps=st.integers(1, 3),
    width=st.sampled_from([(), (1,), (4,), (8,), (11,)]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_the_blur_is_a_product_of_shifts(n_points, d, spread, n_sweeps, width, dtype):
    factor = factor_of(n_points, d, spread, n_points, n_sweeps)
    size, shifts = factor.n_weights, []
    for successors in factor._mesh.successors().T.astype(int):
        linked = np.flatnonzero(successors)
        shifts.append(
            csr_array((np.ones(len(linked)), (linked + 1, successors[linked])), (size,) * 2)
        )
    steps = (shifts + [shift.T for shift in shifts[::-1]] + shifts)[: n_sweeps * (d + 1)]
    weights = np.random.default_rng(0).integers(-2, 3, (size, *width)).astype(dtype)
    given = weights.copy()
    for transposed, matrices in [(False, steps[::-1]), (True, [step.T for step in steps])]:
        expected = weights.astype(np.float64)
        expected[0] = 0
        for matrix in matrices:
            expected += matrix @ expected
        blurred = factor.blur(weights, transposed)
        assert blurred.dtype == dtype
        assert_array_equal(blurred, expected)
    assert_array_equal(weights, given)


@pytest.mark.parametrize(("n_points", "d", "spread"), [(1, 1, 1), (300, 2, 1), (40_000, 5, 9)])
def test_averages_may_take_the_points_in_any_order_or_not_at_all(n_points, d, spread):
    factor, rng = factor_of(n_points, d, spread, 0), np.random.default_rng(1)
    assert (len(factor._mesh._plan.__reduce__()[1][2]) > 1) == (n_points > 300)  # several shards
    starts = np.cumsum([0, 0, 900, 1, 0, 200, 0])
    entries = rng.normal(size=starts[-1]), rng.integers(n_points, size=starts[-1]), starts
    averages = csr_array(entries, (6, n_points))
    averaged = factor.averaged(averages)
    expected = (averages @ factor._mesh.interpolation()).toarray() * factor._scale[1:]
    assert_allclose(averaged.toarray(), np.column_stack([np.zeros(6), expected]), atol=1e-12)
    assert averaged.nnz == csr_array(averaged.tocoo()).nnz  # which merges any repeated entries


def test_arrays_of_another_lattice_are_refused():
    factor = factor_of(50, 2, 1, 0)
    with pytest.raises(ValueError, match="for each vertex"):
        factor.blur(np.ones(factor.n_weights - 1))
    with pytest.raises(ValueError, match="for each point"):
        factor.averaged(csr_array(np.ones((2, 51))))
