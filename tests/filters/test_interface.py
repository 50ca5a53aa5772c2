"""What every back end promises."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_lattice import cloud_of, dense, gaussian
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg

from ffccrf._filters import BACKENDS, NonFinitePointsError, PointCloud
from ffccrf._filters.operator import SymmetricOperator, as_cloud


@pytest.fixture(params=[*BACKENDS, "grid on tiles"], scope="module")
def backend(request):
    # Left to itself, the grid keeps many of these small clouds as pairs.
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "grid on tiles":
            patch.setattr("ffccrf._filters.grid.filter._ENTRIES_PER_NODE", 0)
        yield BACKENDS[request.param.split()[0]]


@pytest.fixture(scope="module")
def Filter(backend):
    return lambda points: SymmetricOperator(backend.filter(as_cloud(points)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@given(
    n=st.integers(1, 300),
    d=st.integers(1, 16),
    spread=st.sampled_from([0.0, 0.1, 0.5, 2.0, 1e6]),
    n_groups=st.sampled_from([1, 2, 50]),
    on_grid=st.booleans(),
)
def test_matrix_is_symmetric_non_negative_and_knows_its_diagonal(
    Filter, n, d, spread, n_groups, on_grid
):
    rng = np.random.default_rng(n)
    points = rng.normal(scale=spread, size=(n, d))
    groups = rng.integers(n_groups, size=n)
    kernel = Filter(cloud_of(points.round() if on_grid else points, groups))
    matrix = dense(kernel)
    assert_allclose(matrix, matrix.T, rtol=1e-12)
    assert matrix.min() >= 0
    assert not matrix[groups[:, None] != groups].any()
    assert_allclose(kernel.diagonal(), np.diag(matrix), rtol=1e-13)


@pytest.mark.parametrize("n_channels", [0, 1, 2, 3, 4, 5, 8, 11, 17, 64, 65, 131])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-13)])
def test_channels_are_filtered_apart_and_keep_their_type(Filter, rng, n_channels, dtype, rtol):
    kernel = Filter(rng.normal(size=(300, 3)))
    values = rng.random((300, n_channels)).astype(dtype)
    sums = kernel @ values
    assert (sums.shape, sums.dtype) == (values.shape, dtype)
    for channel, expected in zip(values.T, sums.T, strict=True):
        assert_allclose(kernel @ channel.astype(float), expected, rtol=rtol)


@pytest.mark.parametrize("shape", [(300,), (300, 1), (300, 3), (300, 21)])
@pytest.mark.parametrize("scaled", [False, True])
def test_add_product(Filter, rng, shape, scaled):
    kernel = Filter(rng.normal(size=(300, 2)))
    values, out = rng.random(shape), rng.random(shape)
    scale = rng.random(300) if scaled else np.ones(300)
    values.flags.writeable = scale.flags.writeable = False
    expected = out + 2.5 * (scale[:, None] * dense(kernel) * scale) @ values
    kernel._filter.add_product(values, out, 2.5, scale if scaled else None)
    assert_allclose(out, expected, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 3, 6])
def test_products_with_a_sparse_basis(Filter, backend, rng, d):
    kernel = Filter(cloud_of(rng.normal(size=(300, d)), rng.integers(2, size=300)))
    basis = rng.random((300, 20)) * (rng.random((300, 20)) < 0.1)
    # Apart from the row sums, the grid's back end leaves a preconditioner to the lattice.
    limit = 0.15 if backend is BACKENDS["grid"] and d <= 3 else 1e-13
    for product, expected in [
        (kernel._filter.spread(csr_array(basis)), dense(kernel) @ basis),
        (kernel._filter.project(csr_array(basis)), basis.T @ dense(kernel) @ basis),
    ]:
        assert isinstance(product, csr_array)
        covered = basis.any(axis=1) if len(expected) == len(basis) else slice(None)
        assert_allclose(product.sum(axis=1)[covered], expected.sum(axis=1)[covered], rtol=1e-12)
        assert np.linalg.norm(product.toarray() - expected) <= limit * np.linalg.norm(expected)


@pytest.mark.parametrize("codes", [[0, 1, 2, 3], [9, 0, 4, 2], [7, 10**15, 3, 10**6]])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_group_has_the_sums_that_it_has_alone(Filter, rng, codes, shuffled):
    groups = np.repeat(codes, [1, 400, 2, 150])
    groups = rng.permutation(groups) if shuffled else groups
    points = rng.normal(size=(553, 3)) + 1e9 * (groups == codes[3])[:, None]
    values = rng.random(553)
    sums = Filter(cloud_of(points, groups)) @ values
    for rows in groups == np.array(codes)[:, None]:
        assert_allclose(sums[rows], Filter(points[rows]) @ values[rows], rtol=1e-13)


def test_row_order_changes_only_rounding(Filter, rng):
    points, values, order = rng.normal(size=(700, 4)), rng.random(700), rng.permutation(700)
    assert_allclose(Filter(points[order]) @ values[order], (Filter(points) @ values)[order], 1e-13)


@pytest.mark.parametrize("d", [*range(1, 9), 16])
def test_clusters_a_million_bandwidths_apart_do_not_touch(Filter, rng, d):
    centres = 1e6 * np.vstack([np.zeros(d), np.ones(d), *np.eye(d)[: d * (d > 1)]])
    cluster = np.repeat(np.arange(len(centres)), 10)
    matrix = dense(Filter(centres[cluster] + rng.normal(scale=0.01, size=(len(cluster), d))))
    assert_array_equal(matrix > 0, cluster[:, None] == cluster)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        read_only,
        unaligned,
        lambda array: array.astype(int),
        lambda array: array.astype(">f8"),
        lambda array: array.astype(np.float16),
        lambda array: np.repeat(array, 2, axis=1)[:, ::2],
        lambda array: array[::-1].copy()[::-1],
    ],
)
def test_any_layout_works(Filter, rng, convert):
    points, values = rng.integers(8, size=(2, 300, 3)).astype(float)
    assert_allclose(Filter(convert(points)) @ convert(values), Filter(points) @ values, rtol=1e-13)


def test_cloud_scales_columns_of_mixed_types_and_leaves_them_unchanged(Filter, rng):
    table, single = rng.normal(size=(300, 4)), rng.normal(size=300).astype(np.float32)
    before, values = table.copy(), rng.random(300)
    cloud = PointCloud((table[:, 3], single, table[:, 1]), (2.0, 0.5, 4.0))
    points = np.column_stack([2 * table[:, 3], single / 2, 4 * table[:, 1]])
    assert_allclose(Filter(cloud) @ values, Filter(points) @ values, rtol=1e-12)
    assert_array_equal(table, before)


def test_empty_cloud(Filter, backend):
    cloud = cloud_of(np.empty((0, 2)))
    kernel = Filter(cloud)
    assert (kernel @ np.empty(0)).shape == kernel.diagonal().shape == (0,)
    evaluate = backend.evaluator(cloud, np.empty((0, 2)))
    assert_array_equal(evaluate(cloud_of(np.ones((3, 2)))), np.zeros((3, 2)))
    assert evaluate(cloud).shape == (0, 2)


def test_is_a_scipy_operator(Filter, rng):
    kernel, values = Filter(rng.normal(size=(50, 2))), rng.random(50)
    assert isinstance(kernel, LinearOperator)
    for product in [kernel.T @ values, values @ kernel, kernel.rmatvec(values), kernel(values)]:
        assert_allclose(product, kernel @ values)
    system = 2 * kernel + aslinearoperator(50 * np.eye(50))
    assert_allclose(system @ cg(system, values, rtol=1e-12)[0], values, rtol=1e-8)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_copies_outlive_the_original(Filter, backend, rng, clone):
    cloud, values = cloud_of(rng.normal(size=(300, 3))), rng.random((300, 2))
    kernel, evaluate = Filter(cloud), backend.evaluator(cloud, values)
    sums, evaluated = kernel @ values, evaluate(cloud)
    kernel, evaluate = clone(kernel), clone(evaluate)
    assert_array_equal(kernel @ values, sums)
    assert_array_equal(evaluate(cloud), evaluated)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 150, 299])
@pytest.mark.parametrize("groups", [None, np.arange(300) % 3])
def test_non_finite_points_are_refused(Filter, bad, row, groups):
    points = np.zeros((300, 2))
    points[row, 1] = bad
    with pytest.raises(NonFinitePointsError, match="NaN or infinity"):
        Filter(cloud_of(points, groups))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.ones(3), "shape"),
        (np.ones((3, 2, 2)), "shape"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones((2, 0)), "0 feature"),
        (np.ones((2, 2), complex), "Complex"),
        ([["a", "b"]], "string"),
    ],
)
def test_bad_points_are_refused(Filter, points, message):
    with pytest.raises(ValueError, match=message):
        Filter(points)


@pytest.mark.parametrize("values", [np.ones(4), np.ones((3, 1, 1)), np.ones(3, complex), ["a"] * 3])
def test_bad_values_are_refused(Filter, values):
    with pytest.raises(ValueError, match="values must"):
        Filter(np.eye(3)) @ values


@pytest.mark.parametrize(("d", "limit"), [(1, 0.025), (2, 0.04), (3, 0.055), (4, 0.07), (6, 0.14)])
def test_evaluator_is_close_to_direct_sums(Filter, backend, rng, d, limit):
    points, queries = rng.normal(size=(3000, d)), rng.normal(size=(200, d))
    values = rng.random((3000, 2))
    evaluate = backend.evaluator(cloud_of(points), values)
    for where, expected in [
        (queries, gaussian(queries, points) @ values),
        (points, Filter(points) @ values),
    ]:
        error = np.linalg.norm(evaluate(cloud_of(where)) - expected)
        assert error <= limit * np.linalg.norm(expected)


@pytest.mark.parametrize("last", [4, 10**12])
def test_evaluator_treats_each_query_alone(backend, rng, last):
    points, values = rng.normal(size=(300, 2)), rng.random((300, 3))
    groups = rng.choice([0, 2, last], 300)
    evaluate = backend.evaluator(cloud_of(points, groups), values)
    queries = cloud_of(rng.normal(size=(200, 2)), rng.choice([0, 2, last], 200))
    sums = evaluate(queries)
    assert sums.min() > 0
    for row in range(0, 200, 23):
        assert_allclose(evaluate(queries.take(slice(row, row + 1)))[0], sums[row], rtol=1e-13)
    alone = backend.evaluator(cloud_of(points[groups == 2]), values[groups == 2])
    rows = queries.groups == 2
    assert_allclose(alone(cloud_of(np.column_stack(queries.columns)[rows])), sums[rows], 1e-13)
    unknown = np.array([-1, -7, 1, 3, last + 1, 2**62])
    assert not evaluate(cloud_of(np.zeros((6, 2)), unknown)).any()


def test_evaluator_reads_each_cloud_in_its_own_scales(backend, rng):
    points = rng.normal(size=(50, 2))
    evaluate = backend.evaluator(cloud_of(points), np.ones((50, 1)))
    rescaled = PointCloud((points[:, 0] * 4, points[:, 1]), (0.25, 1.0))
    assert_allclose(evaluate(rescaled), evaluate(cloud_of(points)))
    with pytest.raises(ValueError, match="Expected 2 columns"):
        evaluate(cloud_of(points[:, :1]))


def test_evaluator_gives_zero_far_from_the_points(backend, rng):
    evaluate = backend.evaluator(cloud_of(rng.normal(size=(300, 2))), np.ones((300, 1)))
    far = [np.nan, np.inf, -np.inf, 1e300, 2.0**32, 2.0**48, *np.arange(40.0, 500)]
    for column in np.eye(2, dtype=bool):
        queries = np.where(column, np.array([*far, 0.0])[:, None], 0.0)
        sums = evaluate(cloud_of(queries))
        assert not sums[:-1].any()
        assert sums[-1] > 100
