"""Time the prediction of a single row under neighbors="train", as the training set grows.

With --defaults, time one row through the default model instead, as the table widens.
"""

from functools import partial

import numpy as np
from _clouds import seconds
from _common import argument_parser, hardware, print_table

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn


def fitted(n_rows: int) -> tuple[FFCCRFRegressor, np.ndarray]:
    """Return a model and new rows. The area grows with the rows, and so does the lattice."""
    rng = np.random.default_rng(0)
    places = rng.uniform(0, np.sqrt(n_rows) / 2, (n_rows + 100, 2))
    y = np.sin(places / 2).prod(axis=1) + rng.normal(0, 0.3, len(places))
    X = np.column_stack([places, y + rng.normal(0, 0.5, len(y))])
    model = FFCCRFRegressor(
        [("sensor", PredictionColumn(2))],
        [("near", GaussianKernel([0, 1], 1.0))],
        neighbors="train",
        objective="pseudo_likelihood",
        random_state=0,
    )
    return model.fit(X[:n_rows], y[:n_rows]), X[n_rows:]


def difference(model: FFCCRFRegressor, new: np.ndarray) -> float:
    """Return how far rows that are predicted singly are from the same rows together."""
    singly = np.hstack([model.predict(row[None], return_std=True) for row in new[:10]])
    return float(np.abs(singly - model.predict(new[:10], return_std=True)).max())


def default_model_ms(n_rows: int, n_columns: int) -> float:
    """Return the median time of one row, on a table whose first two columns are a position."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (n_rows + 30, n_columns))
    y = np.sin(X[:, 0]) * np.cos(X[:, 1]) + 0.3 * X[:, 2] + rng.normal(0, 0.1, len(X))
    model = FFCCRFRegressor(random_state=0).fit(X[:n_rows], y[:n_rows])
    times = [seconds(partial(model.predict, row[None], return_std=True)) for row in X[n_rows:]]
    return 1e3 * float(np.median(times))


def main() -> None:
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--defaults", action="store_true", help="time the default model")
    arguments = parser.parse_args()
    quick = arguments.quick
    if arguments.defaults:
        rows = [
            {"training rows": n, "columns": width, "one row, ms": default_model_ms(n, width)}
            for n, width in ([(60, 3)] if quick else [(2000, 10), (300, 1000)])
        ]
        print_table(rows, title=f"With return_std; {hardware()}", floatfmt=".1f")
        return
    models = {n: fitted(n) for n in ([300, 3000] if quick else [10_000, 100_000, 1_000_000])}
    # The sizes take turns, and each row is new to the caches.
    times = [
        [
            seconds(partial(model.predict, new[[i]], return_std=True))
            for model, new in models.values()
        ]
        for i in range(100)
    ]
    medians = np.median(times, axis=0)
    rows = [
        {"training rows": n, "one row, ms": 1e3 * time, "ratio": time / medians[0]}
        | {"difference from one call": difference(*models[n])}
        for n, time in zip(models, medians, strict=True)
    ]
    print_table(rows, title=f"With return_std; {hardware()}", floatfmt=("", ".2f", ".2f", ".0e"))


if __name__ == "__main__":
    main()
