"""The shape of held-out errors, skew and tails included, in units of their deviations."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ffccrf._support.types import Floats

# Quantiles are kept at these normal scores, and go on in a straight line beyond them.
_SCORES = np.linspace(-4, 4, 33)
_ROWS_PER_BAND, _MAX_BANDS = 150, 5
# So many rows count as much as the prior: the normal for all rows, and all rows for a band.
_PRIOR_ROWS = 30
# A quantile is read off the errors only where so many lie beyond it.
_TAIL_ROWS = 4
# With more skew, as among many zeros, errors too rare to be seen decide the mean.
_MOST_SKEW = 2.5


class ErrorShape(NamedTuple):
    """For a few levels of the prediction, the errors' quantiles at `_SCORES`."""

    levels: Floats
    quantiles: Floats

    @classmethod
    def normal(cls) -> "ErrorShape":
        return cls(np.zeros(1), _SCORES[None])

    @classmethod
    def fit(cls, errors: Floats, levels: Floats, worth: float = 1.0) -> "ErrorShape":
        """Each error is `worth` that part of an independent one."""
        if worth * len(errors) < _PRIOR_ROWS:
            return cls.normal()
        overall = _shrunk(errors, _SCORES, worth)
        n_bands = int(np.clip(worth * len(errors) // _ROWS_PER_BAND, 1, _MAX_BANDS))
        # Equal levels share a band, whatever the order of their rows.
        cuts = np.quantile(levels, np.arange(1, n_bands) / n_bands)
        band_of = np.searchsorted(cuts, levels)
        bands = [band_of == band for band in np.unique(band_of)]
        if len(bands) == 1:
            return cls(np.zeros(1), overall[None])
        centres = np.array([np.median(levels[band]) for band in bands])
        return cls(centres, np.array([_shrunk(errors[band], overall, worth) for band in bands]))

    def centred(self) -> "ErrorShape":
        """Return the shape with a mean of 0 at each level, and the same mean square."""
        weights = quadrature()[1][:, None]
        about = self.quantiles - self.quantiles @ weights
        variances = about**2 @ weights
        if (np.abs(about**3 @ weights) >= _MOST_SKEW * variances**1.5).any():
            return self
        return self._replace(quantiles=about * np.sqrt(self.quantiles**2 @ weights / variances))

    def at(self, scores: Floats, levels: Floats) -> Floats:
        """Map normal scores, (c,) or (n, c), to the (n, c) errors of rows at these levels."""
        place = (scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
        cell = np.clip(place.astype(np.intp), 0, len(_SCORES) - 2)
        total = np.zeros((len(levels), scores.shape[-1]))
        for hat, values in zip(np.eye(len(self.levels)), self.quantiles, strict=True):
            errors = values[cell] + (place - cell) * np.diff(values)[cell]
            total += np.interp(levels, self.levels, hat)[:, None] * errors
        return total


def quadrature() -> tuple[Floats, Floats]:
    """Return normal scores, and the weights that average over them."""
    weights = np.exp(-0.5 * _SCORES**2)
    return _SCORES, weights / weights.sum()


def _shrunk(errors: Floats, prior: Floats, worth: float) -> Floats:
    """Return the errors' quantiles, drawn towards the prior's and continued by its tails."""
    n_rows = worth * len(errors)
    reach = max(-ndtri(min(_TAIL_ROWS / n_rows, 0.5)), 0.0)
    seen = np.clip(_SCORES, -reach, reach)
    own = np.quantile(errors, ndtr(seen), method="median_unbiased")
    own += prior - np.interp(seen, _SCORES, prior)
    share = n_rows / (n_rows + _PRIOR_ROWS)
    return share * own + (1 - share) * prior
