"""Whether one way of predicting beats another by more than chance."""

import numpy as np

from ffccrf._support.types import Floats, Indices


def standard_error(gains: Floats, sets: Indices | None = None) -> float:
    """Return the standard error of the sum of `gains`.

    Rows with the same number in `sets` are not independent, so each set counts as one observation.
    """
    if sets is not None:
        gains = np.bincount(sets, gains)[np.unique(sets)].astype(np.float64)
    return float(gains.std() * np.sqrt(len(gains))) if len(gains) else 0.0


def is_significant(gains: Floats, standard_errors: float, sets: Indices | None = None) -> bool:
    """Whether the sum of `gains` lies so many standard errors above 0: a paired one-sided t-test.

    A gain is one row's loss under the old prediction, less its loss under the new one. The rows
    must be held out. Losses should be near 1 in size, since a sum under 1e-9 counts as rounding.
    """
    return bool(gains.sum() > max(standard_errors * standard_error(gains, sets), 1e-9))
