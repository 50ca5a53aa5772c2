"""The labelled points that kriging learns and predicts from."""

from dataclasses import dataclass

import numpy as np

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Indices, Mask, Selection

# Coordinates and drift columns stop here, so that their squares stay finite.
FARTHEST = 1e100


@dataclass(frozen=True)
class KrigingLabels(Stored):
    """Points (n, d) with values, group codes, and the variances of their measurement errors.

    `drift` (n, p) holds the columns in which the mean is linear, with NaN in gaps.
    """

    points: Floats
    values: Floats
    groups: Indices
    noise: Floats
    drift: Floats | None = None

    @classmethod
    def of(
        cls,
        points: Floats,
        values: Floats,
        groups: Indices | None = None,
        noise: Floats | None = None,
        drift: Floats | None = None,
    ) -> "KrigingLabels":
        """Copy the arrays. A row with NaN in its point or value is kept, but tells nothing."""
        return cls(
            np.array(points, dtype=np.float64, order="C"),
            np.array(values, dtype=np.float64, order="C"),
            group_codes(groups, len(points)),
            np.zeros(len(points)) if noise is None else np.array(noise, dtype=np.float64),
            None if drift is None else drift_columns(drift, len(points)),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Selection) -> "KrigingLabels":
        drift = None if self.drift is None else self.drift[rows]
        return KrigingLabels(
            self.points[rows], self.values[rows], self.groups[rows], self.noise[rows], drift
        )

    def __add__(self, other: "KrigingLabels") -> "KrigingLabels":
        return KrigingLabels(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.values, other.values]),
            np.concatenate([self.groups, other.groups]),
            np.concatenate([self.noise, other.noise]),
            None if self.drift is None else np.concatenate([self.drift, other.drift_columns]),
        )

    @property
    def usable(self) -> Mask:
        return is_placed(self.points) & ~np.isnan(self.values)

    @property
    def drift_columns(self) -> Floats:
        """The drift, or an array without columns."""
        return np.empty((len(self), 0)) if self.drift is None else self.drift


def is_placed(points: Floats) -> Mask:
    placed = np.ones(len(points), dtype=bool)
    for axis in points.T:  # several times as fast as a reduction along short rows
        placed &= ~np.isnan(axis)
    return placed


def group_codes(groups: Indices | None, n_rows: int) -> Indices:
    return np.zeros(n_rows, dtype=np.intp) if groups is None else np.array(groups, dtype=np.intp)


def drift_columns(drift: Floats | None, n_rows: int) -> Floats:
    if drift is None:
        return np.empty((n_rows, 0))
    return np.clip(np.asarray(drift, dtype=np.float64), -FARTHEST, FARTHEST)
