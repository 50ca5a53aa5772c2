"""The compiled lattice against its naive twin and against the Gaussian."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_lattice import NaiveLattice, cloud_of, dense, simplices
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from ffccrf import PermutohedralLattice
from ffccrf._filters.exact import ExactFilter
from ffccrf._filters.lattice import LatticeBackend, _passes, evaluator
from ffccrf._filters.lattice import filter as lattice_filter
from ffccrf._filters.lattice.evaluator import LatticeEvaluator
from ffccrf._filters.lattice.frame import frame_cloud


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize(("d", "limit"), [(1, 0.025), (2, 0.04), (3, 0.055), (5, 0.09), (6, 0.14)])
def test_accuracy(rng, d, limit, offset):
    points, values = rng.normal(size=(3000, d)) + offset, rng.random(3000)
    expected = ExactFilter(cloud_of(points)) @ values
    error = PermutohedralLattice(points) @ values - expected
    assert np.linalg.norm(error) <= limit * np.linalg.norm(expected)


@pytest.mark.parametrize("d", range(1, 17))
@pytest.mark.parametrize("gap", [0, 1e5])
def test_every_dimension_and_key_width_matches_the_twin(rng, d, gap):
    points = rng.normal(scale=2 / d, size=(200, d)) + gap * rng.integers(2, size=(200, 1))
    kernel, twin = PermutohedralLattice(points), NaiveLattice(points)
    expected = twin @ np.eye(200)
    assert kernel.n_vertices == len(twin.numbers)
    assert_allclose(dense(kernel), expected, rtol=1e-12)
    assert_allclose(kernel @ np.ones(200), expected.sum(axis=1), rtol=1e-12)
    assert_allclose(kernel.diagonal(), np.diag(expected), rtol=1e-12)


@given(
    n=st.integers(1, 600),
    d=st.integers(1, 8),
    spread=st.sampled_from([0.0, 0.3, 1.0, 5.0, 1e3]),
    n_channels=st.integers(1, 20),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
)
def test_product_matches_the_twin(n, d, spread, n_channels, dtype, order):
    rng = np.random.default_rng(n)
    points = rng.normal(scale=spread, size=(n, d)).astype(dtype, order=order)
    values = rng.random((n, n_channels))
    assert_allclose(PermutohedralLattice(points) @ values, NaiveLattice(points) @ values, 1e-12)


@pytest.mark.parametrize("d", [1, 3, 8])
def test_sorting_the_vertices_changes_no_sum(rng, monkeypatch, d):
    monkeypatch.setattr(lattice_filter, "_is_scattered", lambda *_: True)
    points, values = rng.normal(scale=8 / d, size=(300, d)), rng.random(300)
    assert_allclose(PermutohedralLattice(points) @ values, NaiveLattice(points) @ values, 1e-12)


def test_more_vertices_than_16_bits_hold(rng, monkeypatch):
    monkeypatch.setattr(lattice_filter, "_is_scattered", lambda *_: True)
    points, values = rng.uniform(0, 330, size=(40_000, 2)), rng.random((40_000, 2))
    kernel, twin = PermutohedralLattice(points), NaiveLattice(points)
    assert kernel.n_vertices == len(twin.numbers) > 2**16
    for lattice in (kernel, pickle.loads(pickle.dumps(kernel))):
        assert_allclose(lattice @ values, twin @ values, rtol=1e-12)
        assert_allclose(lattice @ values[:, 0], twin @ values[:, 0], rtol=1e-12)
    rows = rng.choice(40_000, 8, replace=False)
    units = (np.arange(40_000)[:, None] == rows).astype(float)
    assert_allclose(kernel.diagonal()[rows], np.diag((twin @ units)[rows]), rtol=1e-12)


def test_one_long_chain(rng):
    points, values = np.arange(10_000.0)[:, None] / 2, rng.random(10_000)
    assert_allclose(PermutohedralLattice(points) @ values, NaiveLattice(points) @ values, 1e-12)


@pytest.mark.parametrize("d", [2, 3, 4, 5, 6])
def test_diagonal_where_no_vertex_is_missing(rng, d):
    points = rng.normal(scale=0.8, size=(30_000, d))
    kernel, rows = PermutohedralLattice(points), np.arange(0, 30_000, 1000)
    units = (np.arange(30_000)[:, None] == rows).astype(float)
    assert_allclose(kernel.diagonal()[rows], np.diag((kernel @ units)[rows]), rtol=1e-12)


def test_interpolation_holds_the_barycentric_weights(rng):
    points = rng.normal(size=(300, 3))
    kernel, twin = PermutohedralLattice(points), NaiveLattice(points).splat
    weights = kernel._filter.interpolation()
    assert weights.shape == (300, kernel.n_vertices)
    assert_array_equal(weights.sum(axis=1), 1)
    assert_allclose((weights @ weights.T).toarray(), (twin @ twin.T).toarray())


@pytest.mark.parametrize(("n", "d", "n_channels"), [(600_000, 1, 1), (9000, 3, 3), (9000, 7, 30)])
def test_float32_sums_do_not_drift_on_a_crowded_vertex(rng, n, d, n_channels):
    # Equal terms are the worst case: each addition rounds the same way.
    row = rng.uniform(0.1, 1, n_channels).astype(np.float32)
    kernel = PermutohedralLattice(np.r_[np.zeros((n, d)), np.full((1, d), 99.0)])
    sums = kernel @ np.tile(row, (n + 1, 1))
    assert_allclose(sums[:n:1000], np.outer(n * kernel.diagonal()[:n:1000], row), rtol=4e-6)


@pytest.mark.parametrize("n_channels", [1, 2, 3, 5, 8, 9, 17, 21, 25, 49, 97, 300])
@pytest.mark.parametrize(("n", "d"), [(256, 2), (389, 7)])
def test_every_layout_of_channels_matches_the_twin(rng, n, d, n_channels):
    points, values = rng.normal(size=(n, d)), rng.normal(size=(n, n_channels))
    kernel, twin, scale = PermutohedralLattice(points), NaiveLattice(points), rng.random((n, 1))
    assert_allclose(kernel @ values, twin @ values, atol=1e-12)
    assert_allclose(kernel @ values.astype(np.float32), twin @ values, atol=1e-5)
    out = np.ones_like(values)
    kernel._filter.add_product(values, out, -2.0, scale.ravel())
    assert_allclose(out, 1 - 2 * scale * (twin @ (scale * values)), atol=1e-12)
    splatted = _passes.splat_values(kernel._filter._plan, values)
    assert_allclose(splatted[1:], kernel._filter.interpolation().T @ values, atol=1e-12)


def test_planes_of_channels_match_single_channels_over_several_shards(rng):
    matrix = lattice_filter.LatticeFilter(cloud_of(rng.normal(size=(20_000, 8))))
    values = rng.random((20_000, 19))
    expected = np.column_stack([matrix @ column for column in values.T])
    assert_allclose(matrix @ values, expected, rtol=1e-12)
    assert_allclose(matrix @ values.astype(np.float32), expected, rtol=2e-6)
    splatted = _passes.splat_values(matrix._plan, values)
    assert_allclose(splatted[1:], matrix.interpolation().T @ values, rtol=1e-12)


@pytest.mark.parametrize("size", [1e-28, 1, 1e33])
@pytest.mark.parametrize("n_channels", [1, 3])
def test_float32_keeps_its_range_over_several_shards(rng, n_channels, size):
    kernel = PermutohedralLattice(rng.normal(size=(20_000, 8)))
    values = (size * rng.random((20_000, n_channels))).astype(np.float32)
    assert_allclose(kernel @ values, kernel @ values.astype(float), rtol=2e-6)


def test_a_missing_value_stays_in_its_channel(rng):
    kernel, values = PermutohedralLattice(rng.normal(size=(300, 2))), np.ones((300, 5), np.float32)
    values[:, 0] = np.nan
    assert np.isfinite((kernel @ values)[:, 1:]).all()


def test_a_missing_value_reaches_only_its_neighbours(rng):
    points = rng.normal(size=(300, 2)) + 50 * (np.arange(300) % 2)[:, None]
    values = np.ones(300)
    values[[0, 298]] = np.nan, np.inf
    sums = PermutohedralLattice(points) @ values
    assert np.isnan(sums[0])
    assert np.isfinite(sums[1::2]).all()


@given(d=st.integers(1, 16), exponent=st.integers(0, 8), n_groups=st.integers(1, 5))
def test_keys_are_distinct_out_to_the_frames_reach(d, exponent, n_groups):
    rng = np.random.default_rng(d)
    points = rng.uniform(-1, 1, (50, d)) * 10.0**exponent
    _, frame = frame_cloud(cloud_of(points, np.arange(50) % n_groups))
    corners, _ = simplices(points - frame.centres[np.arange(50) % n_groups])
    assert (np.abs(corners) + 3 <= frame.reach).all()
    cells = rng.integers(-1, 2, (3000, d)) * (frame.reach.astype(int) + 1)
    digits = np.unique(np.column_stack([cells, rng.integers(n_groups, size=3000)]), axis=0)
    keys = frame.origin + digits.astype(np.uint64) @ np.vstack([frame.steps[:d], frame.group_step])
    assert len(np.unique(keys, axis=0)) == len(digits)
    assert keys.any(axis=1).all()


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("gap", [0, 1e7])
def test_evaluator_matches_a_filled_twin(rng, d, gap):
    points, queries = rng.normal(scale=3, size=(2, 150, d)) + gap * (np.arange(150) % 2)[:, None]
    values, queries = rng.random((150, 3)), queries + rng.normal(scale=2, size=(150, d))
    twin = NaiveLattice(points, filled=True)
    sums = LatticeEvaluator(cloud_of(points), values)(cloud_of(queries))
    assert_allclose(sums, twin.interpolation(queries) @ twin.blurred(values), rtol=1e-12)


@pytest.mark.parametrize("d", [4, 5, 8])
def test_evaluator_does_not_depend_on_row_order(rng, d):
    points, values, order = rng.normal(size=(300, d)), rng.random((300, 2)), rng.permutation(300)
    queries = cloud_of(rng.normal(size=(300, d)))
    first = LatticeEvaluator(cloud_of(points), values)
    second = LatticeEvaluator(cloud_of(points[order]), values[order])
    assert_allclose(first(queries), second(queries), rtol=1e-12)


def test_evaluator_stops_growing_at_its_budget(rng, monkeypatch):
    monkeypatch.setattr(evaluator, "VERTEX_BUDGET", 0)
    cloud = cloud_of(rng.uniform(0, 1000, size=(200, 3)))
    evaluate = LatticeEvaluator(cloud, np.ones((200, 1)))
    assert len(evaluate._vertices) <= evaluator.GROWTH_BUDGET * 801
    assert evaluate(cloud).min() > 0.3


@pytest.mark.parametrize("far", [1e10, 1e100, 1.7e308])
def test_too_wide_a_spread_is_refused(far):
    with pytest.raises(ValueError, match=r"spread .* keys"):
        PermutohedralLattice([[-far, 0], [far, 1]])


def test_too_many_dimensions_are_refused():
    with pytest.raises(ValueError, match="1 to 16 dimensions, not 17"):
        PermutohedralLattice(np.zeros((3, 17)))


def test_index_overflow_is_refused_before_the_points_are_read():
    with pytest.raises(ValueError, match="32-bit indices"):
        PermutohedralLattice(np.broadcast_to(np.nan, (2**31, 2)))


@pytest.mark.parametrize(
    ("values", "out", "scale"),
    [
        (np.ones(4), np.ones(4), None),
        (np.ones(3), np.ones((3, 2)), None),
        (np.ones(3), np.ones(3), np.ones(2)),
        (np.ones(3, int), np.ones(3), None),
        (np.ones(6)[::2], np.ones(3), None),
    ],
)
def test_add_product_checks_its_arrays(values, out, scale):
    with pytest.raises(ValueError, match=r"rows of floats|matching shapes|contiguous"):
        PermutohedralLattice(np.eye(3))._filter.add_product(values, out, 1.0, scale)


@pytest.mark.parametrize(
    "use",
    [
        lambda _, table: PermutohedralLattice(table),
        lambda _, table: PermutohedralLattice(list(table)),
        lambda kernel, table: kernel @ table,
        lambda kernel, table: table.T @ kernel,
        lambda kernel, table: kernel.matvec(table[:, 0]),
        lambda kernel, table: kernel.rmatmat(table),
    ],
)
def test_masked_entries_are_refused(use):
    table = np.arange(8.0).reshape(4, 2)
    kernel = PermutohedralLattice(table)
    use(kernel, np.ma.masked_less(table, 0))
    with pytest.raises(ValueError, match="masked entries"):
        use(kernel, np.ma.masked_less(table, 1))


@pytest.mark.parametrize("make", [lattice_filter.LatticeFilter, ExactFilter])
def test_a_sparse_basis_spreads_as_a_dense_one(rng, make):
    matrix = make(cloud_of(rng.normal(size=(200, 3))))
    basis = rng.random((200, 6)) * (rng.random((200, 6)) < 0.05)
    assert_allclose(matrix.spread(csr_array(basis)).toarray(), matrix @ basis, atol=1e-13)


def test_an_anchored_lattice_has_a_vertex_at_the_origin(rng):
    points = rng.normal(size=(200, 3)) + np.array([5.3, -2.1, 0.7])
    anchored = LatticeBackend().anchored().filter(cloud_of(points))
    # Two far corners centre the twin on the origin, and touch no other point.
    twin = NaiveLattice(np.r_[points, np.full((2, 3), 99.0) * [[1], [-1]]])
    assert_allclose(anchored @ np.ones(200), (twin @ np.ones(202))[:200], rtol=1e-12)
