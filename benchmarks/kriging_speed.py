"""Time LocalKriging on scattered labels of a noisy surface, up to a million."""

import time

import numpy as np
from _common import argument_parser, coverage, hardware, print_table, rmse

from ffccrf import LocalKriging

NOISE = 0.1
LABELS_PER_UNIT_AREA = 4


def measure(n_labels: int, n_rows: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    X = rng.uniform(0, np.sqrt(n_labels / LABELS_PER_UNIT_AREA), (n_labels + n_rows, 2))
    y = np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, NOISE, len(X))
    start = time.process_time()
    model = LocalKriging().fit(X[:n_labels], y[:n_labels])
    fitted = time.process_time()
    mean, std = model.predict(X[n_labels:], return_std=True)
    return {
        "labels": n_labels,
        "rows": n_rows,
        "fit, CPU s": fitted - start,
        "predict with deviations, CPU s": time.process_time() - fitted,
        "RMSE": rmse(y[n_labels:], mean),
        "90% coverage": coverage(y[n_labels:], mean, std),
    }


def main() -> None:
    quick = argument_parser(__doc__, data=False).parse_args().quick
    sizes = [(100, 1000)] if quick else [(n, 10**6) for n in (100, 2000, 20_000, 10**6)]
    rows = [measure(*size) for size in sizes]
    print_table(rows, title=hardware(), floatfmt=["", "", ".2f", ".1f", ".3f", ".3f"])


if __name__ == "__main__":
    main()
