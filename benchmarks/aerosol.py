"""Improve satellite retrievals of aerosol optical depth, against AERONET's ground truth.

The table of Ristovski et al. (2013) is not public as far as we could find, so two smaller sets
stand in for it: their Table 1 is imitated here, not reproduced.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _common import argument_parser, coverage, dataset_path, print_table, rmse
from sklearn.base import clone

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

WINDOWS = [f"maiac_aod550_{km}km" for km in (1, 3, 5, 15, 25)]
REFLECTANCES = [f"MOD09_C_{band}" for band in range(8, 15)]


class Task(NamedTuple):
    """Earlier and later years of one set, with the ground truth in the column ``truth``."""

    name: str
    train: pd.DataFrame
    test: pd.DataFrame
    retrieval: str
    observations: list[str]  # the paper's recipe has a kernel on each


def load_maiac(data: Path) -> Task:
    frame = pd.read_csv(dataset_path(data, "aod_maiac_latam"), parse_dates=["time_utc"])
    frame = frame.dropna(subset=WINDOWS[-1]).rename(columns={"aeronet_aod550": "truth"})
    # Two overpasses have a negative uncertainty, which cannot be a measurement.
    frame["maiac_unc_25km"] = frame["maiac_unc_25km"].where(lambda column: column >= 0)
    time = frame["time_utc"].dt
    season = 2 * np.pi * time.day_of_year / 365.25
    frame = frame.assign(
        season_sin=np.sin(season), season_cos=np.cos(season), hour=time.hour + time.minute / 60
    )
    past = time.year <= 2019
    # This set has no reflectances, so what else the overpass records takes their place.
    observations = ["maiac_aod470_25km", "maiac_unc_25km", "hour"]
    return Task("MAIAC", frame[past], frame[~past], WINDOWS[-1], observations)


def load_beijing(data: Path) -> Task:
    raw = pd.read_csv(dataset_path(data, "aod_modis_beijing"))
    frame = raw[REFLECTANCES].assign(truth=raw["aod"], modis=raw["MOD08_C"] / 1000)
    # The sites are under 10 km apart, so a split by row would leak a day's truth.
    past = raw["Year"] <= 2013
    return Task("Beijing", frame[past], frame[~past], "modis", REFLECTANCES)


def _fit(model: FFCCRFRegressor, rows: pd.DataFrame) -> FFCCRFRegressor:
    return clone(model).fit(rows.drop(columns="truth"), rows["truth"])


def correction_recipe(windows: list[str]) -> FFCCRFRegressor:
    """Smooth a site's retrievals in time, and borrow the errors of similar past overpasses."""
    kernels = [
        ("same_day", GaussianKernel(["time_utc"], np.timedelta64(6, "h"))),
        ("same_week", GaussianKernel(["time_utc"], np.timedelta64(3, "D"))),
        ("season", GaussianKernel(["season_sin", "season_cos"], 0.5, on="residuals")),
        ("level", GaussianKernel([WINDOWS[-1]], 0.05, on="residuals")),
        ("time_of_day", GaussianKernel(["hour"], 0.7, on="residuals")),
    ]
    return FFCCRFRegressor(
        [(window.removeprefix("maiac_"), PredictionColumn(window)) for window in windows],
        kernels,
        group_column="site",
        objective="squared_error",
        random_state=0,
    )


def correction_rows(task: Task) -> list[dict[str, Any]]:
    """Score the widest window and all five, each as it is and through the field."""
    X, truth = task.test.drop(columns="truth"), task.test["truth"]
    rows = []
    for name, windows in {"25 km window": WINDOWS[-1:], "five windows": WINDOWS}.items():
        mean, std = _fit(correction_recipe(windows), task.train).predict(X, return_std=True)
        rows.append(
            {
                "input": name,
                "RMSE of their mean": rmse(truth, X[windows].mean(axis=1)),
                "RMSE of FF-CCRF": rmse(truth, mean),
                "90% coverage": coverage(truth, mean, std),
            }
        )
    return rows


def paper_models(task: Task) -> dict[str, FFCCRFRegressor]:
    """Return the paper's recipe: a raw kernel on each observation, one deviation wide."""
    kernels = [
        (f"near_{column}", GaussianKernel([column], task.train[column].std(), normalize=False))
        for column in task.observations
    ]
    estimators = [("retrieval", PredictionColumn(task.retrieval))]
    fast = FFCCRFRegressor(estimators, kernels, neighbors="batch", variance="mean_field")
    exact = clone(fast).set_params(backend="exact", objective="likelihood")
    return {"FF-CCRF": fast, "exact CCRF": exact}


def resampled_row(task: Task, n_resamples: int, n_rows: int) -> dict[str, Any]:
    """Return the RMSE of each method over random subsets of both periods."""
    rng, models, errors = np.random.default_rng(0), paper_models(task), []
    for _ in range(n_resamples):
        train, test = (
            rows.sample(min(n_rows, len(rows)), random_state=rng)
            for rows in (task.train, task.test)
        )
        X = test.drop(columns="truth")
        estimates = {name: _fit(model, train).predict(X) for name, model in models.items()}
        estimates = {"retrieval": X[task.retrieval], **estimates}
        errors.append({name: rmse(test["truth"], mean) for name, mean in estimates.items()})
    table = pd.DataFrame(errors)
    return {
        "set": task.name,
        **{name: f"{values.mean():.4f} ± {values.std():.4f}" for name, values in table.items()},
        "FF-CCRF ÷ exact": table["FF-CCRF"].mean() / table["exact CCRF"].mean(),
    }


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    maiac, beijing = load_maiac(arguments.data), load_beijing(arguments.data)
    print_table(
        correction_rows(maiac),
        title=f"MAIAC: {len(maiac.train)} overpasses to 2019, {len(maiac.test)} after",
        floatfmt=["", ".4f", ".4f", ".3f"],
    )
    n_resamples, n_rows = (2, 100) if arguments.quick else (30, 500)
    print_table(
        [resampled_row(task, n_resamples, n_rows) for task in (maiac, beijing)],
        title=f"The paper's recipe: RMSE over {n_resamples} resamples of {n_rows} rows",
        floatfmt=".4f",
    )


if __name__ == "__main__":
    main()
