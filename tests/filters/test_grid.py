"""What the grid promises beyond the other filters: its accuracy, definiteness and size."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_lattice import cloud_of, dense, gaussian
from numpy.testing import assert_allclose, assert_array_equal
from oracle import make_model, make_table
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from ffccrf import FFCCRFRegressor, PredictionColumn, RegularGrid
from ffccrf._filters import BACKENDS, SpreadError
from ffccrf._filters.grid import filter as grid_filter
from ffccrf._filters.grid import tiles
from ffccrf._filters.grid.filter import GridEvaluator
from ffccrf._filters.grid.stencil import stencils

GRID, LATTICE = BACKENDS["grid"], BACKENDS["lattice"]
SCATTERED = 20.0 * np.arange(40_000).repeat(3).reshape(-1, 3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _on_tiles(monkeypatch):
    """Most clouds here are small enough to be kept as pairs, which one test compares with tiles."""
    monkeypatch.setattr(grid_filter, "_ENTRIES_PER_NODE", 0)


def relative_error(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


def clouds(d, spacing, rng):
    """Yield uniform, clustered and gridded clouds. On the last, all points err alike."""
    width = {1: 100, 2: 30, 3: 12}[d]
    yield rng.uniform(0, width, (400, d))
    yield rng.uniform(0, width, (4, d)).repeat(100, axis=0) + rng.normal(0, 0.3, (400, d))
    pixels = np.indices((round(400 ** (1 / d)),) * d).reshape(d, -1).T
    yield from (step * pixels for step in (0.3, 1.0, spacing, 4 * spacing))


def each_stencil(tol, d, monkeypatch):
    """Make the grid use each spline in turn, whatever it would choose for a cloud."""
    for stencil in stencils(tol, d):
        monkeypatch.setattr(tiles, "cheapest_stencil", lambda *_, chosen=stencil: chosen)
        yield stencil


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3, 1e-6, 1e-9])
def test_zero_mean_sums_are_within_tol(rng, d, tol, monkeypatch):
    for stencil in each_stencil(tol, d, monkeypatch):
        for points in clouds(d, stencil.spacing, rng):
            values = rng.normal(size=len(points))
            values -= values.mean()
            expected = np.exp(-0.5 * cdist(points, points, "sqeuclidean")) @ values
            assert relative_error(RegularGrid(points, tol) @ values, expected) <= tol


@given(
    d=st.integers(1, 3),
    digits=st.sampled_from([1, 1.5, 2, 3, 4, 5, 6]),
    spread=st.sampled_from([0.01, 1.0, 3.0]),
    seed=st.integers(0, 100),
)
def test_entries_are_within_tol_and_the_matrix_is_definite(d, digits, spread, seed):
    points, tol = np.random.default_rng(seed).normal(0, spread, (40, d)), 10.0**-digits
    kernel = RegularGrid(points, tol)
    matrix = dense(kernel)
    assert np.abs(matrix - gaussian(points, points)).max() <= tol
    assert matrix.min() >= 0
    assert np.linalg.eigvalsh(matrix).min() >= -1e-13
    assert_allclose(matrix, matrix.T, rtol=1e-12)
    assert_allclose(kernel.diagonal(), np.diag(matrix), rtol=1e-13)


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3, 1e-5, 1e-8])
def test_the_blur_is_definite_at_every_frequency(tol, monkeypatch):
    for stencil in each_stencil(tol, 1, monkeypatch):
        # Points closer than the nodes, along a line, reach all of the blur's spectrum.
        points = np.arange(300)[:, None] * stencil.spacing / 2
        assert np.linalg.eigvalsh(dense(RegularGrid(points, tol))).min() >= -1e-13


@pytest.mark.parametrize("d", [1, 2, 3])
def test_new_points_are_within_tol_across_and_around_the_tiles(rng, d, monkeypatch):
    monkeypatch.setattr(grid_filter, "_NODES_AT_ONCE", 20_000)
    points, queries = rng.uniform(0, 25, (30, d)), rng.uniform(-8, 33, (2000, d))
    sums = GridEvaluator(cloud_of(points), np.eye(30)[:, :3], 1e-3)(cloud_of(queries))
    assert_allclose(sums, gaussian(queries, points[:3]), atol=1e-3, rtol=0)
    assert sums.min() >= 0


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("tol", [1e-1, 1e-3, 1e-6])
def test_pairs_are_the_same_matrix_as_tiles(rng, d, tol, monkeypatch):
    cloud = cloud_of(rng.uniform(0, 60 / d, (60, d)), rng.choice([3, 4, 9], 60))
    on_tiles = RegularGrid(cloud, tol)
    monkeypatch.setattr(grid_filter, "_ENTRIES_PER_NODE", np.inf)
    as_pairs = RegularGrid(cloud, tol)
    assert on_tiles.n_nodes > as_pairs.n_nodes == 0
    assert_allclose(dense(as_pairs), dense(on_tiles), rtol=1e-12, atol=1e-16)


def test_scattered_points_are_kept_as_pairs_and_dense_ones_are_not(rng, monkeypatch):
    monkeypatch.undo()
    assert_allclose(RegularGrid(SCATTERED) @ np.ones(len(SCATTERED)), 1, atol=1e-3)
    assert RegularGrid(rng.uniform(0, 20, (4000, 3))).n_nodes > 0
    with pytest.raises(SpreadError, match="GiB"):
        RegularGrid(np.vstack([SCATTERED, rng.normal(size=(30_000, 3))]))


def test_only_occupied_space_is_stored(rng):
    points = rng.normal(size=(2000, 3))
    sphere = 60 * points / np.linalg.norm(points, axis=1, keepdims=True)
    kernel, values = RegularGrid(sphere), rng.normal(size=2000)
    assert relative_error(kernel @ values, gaussian(sphere, sphere) @ values) <= 1e-3
    assert kernel.n_nodes < 0.5 * RegularGrid(rng.uniform(-60, 60, (40_000, 3))).n_nodes
    outlier = RegularGrid(np.vstack([points, [1e6, 1e6, 1e6]]))
    assert outlier.n_nodes <= 9 * 16**3


@pytest.mark.parametrize(
    ("points", "tol", "message"),
    [
        (SCATTERED, 1e-3, r"take 1\.2 GiB.*lattice"),
        ([[0.0], [1e9]], 1e-3, r"spread of 1e\+09"),
        ([[0.0], [1e7]], 1e-9, r"spread of 1e\+07"),
        ([[0.0] * 3, [5e7] * 3], 1e-3, r"spread of 5e\+07"),
        ([[-1e308], [1e308]], 1e-3, "spread of inf"),
    ],
)
def test_too_scattered_a_cloud_is_refused(points, tol, message):
    with pytest.raises(SpreadError, match=message):
        RegularGrid(points, tol)


@pytest.mark.parametrize("tol", [0, -1e-3, 1e-10, 0.2, np.nan, True, "1e-3", None, [1e-3]])
def test_bad_tol_is_refused(tol):
    with pytest.raises(ValueError, match="tol must be a number from"):
        RegularGrid(np.eye(2), tol)


def test_four_dimensions_are_refused_and_a_numpy_tol_is_not():
    with pytest.raises(ValueError, match="1 to 3 dimensions, not 4"):
        RegularGrid(np.eye(4))
    assert_allclose(RegularGrid([[0.0]], np.float32(0.1)).diagonal(), 1, atol=0.1)


def test_the_back_end_turns_to_the_lattice_where_the_grid_does_not_fit(rng, monkeypatch):
    monkeypatch.setattr(grid_filter, "MAX_NODES", 0)
    cloud, values = cloud_of(rng.normal(0, 5, (100, 3))), rng.random((100, 2))
    with pytest.warns(UserWarning, match="to the less accurate lattice.*GiB"):
        assert_array_equal(GRID.filter(cloud) @ values, LATTICE.filter(cloud) @ values)
    with pytest.warns(UserWarning, match="to the less accurate lattice.*GiB"):
        evaluate = GRID.evaluator(cloud, values)
    assert_array_equal(evaluate(cloud), LATTICE.evaluator(cloud, values)(cloud))


def test_the_coarse_level_keeps_a_laplacian_definite_and_close(rng):
    cloud, scale = cloud_of(rng.uniform(0, 12, (600, 2))), rng.uniform(0.5, 2, 600)
    kernel, hats = GRID.filter(cloud), GRID.coarse_basis(cloud, 60).toarray()
    hats = hats[:, hats.sum(axis=0) > 0.5]
    basis = scale[:, None] * hats
    degrees = hats.T @ ((scale * (kernel @ scale))[:, None] * hats)
    true, used = degrees - basis.T @ (kernel @ basis), degrees - kernel.project(csr_array(basis))
    ratios = np.linalg.eigvals(np.linalg.solve(true, used)).real
    assert 0.7 < ratios.min() < ratios.max() < 1.3


@pytest.mark.parametrize("neighbors", ["train", "all"])
def test_a_model_on_the_grid_is_the_exact_model(neighbors):
    (X, y), (new, _) = make_table(300), make_table(200, seed=1)
    exact, grid, lattice = (
        make_model(backend=backend, neighbors=neighbors).fit(X, y).predict(new)
        for backend in ("exact", "grid", "lattice")
    )
    assert np.abs(grid - exact).max() < min(1e-3, 0.1 * np.abs(lattice - exact).max())


def test_automatic_kernels_work_on_the_grid(rng, monkeypatch):
    monkeypatch.undo()
    places = rng.uniform(0, 10, (600, 3))
    y = np.sin(places[:, 0]) * np.cos(places[:, 1])
    X = np.column_stack([places, y + rng.normal(0, 0.5, 600)])
    model = FFCCRFRegressor([("guess", PredictionColumn(3))], backend="grid", random_state=0)
    mean, std = model.fit(X[:500], y[:500]).predict(X[500:], return_std=True)
    assert np.std(mean - y[500:]) < 0.25
    assert (std > 0).all()


@pytest.mark.parametrize(("d", "width"), [(1, 5), (2, 200), (3, 20)])
def test_threads_change_no_bit(rng, d, width):
    points, values = rng.uniform(0, width, (100_000, d)), rng.normal(size=(100_000, 2))
    kernel, evaluate = RegularGrid(points), GridEvaluator(cloud_of(points), values, 1e-3)

    def work(n_threads):
        with threadpool_limits(n_threads, "openmp"):
            return kernel @ values, evaluate(cloud_of(points))

    expected = work(1)
    assert_allclose(expected[0], expected[1], atol=1e-10)
    assert relative_error(expected[0][:20], gaussian(points[:20], points) @ values) <= 1e-3
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(work, [2, 5])), [expected] * 2)


FORK_AND_RUN_OUT_OF_MEMORY = """
import os, resource, signal, numpy as np
from ffccrf import RegularGrid
points, ones = np.random.default_rng(0).uniform(0, 40, (30_000, 3)), np.ones(30_000)
expected = RegularGrid(points) @ ones
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
hard = resource.getrlimit(resource.RLIMIT_AS)[1]
for megabytes in [0, 1, 2, 8, 24, 4000]:
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, hard))
    try:
        outcome = np.array_equal(RegularGrid(points) @ ones, expected)
    except MemoryError:
        outcome = "MemoryError"
    resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
    print(outcome)
"""


@pytest.mark.usefixtures("cappable_memory")
def test_a_forked_child_does_not_hang_and_a_failed_allocation_does_not_crash():
    # Otherwise glibc serves requests from memory that it already holds.
    malloc = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    environment = {**os.environ, **malloc, "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", FORK_AND_RUN_OUT_OF_MEMORY]
    outcomes = subprocess.check_output(command, env=environment, text=True, timeout=120).split()
    assert set(outcomes) == {"MemoryError", "True"}
    assert outcomes[-1] == "True"
