"""Are means and intervals right however the options are combined? A sweep over made-up tables.

It crosses the kinds of base model, the transformers, y_std, groups and repeated rows, each case
with a seed of its own. A second part gives each transformer a target of which half is zero.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _common import argument_parser, print_table
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer

from ffccrf import FFCCRFRegressor, GaussianKernel, LocalKriging, PredictionColumn

BASES = ("defaults", "ridge", "sensor", "frozen", "frozen in a pipeline", "kriging")
TRANSFORMERS = ("none", "log", "log1p", "sqrt", "Box-Cox")
N_TRAIN, N_TEST, VISITS, COPIES = 450, 1500, 3, 3
# A logarithm takes no zero, so users put a small number in its place.
ALMOST_ZERO = 1e-3


class Case(NamedTuple):
    base: str
    transformer: str
    y_std: bool = False
    groups: bool = False
    repeats: bool = False
    zeros: bool = False


def all_cases() -> Iterator[Case]:
    yield from (Case(*levels) for levels in product(BASES, TRANSFORMERS, *[(False, True)] * 3))
    yield from (Case(*levels, zeros=True) for levels in product(BASES, TRANSFORMERS[1:]))


def make_table(case: Case, n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Any, Any]:
    """Return the columns, the true values and each row's site."""
    site = np.arange(n_rows) // (VISITS if case.groups else 1)
    east, north = rng.uniform(0, 8, (2, n_rows))[:, site]
    size = rng.uniform(-1, 1, n_rows)
    level = 0.5 * np.sin(east) * np.cos(north) + 0.5 * size
    level += rng.normal(0, 0.15, n_rows)[site] + rng.normal(0, 0.15, n_rows)
    truth = 10 * np.exp(level)
    if case.zeros:
        floor = ALMOST_ZERO if case.transformer in ("log", "Box-Cox") else 0
        truth = 100 * np.maximum(truth - 10, 0) + floor
    X = pd.DataFrame({"east": east, "north": north, "size": size})
    if case.base == "sensor":
        X["reading"] = truth * rng.lognormal(0, 0.25, n_rows)
    return X, truth, site


def make_model(case: Case, rng: np.random.Generator) -> FFCCRFRegressor:
    transformer = {"none": None, "Box-Cox": PowerTransformer("box-cox")}.get(
        case.transformer, case.transformer
    )
    if case.base == "defaults":
        return FFCCRFRegressor(transformer=transformer, random_state=0)
    elsewhere, labels, _ = make_table(case, N_TRAIN, rng)
    frozen = FrozenEstimator(PoissonRegressor(solver="newton-cholesky").fit(elsewhere, labels))
    base = {
        "ridge": Ridge(),
        "sensor": PredictionColumn("reading"),
        "frozen": frozen,
        "frozen in a pipeline": make_pipeline(FunctionTransformer(), frozen),
        "kriging": LocalKriging(["east", "north"], trend=Ridge()),
    }[case.base]
    near = GaussianKernel(["east", "north"], 0.5, on="residuals")
    return FFCCRFRegressor(
        [("base", base)], [("near", near)], transformer=transformer, random_state=0
    )


def run_case(case: Case, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    X, y, site = make_table(case, N_TRAIN, rng)
    y_std = rng.uniform(0.5, 4, N_TRAIN) if case.y_std else None
    if y_std is not None:
        y = rng.gamma((y / y_std) ** 2, y_std**2 / y)  # positive, with this mean and deviation
    rows = np.repeat(np.arange(N_TRAIN), COPIES if case.repeats else 1)
    model = make_model(case, rng)
    new, truth, _ = make_table(case, N_TEST, rng)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(
            X.iloc[rows],
            y[rows],
            groups=site[rows] if case.groups else None,
            y_std=None if y_std is None else y_std[rows],
        )
        mean, (low, high) = model.predict(new), model.predict_quantiles(new, [0.05, 0.95]).T
    return case._asdict() | {
        "mean": mean.mean() / truth.mean(),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "warnings": len(caught),
    }


def summarize(name: str, results: pd.DataFrame) -> dict[str, Any]:
    return {
        "cases": name,
        "count": len(results),
        "least mean ratio": results["mean"].min(),
        "greatest mean ratio": results["mean"].max(),
        "coverage": results["coverage"].mean(),
        "least coverage": results["coverage"].min(),
    }


def main() -> None:
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--every", type=int, default=1, help="run only every so many cases")
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed")
    arguments = parser.parse_args()
    # A step that shares no factor with the numbers of levels meets every level.
    cases = list(enumerate(all_cases(), arguments.seed))[
        :: 29 if arguments.quick else arguments.every
    ]
    results = pd.DataFrame([run_case(case, seed) for seed, case in cases])
    positive = results[~results["zeros"]]
    parts = [("all positive", positive), *positive.groupby("base", sort=False)]
    parts += [(f"transformer: {name}", part) for name, part in positive.groupby("transformer")]
    parts += [(name, results[results[name]]) for name in Case._fields[2:] if any(results[name])]
    print_table([summarize(*part) for part in parts], title="Mean over the truth's; 90% intervals")
    is_off = (abs(results["mean"] - 1) > 0.1) | (results["coverage"] < 0.75)
    if len(flagged := results[is_off | (results["warnings"] > 0)]):
        print_table(flagged.to_dict("records"), title="Cases that miss a target, or that warn")


if __name__ == "__main__":
    main()
