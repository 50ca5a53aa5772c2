"""Kriging as GPBoost does it: an exponential covariance by maximum likelihood, a linear trend."""

import numpy as np
import pandas as pd
from _maps_data import Split, in_kilometres
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

MOST_EXACT_ROWS = 1000


def gpboost_kriging(split: Split, X_new: pd.DataFrame) -> tuple[Matrix, Matrix]:
    """Fit, and return the mean and deviation of new labels. Days are kriged one at a time."""
    both, n_train = pd.concat([split.X, X_new], ignore_index=True), len(split.X)
    places = both[split.plane].to_numpy(float)
    if split.plane[0].lower() == "lon":
        places = in_kilometres(places, split.X[split.plane[1]].mean())
    days = both.pop("DATE").to_numpy() if "DATE" in both else np.zeros(len(both))
    design = _design(both.drop(columns=split.plane), n_train)
    mean, std = np.empty((2, len(X_new)))
    for day in np.unique(days[n_train:]):
        train, new = np.flatnonzero(days[:n_train] == day), np.flatnonzero(days[n_train:] == day)
        mean[new], std[new] = _krige(places, design, split.y[train], train, new + n_train)
    return mean, std


def _design(covariates: pd.DataFrame, n_train: int) -> Matrix:
    """Return a constant, the standardised numbers and one-hot text, with gaps as a level."""
    numbers = covariates.select_dtypes("number")
    numbers = (numbers - numbers[:n_train].mean()) / numbers[:n_train].std()
    columns = [np.ones(len(covariates)), *numbers.fillna(0).to_numpy().T]
    for name in covariates.columns.difference(numbers.columns):
        text = covariates[name].fillna("")
        columns += [text == level for level in text[:n_train].unique()[1:]]
    return np.column_stack(columns).astype(float)


def _krige(
    places: Matrix, design: Matrix, y: Matrix, train: NDArray[np.intp], new: NDArray[np.intp]
) -> tuple[Matrix, Matrix]:
    from gpboost import GPModel

    approximation = "vecchia" if len(train) > MOST_EXACT_ROWS else "none"
    model = GPModel(gp_coords=places[train], cov_function="exponential", gp_approx=approximation)
    model.fit(y, X=design[train])
    answer = model.predict(gp_coords_pred=places[new], X_pred=design[new], predict_var=True)
    return answer["mu"], np.sqrt(answer["var"])
