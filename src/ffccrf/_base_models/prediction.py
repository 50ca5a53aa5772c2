"""What a base model says of some rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ffccrf._linalg.operator import per_row
from ffccrf._support.types import Floats


@dataclass(frozen=True)
class BasePrediction:
    """`values` are (n,) or (n, c), and NaN where there are none. No confidence means 1.

    `variance` is the model's own estimate of its squared error, if it has one.
    """

    values: Floats
    confidence: Floats | None
    variance: Floats | None = None

    @classmethod
    def of(cls, values: Floats, confidence: Floats | None = None) -> Self:
        if confidence is not None and not confidence.all():
            # What has no confidence is no prediction, also to a kernel that uses it as a column.
            values = np.where(per_row(confidence, values) == 0, np.nan, values)
        missing = np.isnan(values if values.ndim == 1 else values.sum(axis=1))
        if missing.any():
            confidence = np.where(missing, 0.0, 1.0 if confidence is None else confidence)
        return cls(values, confidence)

    def stacked(self) -> Floats:
        """Return the values and the variance, NaN if there is none, as one array for the folds."""
        variance = np.full_like(self.values, np.nan) if self.variance is None else self.variance
        return np.stack([self.values, variance], axis=1)

    @classmethod
    def unstacked(cls, stacked: Floats) -> Self:
        values, variance = stacked[:, 0].copy(), stacked[:, 1].copy()
        return replace(cls.of(values), variance=None if np.isnan(variance).all() else variance)
