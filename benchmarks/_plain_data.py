"""Tables that have no position, each as several random splits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import dataset_path
from numpy.typing import NDArray
from sklearn.datasets import load_diabetes, make_friedman1, make_friedman2, make_friedman3
from sklearn.model_selection import train_test_split

# Training rows, test rows, training labels, test labels.
Split = list[Any]

TEST_ROWS = 2000


def diabetes(data: Path, seed: int) -> Split:
    return train_test_split(*load_diabetes(return_X_y=True), test_size=0.25, random_state=seed)


def deliveries(data: Path, seed: int) -> Split:
    X = pd.read_csv(dataset_path(data, "deliveries"))
    y = X.pop("time_to_delivery").to_numpy()
    return train_test_split(X, y, test_size=0.25, random_state=seed)


def _friedman(make: Callable[..., Any], noise: float) -> Callable[[Path, int], Split]:
    def split(data: Path, seed: int) -> Split:
        X, y = make(300 + TEST_ROWS, noise=noise, random_state=seed)
        return train_test_split(X, y, train_size=300, shuffle=False)

    return split


def spectra(data: Path, seed: int) -> Split:
    """100 bands of six overlapping absorbers, on a sloping baseline. y is the first's amount."""
    rng, n_rows = np.random.default_rng(seed), 200 + TEST_ROWS
    bands: NDArray[np.float64] = np.linspace(0, 1, 100)
    centres, widths = rng.uniform(0.1, 0.9, (6, 1)), rng.uniform(0.05, 0.2, (6, 1))
    amounts = rng.lognormal(0, 0.4, (n_rows, 6))
    X = amounts @ np.exp(-0.5 * ((bands - centres) / widths) ** 2)
    X += rng.normal(0, 0.3, (n_rows, 2)) @ [np.ones(100), bands] + rng.normal(0, 0.01, X.shape)
    y = amounts[:, 0] + rng.normal(0, 0.05, n_rows)
    return train_test_split(X, y, train_size=200, shuffle=False)


LOADERS = {
    "diabetes": diabetes,
    # The noise has about a third of the signal's deviation in the last two, as in Friedman's paper.
    "friedman1": _friedman(make_friedman1, 1.0),
    "friedman2": _friedman(make_friedman2, 125.0),
    "friedman3": _friedman(make_friedman3, 0.1),
    "deliveries": deliveries,
    "spectra": spectra,
}
