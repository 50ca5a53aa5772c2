"""Compare `refine`, with no settings, with OpenCV's edge-aware filters on 15 tasks.

Each peer gets its best settings for each kind of task, chosen on the truth. The bilateral solver
is left out unless OpenCV was built with Eigen, as conda-forge's is. --quick takes a corner of
each picture.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from time import process_time

import cv2
import numpy as np
import pandas as pd
from _common import argument_parser, hardware, print_table
from _opencv_peers import SMOOTHER_GRID, SOLVER_GRID, bilateral_solver, global_smoother
from _refine_tasks import Task, benchmark_tasks, development_tasks, motorcycle, with_outliers
from joblib import Memory
from numpy.typing import NDArray
from scipy.stats import gmean

from ffccrf.image import refine

Method = Callable[[NDArray, NDArray], NDArray]


def best_settings(peer: Callable[..., NDArray], grid: Sequence[tuple], tasks: list[Task]) -> tuple:
    """Return the settings of least geometric mean error."""
    errors = [[task.error(peer(task.target, task.guide, *s)) for task in tasks] for s in grid]
    return grid[np.argmin(gmean(errors, axis=1))]


def measure(task: Task, methods: dict[str, Method], n_runs: int) -> dict[str, object]:
    """Return each method's RMSE and least CPU time, from runs that take turns."""
    errors, times = {}, {name: [] for name in methods}
    for _ in range(n_runs):
        for name, method in methods.items():
            start = process_time()
            estimate = method(task.target, task.guide)
            times[name].append(process_time() - start)
            errors[name] = task.error(estimate)
    row = {"Task": task.kind, "Picture": task.name, **errors}
    return row | {f"{name} (ms)": 1000 * min(seconds) for name, seconds in times.items()}


def with_settings(peer: Callable[..., NDArray], settings: tuple) -> Method:
    return lambda target, guide: peer(target, guide, *settings)


def corner(task: Task, side: int = 128) -> Task:
    coarse = side * len(task.target) // len(task.guide)
    arrays = (array[:side, :side].copy() for array in (task.guide, task.truth, task.scored))
    return Task(task.kind, task.name, task.target[:coarse, :coarse], *arrays)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--development", action="store_true", help="take the tuning tasks")
    parser.add_argument("--cache", help="a folder in which to keep the peers' best settings")
    args = parser.parse_args()
    tasks = [*development_tasks()] if args.development else [*benchmark_tasks(args.data)]
    if not args.development:
        tasks.append(with_outliers("motorcycle", *motorcycle()))
    if args.quick:
        tasks = [task for task in map(corner, tasks) if np.isfinite(task.target).any()]
    peers = {"Smoother": (global_smoother, SMOOTHER_GRID)}
    with suppress(cv2.error):
        bilateral_solver(np.eye(8), np.eye(8, dtype=np.uint8), *SOLVER_GRID[0])
        peers["Solver"] = (bilateral_solver, SOLVER_GRID)
    tune = Memory(args.cache, verbose=0).cache(best_settings)

    kinds, rows, chosen = [task.kind for task in tasks], [], []
    for kind, group in groupby(sorted(tasks, key=lambda t: kinds.index(t.kind)), lambda t: t.kind):
        alike = list(group)
        settings = {name: tune(peer, grid, alike) for name, (peer, grid) in peers.items()}
        methods = {"refine": partial(refine, robust=kind == "outliers")}
        methods |= {name: with_settings(peers[name][0], s) for name, s in settings.items()}
        rows += [measure(task, methods, n_runs=1 if args.quick else 3) for task in alike]
        chosen.append({"Task": kind, **settings})
    print_table(rows, title=f"RMSE and CPU time; {hardware()}", floatfmt=".2f")
    print_table(chosen, title="The peers' settings")

    table = pd.DataFrame(rows).query("Task != 'outliers'")
    ratios = [
        {
            "refine over": name,
            "RMSE": gmean(table["refine"] / table[name]),
            "Worst RMSE": max(table["refine"] / table[name]),
            "Time": gmean(table["refine (ms)"] / table[f"{name} (ms)"].clip(lower=1e-3)),
        }
        for name in peers
    ]
    print_table(ratios, title="Geometric means, without the outliers", floatfmt=".2f")


if __name__ == "__main__":
    main()
