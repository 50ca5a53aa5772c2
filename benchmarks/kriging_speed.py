"""Time kriging on a map beside krigekit, on scattered rows and on one row; look for seams."""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from _common import argument_parser, coverage, hardware, print_table, rmse
from numpy.typing import NDArray
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from ffccrf import FFCCRFRegressor, LocalKriging

Floats = NDArray[np.float64]

NOISE = 0.1
LABELS_PER_UNIT_AREA = 4
# The map's side, and the number and relative deviation of the clusters that hold half its labels.
SIDE, N_CLUSTERS, CLUSTER_WIDTH = 20, 8, 0.04
PARTS = ("map", "threads", "scattered", "row", "seams")


def surface(X: Floats) -> Floats:
    return np.sin(X[:, 0]) * np.cos(X[:, 1])


def clustered_labels(n_labels: int) -> tuple[Floats, Floats]:
    rng, half = np.random.default_rng(0), n_labels // 2
    X = rng.uniform(0, SIDE, (n_labels, 2))
    centers = rng.uniform(0.1 * SIDE, 0.9 * SIDE, (N_CLUSTERS, 2))
    X[:half] = rng.normal(centers[rng.integers(N_CLUSTERS, size=half)], CLUSTER_WIDTH * SIDE)
    return X, surface(X) + rng.normal(0, NOISE, n_labels)


def pixels(size: int) -> Floats:
    return np.indices((size, size)).reshape(2, -1).T * (SIDE / (size - 1))


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> Any:
    start = clock()
    return work(), clock() - start


def first_call(model: Any, X: Floats) -> Callable[[], Any]:
    """A copy has built no trees or factors yet, so that their time counts as the peer's does."""
    return partial(copy.deepcopy(model).predict, X, return_std=True)


def krigekit_map(X: Floats, y: Floats, grid: Floats, fitted: LocalKriging) -> Any:
    """The peer learns no variogram: it gets an exponential one with our nugget, sill and range."""
    from krigekit import ordinary_kriging

    variogram = {"vtype": "exp", "nugget": fitted.nugget_, "sill": fitted.sill_}
    variogram["a_major"] = gmean(fitted.ranges_)
    return ordinary_kriging(X, y, grid, variogram, nmax=32, nthread=1)


def beside_peer(n_labels: int, grid: Floats) -> Iterator[dict[str, Any]]:
    X, y = clustered_labels(n_labels)
    kriging, defaults = LocalKriging().fit(X, y), FFCCRFRegressor(random_state=0).fit(X, y)
    methods = {
        "krigekit, 32 nearest": partial(krigekit_map, X, y, grid, kriging),
        "LocalKriging": first_call(kriging, grid),
        "FFCCRFRegressor()": first_call(defaults, grid),
    }
    with threadpool_limits(1):
        results = {name: timed(work) for name, work in methods.items()}
    for name, ((mean, _), seconds) in results.items():
        yield {
            "labels": n_labels,
            "method": name,
            "CPU µs a pixel": 1e6 * seconds / len(grid),
            "times as fast": results["krigekit, 32 nearest"][1] / seconds,
            "RMSE": rmse(surface(grid), mean),
        }


def on_two_threads(n_labels: int, grid: Floats, repeats: int) -> dict[str, float]:
    model, best = LocalKriging().fit(*clustered_labels(n_labels)), {1: np.inf, 2: np.inf}
    for n_threads in [*best] * repeats:
        with threadpool_limits({"openmp": n_threads, "blas": 1}):
            seconds = timed(first_call(model, grid), time.perf_counter)[1]
        best[n_threads] = min(best[n_threads], seconds)
    return {"labels": n_labels, "one, s": best[1], "two, s": best[2], "ratio": best[1] / best[2]}


def scattered(n_labels: int, n_rows: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    X = rng.uniform(0, np.sqrt(n_labels / LABELS_PER_UNIT_AREA), (n_labels + n_rows, 2))
    y = surface(X) + rng.normal(0, NOISE, len(X))
    model, fitting = timed(partial(LocalKriging().fit, X[:n_labels], y[:n_labels]))
    (mean, std), predicting = timed(partial(model.predict, X[n_labels:], return_std=True))
    return {
        "labels": n_labels,
        "rows": n_rows,
        "fit, CPU s": fitting,
        "predict with deviations, CPU s": predicting,
        "RMSE": rmse(y[n_labels:], mean),
        "90% coverage": coverage(y[n_labels:], mean, std),
    }


def one_row(n_labels: int) -> dict[str, float]:
    model = LocalKriging().fit(*clustered_labels(n_labels))
    calls = (partial(model.predict, row[None], return_std=True) for row in pixels(12))
    return {"labels": n_labels, "CPU µs": 1e6 * np.median([timed(call)[1] for call in calls])}


def seams(n_labels: int) -> Iterator[dict[str, Any]]:
    """Along a line, a 16 times finer spacing shrinks a slope's steps 16 times, but not a seam."""
    X, y = clustered_labels(n_labels)
    line = np.linspace([0, 0.15 * SIDE], [SIDE, 0.85 * SIDE], 16_001)
    exact, std = LocalKriging(n_neighbors=n_labels).fit(X, y).predict(line[::16], return_std=True)
    for n_neighbors in (None, 32):
        fine = np.array(LocalKriging(n_neighbors=n_neighbors).fit(X, y).predict(line, True))
        coarse = fine[:, ::16]
        shrinkage = np.abs(np.diff(coarse)).max(axis=1) / np.abs(np.diff(fine)).max(axis=1)
        yield {
            "n_neighbors": str(n_neighbors),
            "RMS difference from all labels, in deviations": rmse(exact / std, coarse[0] / std),
            "the mean's largest step shrinks": shrinkage[0],
            "the deviation's": shrinkage[1],
        }


def main() -> None:
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="run only these")
    arguments = parser.parse_args()
    quick = arguments.quick
    parts = arguments.parts or (["scattered"] if quick else PARTS)
    counts, grid = ([700], pixels(30)) if quick else ([300, 2000, 20_000], pixels(500))
    print(f"{hardware()}\n")
    if "map" in parts:
        rows = [row for count in counts for row in beside_peer(count, grid)]
        print_table(rows, title=f"{len(grid)} pixels with deviations, on one thread")
        ratios = np.reshape([row["times as fast"] for row in rows], (len(counts), -1))
        pairs = zip(rows, gmean(ratios), strict=False)
        means = [{"method": row["method"], "times as fast": mean} for row, mean in pairs]
        print_table(means[1:], title="Geometric means")
    if "threads" in parts:
        rows = [on_two_threads(count, grid, 1 if quick else 5) for count in counts]
        print_table(rows, title="LocalKriging on that map: wall-clock time by threads")
    if "scattered" in parts:
        sizes = [(100, 1000)] if quick else [(n, 10**6) for n in (100, 2000, 20_000, 10**6)]
        formats = ["", "", ".2f", ".1f", ".3f", ".3f"]
        print_table([scattered(*size) for size in sizes], title="Scattered rows", floatfmt=formats)
    if "row" in parts:
        print_table(map(one_row, counts), title="One row with its deviation", floatfmt=".0f")
    if "seams" in parts:
        print_table(seams(700 if quick else 6000), title="Along a line across the map")


if __name__ == "__main__":
    main()
