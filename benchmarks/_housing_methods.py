"""The methods of the housing benchmark, and how one is measured."""

import importlib
import multiprocessing
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import _housing_peers as peers
import _housing_recipes as recipes
import pandas as pd
from _common import coverage, gaussian_nll, rmse
from _housing_data import LOADERS, Prediction, Split, Table
from threadpoolctl import threadpool_limits


class Method(NamedTuple):
    label: str
    fit_predict: Callable[[Table, pd.DataFrame], Prediction]
    package: str = "sklearn"  # what it imports on first use
    sets: Collection[str] = tuple(LOADERS)


LARGE = tuple(recipes.KERNELS)
METHODS = {
    "auto": Method("FF-CCRF, no arguments", recipes.no_arguments),
    "no_names": Method("FF-CCRF, no column names", recipes.no_names, sets=LARGE),
    "train": Method(
        'FF-CCRF, neighbors="train"', partial(recipes.no_arguments, neighbors="train"), sets=LARGE
    ),
    "fast": Method("FF-CCRF, fast recipe", recipes.fast_recipe, "lightgbm", LARGE),
    "accurate": Method("FF-CCRF, accurate recipe", recipes.accurate_recipe, "lightgbm", LARGE),
    "trees": Method("default trees", peers.default_trees),
    "neighbor_trees": Method("trees with neighbours' labels", peers.neighbor_trees),
    "pykrige": Method("trees and PyKrige", peers.regression_kriging, "pykrige"),
    "gpboost": Method("GPBoost", peers.gp_boosting, "gpboost"),
}


def measure(method: Method, table: Table, splits: list[Split]) -> dict[str, float]:
    """Return the mean scores and time over the splits, and the peak memory, of a fresh process."""
    # A spawned process would inherit this one's record of peak memory; a fork server's does not.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ffccrf", "pandas"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(_measure_here, method, table, splits).result()


def _measure_here(method: Method, table: Table, splits: list[Split]) -> dict[str, float]:
    import resource  # not on Windows, where the tests import this file too

    importlib.import_module(method.package)  # before the clock starts
    scores = []
    with threadpool_limits(1):
        for train, test in splits:
            known, new = table.rows(train), table.rows(test)
            start = time.process_time()
            mean, std = method.fit_predict(known, new.X)
            seconds = time.process_time() - start
            scores.append(
                {
                    "RMSE": rmse(new.y, mean),
                    "NLL": gaussian_nll(new.y, mean, std),
                    "90% coverage": coverage(new.y, mean, std),
                    "CPU s": seconds,
                }
            )
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    return {**pd.DataFrame(scores).mean(), "peak MB": peak / 1e6}
