"""The table's first principal components, which kernels may use as columns."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA

from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats
from ffccrf._table.table import Table

NAMES = ("pc1", "pc2", "pc3")
_FITTED_ROWS = 20_000
# A wild value counts as this many standard deviations.
_CLIP = 6.0
# A component with less of the first one's variance than this is rounding.
_LEAST_VARIANCE = 1e-9
_USER = "A principal component"


@dataclass(frozen=True)
class PrincipalComponents(Stored):
    """Of standardised columns, with the mean in their gaps. Each has a variance of 1."""

    names: tuple[str, ...]
    positions: list[int]
    means: Floats
    deviations: Floats
    axes: Floats  # (columns, components)

    @classmethod
    def of(
        cls, table: Table, without: Collection[int | None], names: list[str]
    ) -> "PrincipalComponents | None":
        """Fit them to the numbers of X, `without` some columns. There may be fewer than `names`."""
        numbers = (j for j in range(table.n_columns) if table.kind(j) == "number")
        finite = (j for j in numbers if not np.isinf(table.numbers(j, _USER)).any())
        rows = sample_rows(table.n_rows, _FITTED_ROWS)
        sample = {j: table.numbers(j, _USER)[rows] for j in finite if j not in without}
        varying = {j: c for j, c in sample.items() if np.fmin.reduce(c) < np.fmax.reduce(c)}
        if not varying or not names:
            return None
        values = np.array([*varying.values()], dtype=np.float64).T
        means, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        found = PCA(min(len(names), *values.shape), random_state=0)
        variances = found.fit(_standardised(values, means, deviations)).explained_variance_
        count = np.count_nonzero(variances > _LEAST_VARIANCE * variances[0])
        axes = found.components_[:count].T / np.sqrt(variances[:count])
        return cls(tuple(names[:count]), [*varying], means, deviations, axes)

    def read(self, table: Table) -> dict[str, Floats]:
        values = _standardised(table.matrix(self.positions, _USER), self.means, self.deviations)
        return dict(zip(self.names, self.axes.T @ values.T, strict=True))


def _standardised(values: Floats, means: Floats, deviations: Floats) -> Floats:
    scores = values - means
    scores /= deviations
    return np.nan_to_num(np.clip(scores, -_CLIP, _CLIP, out=scores), copy=False)
