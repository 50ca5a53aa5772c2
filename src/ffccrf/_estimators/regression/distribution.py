"""Predicted rows' distributions, read in the units of y: moments, quantiles and draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import gen_batches

from ffccrf._estimators.regression.fitted import LabelScale
from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._gaussian.error_shape import ErrorShape, quadrature
from ffccrf._support.types import Floats, Selection
from ffccrf._table.columns import unmasked

# Moments are averaged over this many rows at a time, which stay in the cache.
_BLOCK_ROWS = 4_096


@dataclass(frozen=True)
class Distribution:
    """A standardised row is ``centre + √(usual + added) · error``, for an error of some shape."""

    centre: Floats
    usual: Floats
    added: Floats | float
    # The predictions by which the shape is chosen.
    level: Floats
    shape: ErrorShape
    scale: LabelScale
    transform: LabelTransform | None

    def moments(self) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation."""
        deviation = self._deviation()
        if self.transform is None:
            return self.scale.restored(self.centre), deviation * self.scale.scale
        (scores, weights), (mean, std) = quadrature(), np.empty((2, len(self.centre)))
        for rows in gen_batches(len(mean), _BLOCK_ROWS):
            values = self._values(scores, deviation, rows)
            mean[rows] = values @ weights
            std[rows] = np.sqrt(np.square(values - mean[rows, None]) @ weights)
        # Extrapolation widens a row, but must not carry its mean up an exponential.
        if len(outside := np.flatnonzero(self.added)):
            usual = np.sqrt(self.usual)
            for block in gen_batches(len(outside), _BLOCK_ROWS):
                mean[outside[block]] = self._values(scores, usual, outside[block]) @ weights
        return mean, std

    def quantiles(self, scores: Floats) -> Floats:
        """Return each row's value at some normal scores: (c,) for all rows, or (n, c)."""
        return self._values(scores, self._deviation(), slice(None))

    def modelled(self, scores: Floats, rows: Selection, deviation: Floats | None = None) -> Floats:
        """Return some rows' values before the transform is undone."""
        deviation = self._deviation() if deviation is None else deviation
        errors = deviation[rows, None] * self.shape.at(scores, self.level[rows])
        return self.scale.restored(self.centre[rows, None] + errors)

    def _deviation(self) -> Floats:
        return np.sqrt(self.usual + self.added)

    def _values(self, scores: Floats, deviation: Floats, rows: Selection) -> Floats:
        values = self.modelled(scores, rows, deviation)
        return values if self.transform is None else self.transform.of_forecasts(values)


def normal_scores(quantiles: ArrayLike) -> Floats:
    shares = np.atleast_1d(unmasked(quantiles))
    is_vector = shares.dtype.kind == "f" and shares.ndim == 1 and len(shares)
    if not (is_vector and ((shares > 0) & (shares < 1)).all()):
        raise ValueError(
            f"quantiles={quantiles!r} is not understood. Pass numbers strictly between 0 and 1, "
            "such as [0.05, 0.5, 0.95]."
        )
    return ndtri(shares.astype(np.float64))
