"""What a base model says of some rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ffccrf._support.types import Floats


@dataclass(frozen=True)
class BasePrediction:
    """`values` are (n,) or (n, c), and NaN where there are none. No confidence means 1."""

    values: Floats
    confidence: Floats | None

    @classmethod
    def of(cls, values: Floats, confidence: Floats | None = None) -> Self:
        missing = np.isnan(values if values.ndim == 1 else values.sum(axis=1))
        if missing.any():
            confidence = np.where(missing, 0.0, 1.0 if confidence is None else confidence)
        return cls(values, confidence)
