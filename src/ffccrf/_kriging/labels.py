"""The labelled points that kriging learns and predicts from."""

from dataclasses import dataclass

import numpy as np

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Indices, Mask, Selection


@dataclass(frozen=True)
class KrigingLabels(Stored):
    """Points (n, d) with values, group codes, and the variances of their measurement errors."""

    points: Floats
    values: Floats
    groups: Indices
    noise: Floats

    @classmethod
    def of(
        cls,
        points: Floats,
        values: Floats,
        groups: Indices | None = None,
        noise: Floats | None = None,
    ) -> "KrigingLabels":
        """Copy the arrays. A row with NaN in its point or value is kept, but tells nothing."""
        return cls(
            np.array(points, dtype=np.float64, order="C"),
            np.array(values, dtype=np.float64, order="C"),
            group_codes(groups, len(points)),
            np.zeros(len(points)) if noise is None else np.array(noise, dtype=np.float64),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Selection) -> "KrigingLabels":
        return KrigingLabels(
            self.points[rows], self.values[rows], self.groups[rows], self.noise[rows]
        )

    def __add__(self, other: "KrigingLabels") -> "KrigingLabels":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return KrigingLabels(*map(np.concatenate, pairs))  # type: ignore[arg-type]

    @property
    def usable(self) -> Mask:
        return is_placed(self.points) & ~np.isnan(self.values)


def is_placed(points: Floats) -> Mask:
    return np.asarray(~np.isnan(points).any(axis=1))


def group_codes(groups: Indices | None, n_rows: int) -> Indices:
    return np.zeros(n_rows, dtype=np.intp) if groups is None else np.array(groups, dtype=np.intp)
