import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from oracle import make_model, make_table
from released_raster_recipe import predict_raster
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from ffccrf import FFCCRFRegressor
from ffccrf._support.parallel import Runner
from ffccrf._support.threads import thread_count

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def outcome(objective="mean_field", **options):
    (X, y), (new, _) = make_table(1600, n_groups=20), make_table(1200, seed=1, n_groups=20)
    model = make_model(backend="lattice", neighbors="all", variance="calibrated", tol=1e-3, cv=3)
    model.set_params(
        one=Ridge(), objective=objective, optimizer="lbfgs", solver_tol=1e-4, **options
    )
    mean, std = model.fit(X, y).predict(new, return_std=True)
    return np.concatenate([model.alpha_, model.beta_, mean, std])


@pytest.fixture(scope="module")
def client():
    # With no dashboard address Dask still binds port 8787, which another test may hold.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("objective", ["pseudo_likelihood", "likelihood"])
def test_dask_gives_the_result_of_one_process(objective, client):
    expected = outcome(objective)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        result = outcome(objective)
    assert len({task["worker"] for task in stream.data}) == 2
    assert_allclose(result, expected, rtol=1e-9)


def test_the_released_recipe_sends_a_model_to_each_worker_once(client, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import raster

    model = raster.column_model(200, 5.0, neighbors="train")

    class Counted(FFCCRFRegressor):
        def __setstate__(self, state):
            self.__dict__.update(state)
            os.environ["ARRIVALS"] = os.environ.get("ARRIVALS", "") + "+"

        def __getstate__(self):
            return self.__dict__

    model.__class__ = Counted
    predict_raster(client, model, raster.scene(40, 10)).compute()
    assert list(client.run(os.getenv, "ARRIVALS").values()) == ["+", "+"]


@pytest.mark.parametrize("objective", ["mean_field", "squared_error"])
def test_n_jobs_gives_the_result_of_one_process(objective):
    assert_allclose(outcome(objective, n_jobs=2), outcome(objective), rtol=1e-9)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_threads_work_on_the_arguments_themselves(backend):
    lists = [[], [], []]
    with joblib.parallel_config(backend=backend):
        Runner(2).map_in_threads(list.append, [(each, "visited") for each in lists], 3)
    assert lists == [["visited"]] * 3


def test_workers_read_any_view_of_a_memory_map(tmp_path):
    np.save(tmp_path / "table.npy", np.arange(24.0).reshape(4, 6))
    table, changed = (np.load(tmp_path / "table.npy", mmap_mode=mode) for mode in "rc")
    changed[0] = -1
    views = [table.T, table[::-1], table[:, 1], pd.DataFrame(table, copy=False), [table.T], changed]
    received = Runner(2).map(np.array, [(view,) for view in views], len(views))
    for view, copy in zip(views, received, strict=True):
        assert_array_equal(copy, view)


def test_a_limit_reaches_the_processes_of_n_jobs_and_is_lifted_again():
    with joblib.parallel_config(backend="loky", inner_max_num_threads=3):
        for limit, expected in (2, 2), (5, 3):
            with threadpool_limits(limit, "openmp"):
                assert Runner(2).map(thread_count, [(100, 1)] * 4, 4) == [expected] * 4


def test_one_model_serves_several_threads():
    model = make_model(backend="lattice", neighbors="all").fit(*make_table(2000))
    batches = [make_table(300, seed)[0] for seed in range(1, 9)]
    expected = [model.predict(batch, return_std=True) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: model.predict(batch, return_std=True), batches))
    assert_array_equal(results, expected)


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts_after_its_parent_used_threads():
    model = make_model(backend="lattice", solver_tol=1e-4).fit(*make_table(300))
    new, _ = make_table(120_000, seed=1)
    with threadpool_limits(2, "openmp"):
        expected = model.predict(new)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_allclose(pool.apply_async(model.predict, (new,)).get(timeout=120), expected)


ENDLESS_FIT = """
import signal, numpy as np
from ffccrf import *
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).uniform(0, 100, (200_000, 3))
model = FFCCRFRegressor(
    [("base", PredictionColumn(2))], [("near", GaussianKernel([0, 1], 1.0))], solver="jacobi",
    optimizer=None, alpha_init=1e-9, beta_init=1, solver_tol=0, solver_max_iter=10**9,
)
print("fitting", flush=True)
model.fit(X, X[:, 0])
"""


@posix
def test_ctrl_c_ends_a_fit():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS_FIT], **pipes) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
