"""The pool of threads, the limits on it, and what `show_versions` says of them."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import ffccrf
from ffccrf._linalg._vector_ops import dot
from ffccrf._support.threads import thread_count

PLENTY = 10**6


def shown(capsys):
    ffccrf.show_versions()
    return dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_sets_the_number_of_threads(user_api, capsys):
    for limit in 1, 3:
        with threadpool_limits(limit, user_api):
            assert thread_count(PLENTY, 1) == limit
            assert thread_count(5, 2) == min(limit, 2)
            assert shown(capsys)["threads"] == str(limit)


def test_show_versions_names_the_libraries(capsys):
    facts = shown(capsys)
    assert (facts["ffccrf"], facts["numpy"]) == (ffccrf.__version__, np.__version__)
    on_arm = platform.machine().lower() in ("aarch64", "arm64")
    possible = ["left to the compiler", *(["NEON"] if on_arm else ["SSE2", "AVX2"])]
    assert facts["vector instructions"] in possible


def test_loops_from_several_python_threads_do_every_task_once():
    # Whole numbers add up exactly, and uninitialised sums would show a task that was left out.
    vectors = [np.arange(n, dtype=float) for n in range(100_000, 400_000, 40_000)]

    def sums(vector):
        ones = np.ones_like(vector)
        return {dot(vector, sign * ones) * sign for sign in (1, -1) * 10}

    with threadpool_limits(4, "openmp"):
        pool = ThreadPoolExecutor(3, initializer=threadpool_limits, initargs=(4, "openmp"))
        with pool:
            assert list(pool.map(sums, vectors)) == [{vector.sum()} for vector in vectors]


def test_no_loop_is_left_to_openmp():
    # The build has no OpenMP, so such a loop would silently run on one thread.
    sources = list((Path(__file__).parents[2] / "src").rglob("*.pyx"))
    assert sources
    assert [path.name for path in sources if "prange" in path.read_text("utf-8")] == []


def test_a_limit_reaches_the_threads_of_n_jobs():
    code = """if True:
        import joblib
        from threadpoolctl import threadpool_limits
        from ffccrf._support.parallel import Runner
        from ffccrf._support.threads import thread_count

        def counts():
            with joblib.parallel_config(backend="threading"):
                seen = Runner(2).map(thread_count, [(100, 1)] * 4, 4)
            return {*seen, *Runner(2).map_in_threads(thread_count, [(100, 1)] * 4, 4)}

        print(*counts())
        with threadpool_limits(2):
            print(*counts())
        print(*counts())
    """
    environment = {**os.environ, "OMP_NUM_THREADS": "3"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["3", "2", "3"]
