"""Rows as the default models see them: encoded once, for every model and fold."""

from typing import Any, NamedTuple

import numpy as np

from ffccrf._position.neighbours import Places
from ffccrf._support.label_noise import label_weights
from ffccrf._support.types import Floats, Indices, Mask


class Examples(NamedTuple):
    """`y` is complete for training rows. New rows have none, or NaN where it is unknown."""

    encoded: Floats
    is_category: Mask
    features: Floats  # for linear models
    places: Places | None = None
    y: Any = None
    # The variance of each label's measurement error, and the weight that this leaves it.
    noise: Floats | None = None
    weights: Floats | None = None

    def take(self, rows: Indices) -> "Examples":
        places = self.places and self.places.take(rows)
        per_label = (None if values is None else values[rows] for values in self[4:])
        return Examples(
            self.encoded[rows], self.is_category, self.features[rows], places, *per_label
        )

    def with_columns(self, columns: Floats) -> "Examples":
        """Add numbers for trees to see."""
        is_category = np.pad(self.is_category, (0, columns.shape[1]))
        return self._replace(encoded=np.hstack([self.encoded, columns]), is_category=is_category)

    def weighed(self, errors: Floats, rows: Indices | slice = slice(None)) -> "Examples":
        """Weigh each label by its precision, given a model's `errors` on some `rows`."""
        if self.noise is None:
            return self
        weights = label_weights(errors, self.noise, rows)
        return self._replace(weights=weights / weights.mean())
