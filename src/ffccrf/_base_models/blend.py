"""One prediction from several, which kernels on residuals take their residuals from."""

from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.utils import gen_batches

from ffccrf._base_models.prediction import BasePrediction
from ffccrf._support.types import Floats

_BLOCK_ROWS = 2**16


def fit_blend(predictions: list[BasePrediction], y: Floats) -> Floats:
    """Return the non-negative weights, summing to 1, of the blend with the least squared error."""
    if len(predictions) == 1:
        return np.ones(1)
    # The triangular factor of the errors E has their norms, and grows by one block at a time.
    root: Any = np.empty((0, len(predictions)))
    for rows in gen_batches(len(y), _BLOCK_ROWS):
        root = np.linalg.qr(np.vstack([root, _errors(predictions, y, rows).T]), mode="r")
    root /= np.linalg.norm(root) or 1.0
    # Up to its scale, the minimum of ‖E w‖² + (1 − Σw)² is that of ‖E w‖² on the simplex.
    system = np.vstack([root, np.ones(len(predictions))])
    weights, _ = nnls(system, np.append(np.zeros(len(root)), 1.0))
    return weights / weights.sum()


def _errors(predictions: list[BasePrediction], y: Floats, rows: slice) -> Floats:
    errors = np.array([p.values[rows] - y[rows] for p in predictions])
    present = np.array(
        [np.broadcast_to(p.confidence is None or p.confidence[rows] > 0, errors.shape[1:])
         for p in predictions]
    )  # fmt: skip
    # A missing prediction is stood in for by the row's others.
    typical = np.where(present, errors, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    return np.where(present, errors, typical)


def blend_of(
    predictions: tuple[Floats, ...], confidences: tuple[Floats | None, ...], weights: Floats
) -> Floats:
    """Average the predictions that each row has; with none, it gets the training mean, 0."""
    if len(predictions) == 1:
        return predictions[0]
    total, mass = np.zeros((2, len(predictions[0])))
    # The tiny addition serves a row that has only predictions of weight 0.
    for values, confidence, weight in zip(predictions, confidences, weights + 1e-12, strict=True):
        total += weight * values
        mass += weight if confidence is None else weight * (confidence > 0)
    return np.divide(total, mass, out=total, where=mass > 0)
