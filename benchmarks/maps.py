"""Map scattered points with no arguments, beside kriging, and see whether the intervals hold."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _common import argument_parser, coverage, hardware, picture_path, print_table, rmse
from _maps_data import LOADERS, Split, map_grid
from _maps_peer import gpboost_kriging
from joblib import Memory
from numpy.typing import NDArray
from scipy.stats import gmean
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ffccrf import FFCCRFRegressor, LocalKriging

# A fitted method, from new rows to their mean and standard deviation.
Predict = Callable[[pd.DataFrame], Any]

PEER, OURS = "GPBoost kriging", "FFCCRFRegressor()"
# The sets on which a grid joins the call. Those without covariates are drawn too.
GRID_SETS, DRAWN_SETS = ("sic97", "sic2004", "eberg"), ("sic97", "sic2004", "waves")
# The sets of the geometric mean. Each of the others tests one ability.
FIVE_MAPS = ["sic97", "sic2004", "eberg", "croatia_temp_2008", "landsat7_olinda"]


def default_model(split: Split) -> Predict:
    model = FFCCRFRegressor(random_state=0).fit(split.X, split.y, groups=split.groups)
    return lambda X: model.predict(X, return_std=True)


def local_kriging(split: Split) -> Predict:
    """LocalKriging is told what the peer is: the coordinates, and a linear trend in the rest."""
    covariates = split.X.drop(columns=split.plane)
    if "Lat" in split.plane:
        model = LocalKriging(["DATE"], latlon=("Lat", "Lon"))
    elif "elev" in covariates:
        model = LocalKriging(latlon=("lat", "lon"), drift=["elev"])
    elif covariates.empty or "DATE" in covariates:
        model = LocalKriging(list(split.X))
    else:
        numbers = covariates.select_dtypes("number").columns
        design = make_column_transformer(
            (SimpleImputer(), numbers),
            (OneHotEncoder(handle_unknown="ignore"), covariates.columns.difference(numbers)),
        )
        model = LocalKriging(split.plane, trend=make_pipeline(design, LinearRegression()))
    model.fit(split.X, split.y)
    return lambda X: model.predict(X, return_std=True)


def timed_peer(split: Split, X: pd.DataFrame) -> tuple[Any, float]:
    start = time.process_time()
    return gpboost_kriging(split, X), time.process_time() - start


def score(split: Split, answer: Any, seconds: float) -> dict[str, float]:
    return {
        "RMSE": rmse(split.y_test, answer[0]),
        "90% coverage": coverage(split.y_test, *answer),
        "CPU s": seconds,
    }


def beside_grid(split: Split, predict: Predict, size: int) -> dict[str, float]:
    """Say what changes at the test rows when a grid joins the call."""
    alone = predict(split.X_test)
    joined = predict(pd.concat([split.X_test, map_grid(split, size)], ignore_index=True))
    mean, std = (values[: len(split.y_test)] for values in joined)
    return {
        "median change of deviation, %": 100 * np.median(np.abs(std / alone[1] - 1)),
        "90% coverage alone": coverage(split.y_test, *alone),
        "beside the grid": coverage(split.y_test, mean, std),
    }


def draw(maps: dict[str, tuple[Split, dict[str, Any]]], size: int, path: Path) -> None:
    """A row for each set: both means on one colour scale, and both deviations on another."""
    figure = plt.figure(figsize=(11, 2.7 * len(maps)), layout="constrained")
    rows = figure.subplots(len(maps), 4, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, (name, (split, answers)) in zip(rows, maps.items(), strict=True):
        places = pd.concat([split.X, split.X_test])[split.plane]
        extent = tuple(places.agg(["min", "max"]).to_numpy().T.ravel())
        axes[0].set_ylabel(name)
        for part, (title, colours) in enumerate([("mean", "viridis"), ("deviation", "magma")]):
            pair: Iterable[plt.Axes] = axes[2 * part : 2 * part + 2]
            images: NDArray[np.float64] = np.array([answer[part] for answer in answers.values()])
            low, high = np.quantile(images, [0.001, 0.999])
            for ax, method, image in zip(pair, answers, images, strict=True):
                shown = ax.imshow(
                    image.reshape(size, size),
                    colours,
                    vmin=low,
                    vmax=high,
                    origin="lower",
                    extent=extent,
                )
                ax.set_title(f"{method}\n{title}", fontsize=9)
            figure.colorbar(shown, ax=pair, shrink=0.8)
    figure.savefig(path, dpi=100, pil_kwargs={"quality": 90})
    plt.close(figure)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=LOADERS, help="run only these")
    parser.add_argument("--cache", help="a folder that keeps the peer's results for later runs")
    arguments = parser.parse_args()
    size = 30 if arguments.quick else 300
    peer = Memory(arguments.cache, verbose=0).cache(timed_peer)

    scores, grids, maps = [], [], {}
    for name in arguments.sets or (["sic97"] if arguments.quick else LOADERS):
        splits = LOADERS[name](arguments.data)
        for split in splits[: 1 if arguments.quick else None]:
            scores.append({"set": name, "method": PEER, **score(split, *peer(split, split.X_test))})
            fitted = {}
            for method, fit in {"LocalKriging": local_kriging, OURS: default_model}.items():
                start = time.process_time()
                fitted[method] = fit(split)
                answer = fitted[method](split.X_test)
                result = score(split, answer, time.process_time() - start)
                scores.append({"set": name, "method": method, **result})
            if name in GRID_SETS and split is splits[0]:
                grids.append({"set": name, **beside_grid(split, fitted[OURS], size)})
            if name in DRAWN_SETS:
                grid = map_grid(split, size)
                maps[name] = split, {OURS: fitted[OURS](grid), PEER: peer(split, grid)[0]}

    table = pd.DataFrame(scores).groupby(["set", "method"], sort=False).mean()
    table.insert(1, "ratio to kriging", table["RMSE"] / table["RMSE"].xs(PEER, level="method"))
    formats = ["", "", ".4g", ".3f", ".3f", ".1f"]
    title = f"Means over each set's splits; {hardware()}"
    print_table(table.reset_index().to_dict("records"), title=title, floatfmt=formats)
    ratios = table["ratio to kriging"][table.index.isin(FIVE_MAPS, level="set")]
    overall = ratios.groupby("method", sort=False).agg(gmean).rename("geometric mean of the ratios")
    print_table(overall.reset_index().to_dict("records"), title="Over those of the five maps")
    if grids:
        print_table(grids, title=f"{OURS} when a {size}×{size} grid joins the call")
    if maps:
        draw(maps, size, picture_path(arguments.output, "maps.jpg"))


if __name__ == "__main__":
    main()
