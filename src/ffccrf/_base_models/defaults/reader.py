"""From a table to the numbers that all default models share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearFeatures
from ffccrf._position.neighbours import Places, PositionAxes
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Indices, Mask


@dataclass(frozen=True)
class TableReader(Stored):
    encoder: Any
    features: LinearFeatures
    axes: PositionAxes | None = None

    @classmethod
    def fit(cls, encoder: Any, is_category: Mask, X: Any) -> tuple[Self, Examples]:
        encoder = clone(encoder)
        encoded = encoder.fit_transform(X)
        features = LinearFeatures.of(encoded, is_category)
        return cls(encoder, features), Examples(encoded, is_category, features.transform(encoded))

    def read(self, X: Any, groups: Indices | None = None, with_features: bool = True) -> Examples:
        encoded = self.encoder.transform(X)
        features = self.features.transform(encoded) if with_features else encoded[:, :0]
        return self.placed(Examples(encoded, self.features.is_category, features), groups)

    def along(self, axes: PositionAxes | None) -> Self:
        return replace(self, axes=axes)

    def placed(self, rows: Examples, groups: Indices | None) -> Examples:
        if self.axes is None:
            return rows
        return rows._replace(places=Places(self.axes.points(rows.encoded), groups))

    @property
    def in_trend(self) -> Mask:
        """The linear features that come from neither the place nor a date of the position.

        A further axis of numbers, such as a height, may have a slope as well.
        """
        assert self.axes is not None
        return ~np.isin(self.features.sources, [*self.axes.place, *self.axes.dates])
