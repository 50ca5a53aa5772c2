"""Time the whole of predict and fit on the paper's two-tone image and on photographs.

The weights are those learned at σ = 25 on bsd_train40. Non-local means and the patches are made
off the clock.
"""

import copy
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _clouds import four_photographs, half_and_half, pydensecrf_readings, pydensecrf_times, seconds
from _common import argument_parser, hardware, picture_path, print_table, psnr
from _denoising_recipe import PATCH, fit_denoiser, paper_table, training_crops
from _memory import added_bytes
from numpy.typing import NDArray
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from ffccrf import FFCCRFRegressor

SIGMA = 25.0


def image_table(side: int, make: Callable = half_and_half) -> tuple[pd.DataFrame, NDArray]:
    clean, noisy = make(side, SIGMA)
    return paper_table(noisy, SIGMA).drop(columns="image"), clean.ravel()


def race(model: FFCCRFRegressor, table: pd.DataFrame, rounds: int) -> dict[str, float]:
    points = table[PATCH].to_numpy() / model.kernels_[0][1].bandwidth
    ours, readings = {1: np.inf, 2: np.inf}, []
    for _ in range(rounds):
        for threads in ours:
            with threadpool_limits(threads):
                ours[threads] = min(ours[threads], seconds(lambda: model.predict(table), 2))
        if find_spec("pydensecrf"):
            readings.append(pydensecrf_readings(points))
    peer_total = np.dot(pydensecrf_times(readings), [1, 10]) if readings else np.nan
    return {
        "One thread, ms": 1e3 * ours[1],
        "Two threads, ms": 1e3 * ours[2],
        "pydensecrf's build and ten passes, ms": 1e3 * peer_total,
        "Two threads over pydensecrf": ours[2] / peer_total,
    }


def against_the_peer(model: FFCCRFRegressor, side: int, rounds: int) -> None:
    table, clean = image_table(side)
    tables = {"two-tone": table, "photographs": image_table(side, four_photographs)[0]}
    rows = [{"Image": name} | race(model, tables[name], rounds) for name in tables]
    print_table(rows, title=f"predict on {side}² pixels", floatfmt=["", ".0f", ".0f", ".0f", ".2f"])
    rows = []
    for tol in (model.solver_tol, 1e-10):
        mean = copy.copy(model).set_params(solver_tol=tol).predict(table)
        rows.append({"solver_tol": tol, "PSNR, dB": psnr(clean, mean.clip(0, 255))})
    print_table(rows, title="The default tolerance against convergence", floatfmt=["g", ".4f"])


def growth(model: FFCCRFRegressor, sides: list[int], rounds: int) -> list[dict[str, float]]:
    """Time predict, and fit with the default objective and variance."""
    learner = FFCCRFRegressor(model.estimators, model.kernels, neighbors="batch", random_state=0)
    rows = []
    for side in sides:
        table, clean = image_table(side)
        # The flat image itself is no fair target: its weights would run to their bound.
        target = clean + np.random.default_rng(1).normal(0, 5, len(clean))
        predict, fit = partial(model.predict, table), partial(learner.fit, table, target)
        rows.append(
            {
                "rows": side**2,
                "predict, s": seconds(predict, rounds),
                "predict, bytes a row": added_bytes(predict) / side**2,
                "fit, s": seconds(fit, min(rounds, 2)),
                "fit, bytes a row": added_bytes(fit) / side**2,
                "fit, steps": learner.n_iter_,
            }
        )
    print_table(rows, title="Growth with the rows", floatfmt=["", ".3f", ".0f", ".2f", ".0f", ""])
    return rows


def plot(rows: list[dict[str, float]], path: Path) -> None:
    figure, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
    sizes = np.array([row["rows"] for row in rows])
    for name in ("fit", "predict"):
        times = np.array([row[f"{name}, s"] for row in rows])
        ax.loglog(sizes, times, "o-", label=name)
    ax.loglog(sizes, times[-1] * sizes / sizes[-1], ":", color="grey", label="linear")
    ax.set(xlabel="rows", ylabel="seconds")
    ax.legend()
    figure.savefig(path, dpi=110)
    plt.close(figure)


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    quick = arguments.quick
    learned = fit_denoiser(training_crops(arguments.data, quick), SIGMA)
    # The same weights, in a model of one image that needs no group column.
    model = clone(learned).set_params(
        group_column=None, optimizer=None, alpha_init=learned.alpha_, beta_init=learned.beta_
    )
    model.fit(*image_table(32))
    print(hardware(), "\n")
    against_the_peer(model, 48 if quick else 1024, rounds=1 if quick else 4)
    rows = growth(model, [32, 64] if quick else [100, 316, 1000, 3162], rounds=1 if quick else 5)
    plot(rows, picture_path(arguments.output, "time_against_rows.png"))


if __name__ == "__main__":
    main()
