"""Threads, forks and failed allocations."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from naive_lattice import cloud_of
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from ffccrf import PermutohedralLattice
from ffccrf._filters import NonFinitePointsError
from ffccrf._filters.lattice.evaluator import LatticeEvaluator
from ffccrf._filters.lattice.storage import threads_for


def run_child(code, **environment):
    prelude = (
        "import numpy as np\nfrom ffccrf import *\nfrom ffccrf._filters import *\n"
        "from ffccrf._filters.lattice.evaluator import LatticeEvaluator\n"
    )
    result = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={**os.environ, "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def every_result(cloud, values):
    kernel = PermutohedralLattice(cloud)
    evaluate = LatticeEvaluator(cloud, values[:, :2])
    interpolated = kernel._filter.interpolation().sum(axis=0)
    sums = [kernel @ values, kernel @ values[:, 0], evaluate(cloud)]
    return [*sums, kernel.diagonal(), np.sort(interpolated)]


@pytest.mark.parametrize(
    ("d", "spread", "n_groups", "gap"),
    [(3, 1, 1, 0), (3, 10, 5, 0), (4, 3, 1, 1e6), (9, 0.3, 1, 0)],
)
def test_thread_counts_agree_and_runs_repeat(d, spread, n_groups, gap):
    rng = np.random.default_rng(0)
    n = 340_000 // (d + 1)
    points = rng.normal(scale=spread, size=(n, d)) + gap * rng.integers(2, size=(n, 1))
    cloud, values = cloud_of(points, rng.integers(n_groups, size=n)), rng.random((n, 3))
    with threadpool_limits(1, "openmp"):
        expected = every_result(cloud, values)
    for n_threads in (2, 5):
        with threadpool_limits(n_threads, "openmp"):
            results = every_result(cloud, values)
            kernel = PermutohedralLattice(cloud)
        for result, single in zip(results, expected, strict=True):
            assert_allclose(result, single, rtol=1e-11)
        with threadpool_limits(1, "openmp"):
            assert_array_equal(kernel @ values, results[0])


def test_any_thread_reports_a_missing_coordinate():
    points = np.zeros((100_000, 2))
    points[-1, 0] = np.nan
    with threadpool_limits(2, "openmp"), pytest.raises(NonFinitePointsError):
        PermutohedralLattice(points)


def test_small_clouds_use_one_thread():
    with threadpool_limits(4, "openmp"):
        assert threads_for(20_000, 4) == 1


def test_python_threads_share_one_lattice():
    rng = np.random.default_rng(0)
    cloud = cloud_of(rng.normal(size=(20_000, 3)))
    kernel = PermutohedralLattice(cloud)
    evaluate = LatticeEvaluator(cloud, np.ones((20_000, 1)))
    inputs = [rng.random((20_000, 1 + index % 9), f"f{4 << index % 2}") for index in range(40)]

    def work(values):
        return np.column_stack([kernel @ values, kernel.diagonal(), evaluate(cloud)])

    with ThreadPoolExecutor(4) as pool:
        for values, result in zip(inputs, list(pool.map(work, inputs)), strict=True):
            assert_array_equal(result, work(values))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_hang():
    code = """
        import os, signal
        points, ones = np.random.default_rng(0).normal(size=(100_000, 5)), np.ones(100_000)
        kernel = PermutohedralLattice(points)
        sums = kernel @ ones
        if os.fork() == 0:
            signal.alarm(60)
            same = np.allclose([kernel @ ones, PermutohedralLattice(points) @ ones], sums)
            os._exit(0 if same and kernel.diagonal().min() > 0 else 1)
        print(os.wait()[1])
    """
    assert run_child(code) == ["0"]


@pytest.mark.usefixtures("cappable_memory")
def test_a_failed_allocation_is_a_memory_error():
    # The cap rises in steps, so that the failure falls in one stage after another.
    code = """
        import resource
        points, ones = np.random.default_rng(0).normal(size=(8, 30_000)), np.ones((30_000, 3))
        cloud = PointCloud(tuple(points), (1.0,) * 8)
        expected = PermutohedralLattice(cloud) @ ones
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        for megabytes in [*range(0, 60, 2), 90, 120, 4000]:
            with open("/proc/self/statm") as file:
                used = int(file.read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, hard))
            try:
                kernel = PermutohedralLattice(cloud)
                sums = kernel @ ones
                kernel.diagonal()
                LatticeEvaluator(cloud, ones)
                outcome = "right" if np.array_equal(sums, expected) else "wrong"
            except MemoryError as error:
                outcome = "native" if "vertices" in str(error) else "numpy"
            resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
            kernel = None
            print(outcome)
    """
    # Otherwise glibc serves requests from memory that it already holds.
    outcomes = run_child(code, MALLOC_ARENA_MAX="1", MALLOC_MMAP_THRESHOLD_="65536")
    assert set(outcomes) == {"native", "numpy", "right"}
    assert outcomes[-1] == "right"
