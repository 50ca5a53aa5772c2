"""How alike two labels are, given where and when they are."""

from dataclasses import dataclass

import numpy as np

from ffccrf._kriging import _native
from ffccrf._kriging.labels import FARTHEST
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Indices

# Too few for BLAS to wake its threads, which would then spin beside those that krige.
SCALED_AT_ONCE = 8192


@dataclass(frozen=True)
class KrigingCovariance(Stored):
    """A sum of Matérn components, a variance that each site keeps, and a nugget.

    A point's first `n_space` axes are a line, a plane or a sphere's three. Any further axes, such
    as time, have a distance of their own. Both are of ``(point − origin) @ transform``, and
    a row (variance, space rate, further rate, smooth) of `components` adds
    ``variance · f(space rate · distance in space) · f(further rate · further distance)``, where
    ``f(x)`` is ``(1 + x + x²/3) exp(−x)`` if smooth, and else ``exp(−x)``.
    """

    n_space: int
    origin: Floats
    transform: Floats
    components: Floats
    site_variance: float
    nugget: float
    # What the further axes weigh against space in each search for neighbours.
    search_weights: tuple[float, ...] = (1.0,)
    # The same for a site without labels, if the labels come from stations.
    new_site_weight: float | None = None

    @property
    def sill(self) -> float:
        """The variance of the field, without the nugget."""
        return float(self.components[:, 0].sum() + self.site_variance)

    @property
    def has_further_axes(self) -> bool:
        return len(self.origin) > self.n_space

    @property
    def terms(self) -> tuple[Floats, float, int]:
        return self.components, self.site_variance, self.n_space

    def metric(self, weight: float) -> Floats:
        """Return a factor for each axis: 1 in space, and `weight` on the further axes."""
        return np.where(np.arange(len(self.origin)) < self.n_space, 1.0, weight)

    def scaled(self, points: Floats) -> Floats:
        scaled = np.empty(points.shape)
        for start in range(0, len(points), SCALED_AT_ONCE):
            rows = slice(start, start + SCALED_AT_ONCE)
            scaled[rows] = np.clip(points[rows] - self.origin, -FARTHEST, FARTHEST) @ self.transform
        return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)

    def between(self, a: Floats, a_groups: Indices, b: Floats, b_groups: Indices) -> Floats:
        """Return the field's covariance between scaled points, which is 0 across groups."""
        matrix = _native.covariances(self.terms, a, b)
        if a_groups.any() or b_groups.any():
            matrix *= a_groups[:, None] == b_groups
        return matrix
