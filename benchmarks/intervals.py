"""Check the default model's intervals, quantiles and draws where they are hardest to get right."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import argument_parser, coverage, dataset_path, print_table, rmse
from _housing_data import LOADERS
from scipy.signal import fftconvolve
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import TimeSeriesSplit, train_test_split
from sklearn.neighbors import KNeighborsRegressor

from ffccrf import FFCCRFRegressor, GaussianKernel, GraphKernel, PredictionColumn

Rows = Iterator[dict[str, Any]]
QUICK_ROWS = 400
# The simulated fields are fine rasters, of which both grids and the labels are samples.
FIELD_SIDE, GRID_SIDES, N_LABELS = 150, (30, 150), 150


class Run:
    """The data folder and the size of a run. Seeds other than 0 never see the test rows of 0."""

    def __init__(self, data: Path, quick: bool, seed: int) -> None:
        self.data, self.quick, self.seed = data, quick, seed

    def read(self, name: str, **options: Any) -> pd.DataFrame:
        return pd.read_csv(dataset_path(self.data, name), **options)

    def split(self, X: pd.DataFrame, y: Any, share: float) -> list[Any]:
        parts = train_test_split(X, np.asarray(y), test_size=share, random_state=0)
        if self.seed:
            parts = train_test_split(parts[0], parts[2], test_size=share, random_state=self.seed)
        return [part[:QUICK_ROWS] for part in parts] if self.quick else parts

    def model(self, **options: Any) -> FFCCRFRegressor:
        return FFCCRFRegressor(random_state=self.seed, **options)


def fifths(run: Run) -> Rows:
    """Coverage of the 90% interval, by fifths of the predictions."""
    tables = {name: LOADERS[name](run.data) for name in ("california", "king_county")}
    splits = {name: run.split(table.X, table.y, 0.2) for name, table in tables.items()}
    X = run.read("deliveries")
    splits["deliveries"] = run.split(X, X.pop("time_to_delivery"), 0.25)
    for name, (X, X_test, y, y_test) in splits.items():
        mean, std = run.model().fit(X, y).predict(X_test, return_std=True)
        parts = enumerate(np.array_split(np.argsort(mean), 5), 1)
        held = {f"fifth {k}": coverage(y_test[rows], mean[rows], std[rows]) for k, rows in parts}
        yield {"table": name, "RMSE": rmse(y_test, mean)} | held


def counts(run: Run) -> Rows:
    """Sea birds, mostly zeros: the 5-95% interval, and pinball losses."""
    X = run.read("fulmar")
    X, X_test, y, y_test = run.split(X, X.pop("fulmar"), 0.25)
    shares = [0.05, 0.5, 0.9, 0.95]
    found = {"constant": np.tile(np.quantile(y, shares), (len(y_test), 1))}
    for name in ("log1p", "sqrt", None):
        model = run.model(transformer=name).fit(X, y)
        found[f"transformer={name!r}"] = model.predict_quantiles(X_test, shares)
    for name, quantiles in found.items():
        inside = (quantiles[:, 0] <= y_test) & (y_test <= quantiles[:, -1])
        yield {"quantiles": name, "coverage": inside.mean()} | {
            f"loss at {share}": mean_pinball_loss(y_test, values, alpha=share)
            for share, values in zip(shares[1:], quantiles.T[1:], strict=True)
        }


def prices(run: Run) -> Rows:
    """Raw King County prices with transformer="log", over the test rows' mean price."""
    table = LOADERS["king_county"](run.data)
    X, X_test, y, y_test = run.split(table.X, np.exp(table.y), 0.2)
    model = run.model(transformer="log").fit(X, y)
    low, median, high = model.predict_quantiles(X_test, [0.05, 0.5, 0.95]).T
    yield {
        "means": model.predict(X_test).mean() / y_test.mean(),
        "medians": median.mean() / y_test.mean(),
        "coverage": np.mean((low <= y_test) & (y_test <= high)),
    }


def future(run: Run) -> Rows:
    """Croatia's temperature on the next day, from a station's two days before."""
    frame = run.read("croatia_temp_2008", parse_dates=["DATE"]).drop_duplicates(["NAME", "DATE"])
    for lag in (1, 2):
        before = frame[["NAME", "DATE", "TEMP"]].rename(columns={"TEMP": f"before_{lag}"})
        before["DATE"] += pd.Timedelta(days=lag)
        frame = frame.merge(before)
    frame = frame.dropna().sort_values("DATE", kind="stable")
    X, y = frame.drop(columns=["NAME", "TEMP"]), frame["TEMP"].to_numpy()
    past = (X["DATE"] < "2008-03-15").to_numpy()
    ahead = ~past & (X["DATE"] <= "2008-04-14").to_numpy()
    for cv in (5, TimeSeriesSplit()):
        model = run.model(cv=cv).fit(X[past], y[past])
        with warnings.catch_warnings(record=True, action="always") as caught:
            mean, std = model.predict(X[ahead], return_std=True)
        yield {
            "cv": "shuffled" if cv == 5 else "TimeSeriesSplit",
            "RMSE": rmse(y[ahead], mean),
            "coverage": coverage(y[ahead], mean, std),
            "warns": any("TimeSeriesSplit" in str(warning.message) for warning in caught),
        }


def simulated_field(rng: np.random.Generator) -> np.ndarray:
    """Draw a Gaussian process: white noise under an exponential of a twelfth of the side."""
    reach = FIELD_SIDE // 2
    kernel = np.exp(-12 / FIELD_SIDE * np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]))
    noise = rng.normal(size=(FIELD_SIDE + 2 * reach,) * 2)
    return fftconvolve(noise, kernel / np.linalg.norm(kernel), "valid")


def areas(run: Run) -> Rows:
    """How often the 90% interval of the draws holds the mean of a simulated field."""
    rng, n_fields = np.random.default_rng(run.seed), 2 if run.quick else 100
    held, spreads = np.zeros((2, n_fields, len(GRID_SIDES)))
    for field in range(n_fields):
        truth = simulated_field(rng) + rng.normal(0, 0.2, (FIELD_SIDE,) * 2)
        places = np.divmod(rng.choice(truth.size, N_LABELS, replace=False), FIELD_SIDE)
        model = run.model().fit(np.column_stack(places), truth[places])
        for place, side in enumerate(GRID_SIDES):
            step = FIELD_SIDE // side
            cells = np.indices((side, side)).reshape(2, -1) * step + step // 2
            means = model.sample_y(cells.T, 100, random_state=field).mean(axis=0)
            low, high = np.quantile(means, [0.05, 0.95])
            held[field, place] = low <= truth[*cells].mean() <= high
            spreads[field, place] = means.std()
    for side, hits, spread in zip(GRID_SIDES, held.T, spreads.T, strict=True):
        yield {
            "grid": f"{side}²",
            "fields": n_fields,
            "held": int(hits.sum()),
            "spread": spread.mean(),
        }


def sensors(run: Run) -> Rows:
    """Coverage over a PredictionColumn, by the rows in a call as a multiple of the labels."""

    def sensed(n_rows: int, bias: float) -> tuple[np.ndarray, np.ndarray]:
        u, v = rng.uniform(0, 15, (2, n_rows))
        y = np.sin(u) * np.cos(v) + np.sin(u / 3) + rng.normal(0, 0.2, n_rows)
        error = bias * np.sin(u + v) + rng.normal(0, 0.7 - 0.8 * bias, n_rows)
        return np.column_stack([u, v, y + error]), y

    rng, parts = (
        np.random.default_rng(run.seed),
        ([("sensor", PredictionColumn(2))], [("near", GaussianKernel([0, 1]))]),
    )
    for neighbors in ("all", "batch"):
        for n_labels in (100,) if run.quick else (300, 3000):
            found: dict[float, list[float]] = {0.03: [], 1: [], 30: []}
            for bias in (0.0,) if run.quick else (0.0, 0.0, 0.4, 0.4, 0.7, 0.7):
                model = run.model(neighbors=neighbors, objective="pseudo_likelihood")
                model.set_params(estimators=parts[0], kernels=parts[1]).fit(*sensed(n_labels, bias))
                for multiple, held in found.items():
                    n_rows = int(multiple * n_labels)
                    for X, y in (sensed(n_rows, bias) for _ in range(1 + 200 // n_rows)):
                        held.append(coverage(y, *model.predict(X, return_std=True)))
            yield {"neighbors": neighbors, "labels": n_labels} | {
                f"{multiple}×": np.mean(held) for multiple, held in found.items()
            }


def noisy_labels(run: Run) -> Rows:
    """Half of the labels are five times as noisy. Scores are against labels without that error."""
    rng, n_labels = np.random.default_rng(run.seed), 100 if run.quick else 1000
    X = rng.uniform(0, 10, (n_labels + 2000, 2))
    exact = np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.1, len(X))
    y_std = np.resize([0.1, 0.5], n_labels)
    for given in (None, y_std):
        noise = np.random.default_rng(run.seed + 1).normal(0, y_std)
        model = run.model().fit(X[:n_labels], exact[:n_labels] + noise, y_std=given)
        mean, std = model.predict(X[n_labels:], return_std=True)
        truth = exact[n_labels:]
        yield {
            "y_std": given is not None,
            "RMSE": rmse(truth, mean),
            "coverage": coverage(truth, mean, std),
        }


def uneven_labels(run: Run) -> Rows:
    """Coverage where labels are few, over simulated tables: the mean and the least."""

    def places(layout: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        new = rng.uniform(0, 10, (500, 2))
        if layout == "between clusters":
            return np.repeat(rng.uniform(0, 10, (10, 2)), 15, 0) + rng.normal(
                0, 0.15, (150, 2)
            ), new
        if layout == "25 rows, copied":
            return rng.uniform(0, 10, (25, 2)), new
        dense, sparse = rng.uniform(0, [3, 10], (1200, 2)), rng.uniform([3, 0], 10, (93, 2))
        return np.vstack([dense, sparse]), new[new[:, 0] > 3]

    near = [("near", GaussianKernel([0, 1], 0.4, on="residuals"))]
    models = {
        "ridge and a kernel": run.model(estimators=[("ridge", Ridge())], kernels=near),
        "nearest neighbours": run.model(estimators=[("knn", KNeighborsRegressor())], kernels=[]),
        "the defaults": run.model(),
    }
    for layout in ("beside a dense part", "between clusters", "25 rows, copied"):
        row = {"layout": layout}
        for name, model in models.items():
            held = []
            for seed in range(1 if run.quick else 6):
                rng = np.random.default_rng([run.seed, seed])
                X, new = places(layout, rng)
                y, truth = (rng.normal(np.sin(u) * np.cos(v), 0.1) for u, v in (X.T, new.T))
                rows = np.repeat(np.arange(len(y)), 12 if "copied" in layout else 1)
                held.append(coverage(truth, *model.fit(X[rows], y[rows]).predict(new, True)))
            row[name] = f"{np.mean(held):.2f} ({min(held):.2f})"
        yield row


def rates(run: Run) -> Rows:
    """Rates of disease in 400 simulated districts, against the true rates."""
    rng, places = np.random.default_rng(run.seed), np.indices((20, 20)).reshape(2, -1).T
    borders = GraphKernel((np.abs(places[:, None] - places).sum(axis=2) == 1) * 1.0, 0)
    model = run.model(estimators=[("mean", DummyRegressor())], kernels=[("borders", borders)])
    X, pattern = np.arange(400)[:, None], 0.5 * np.sin(places[:, 0] / 3) * np.cos(places[:, 1] / 3)
    scores: dict[str, list[tuple[float, float]]] = {}
    for _ in range(1 if run.quick else 10):
        people, rate = rng.lognormal(1, 1.2, 400), 2 * np.exp(rng.normal(pattern, 0.2))
        y, y_std = rng.poisson(rate * people) / people, np.sqrt(2 / people)
        model.fit(X, y, y_std=y_std)
        found = {
            "the labels": (y, y_std),
            "predict": model.predict(X, return_std=True),
            "smoothed_": (model.smoothed_, model.smoothed_std_),
        }
        for name, (mean, std) in found.items():
            scores.setdefault(name, []).append((rmse(rate, mean), coverage(rate, mean, std)))
    for name, pairs in scores.items():
        yield {"estimate": name} | dict(zip(("RMSE", "coverage"), np.mean(pairs, 0), strict=True))


PARTS: list[Callable[[Run], Rows]] = [
    *(fifths, counts, prices, future, areas, sensors),
    *(noisy_labels, uneven_labels, rates),
]


def main() -> None:
    parser, parts = argument_parser(__doc__), {part.__name__: part for part in PARTS}
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--seed", type=int, default=0, help="any but 0 splits the training rows again"
    )
    arguments = parser.parse_args()
    run = Run(arguments.data, arguments.quick, arguments.seed)
    for name in arguments.parts:
        print_table(parts[name](run), title=parts[name].__doc__ or "")


if __name__ == "__main__":
    main()
