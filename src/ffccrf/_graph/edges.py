"""One kernel's matrix over a set of rows, some of which may lack coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from ffccrf._filters import Backend, Filter, NonFinitePointsError, PointCloud
from ffccrf._graph.rows import Geometry
from ffccrf._support.types import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Edges:
    """The matrix ``S K S``, with ``S = diag(scale)`` or the identity.

    `filter`, `points` and `scale` cover only `rows`, if given: the other rows have no edges.
    """

    filter: Filter
    backend: Backend
    points: PointCloud
    n_rows: int
    rows: Indices | None = None
    scale: Floats | None = None

    @classmethod
    def build(cls, points: PointCloud, backend: Backend) -> "Edges | None":
        """Return the raw kernel matrix, or None if no row has all its coordinates."""
        try:
            # The filter looks at every coordinate anyway: only a cloud with gaps pays for more.
            varying = select_axes(points, varying_axes(points))
            return cls(backend.filter(varying), backend, varying, len(points))
        except NonFinitePointsError:
            rows = np.flatnonzero(complete_rows(points))
            if len(rows) == len(points):
                raise
        edges = cls.build(points.take(rows), backend) if len(rows) else None
        return edges and replace(edges, n_rows=len(points), rows=rows)

    @property
    def edges(self) -> "Edges":
        return self

    def scaled(self, factors: Floats) -> "Edges":
        """Multiply each edge by the factors of both its ends."""
        factors = self.own(factors)
        return replace(self, scale=factors if self.scale is None else factors * self.scale)

    def take(self, kept: Mask) -> "Edges":
        """Return the edges among some rows, of which at least one has coordinates."""
        if kept.all():
            return self
        own = kept if self.rows is None else kept[self.rows]
        points = self.points.take(own)
        rows = None if self.rows is None else (np.cumsum(kept) - 1)[self.rows[own]]
        scale = None if self.scale is None else self.scale[own]
        return Edges(
            self.backend.filter(points), self.backend, points, int(kept.sum()), rows, scale
        )

    def outermost(self) -> Mask:
        """Return the rows that span each group's box, on which a filter centres its cells."""
        groups = self.points.groups
        groups = np.zeros(len(self.points), np.intp) if groups is None else groups
        rows = np.arange(self.n_rows) if self.rows is None else self.rows
        spans = np.zeros(self.n_rows, bool)
        for column in self.points.columns:
            for signed in (column, -column):
                highest = np.full(groups.max() + 1, -np.inf, signed.dtype)
                np.maximum.at(highest, groups, signed)
                ties = np.flatnonzero(signed == highest[groups])
                spans[rows[ties[np.unique(groups[ties], return_index=True)[1]]]] = True
        return spans

    def own(self, values: Floats) -> Floats:
        return values if self.rows is None else values[self.rows]

    def add_product(self, values: Floats, out: Floats, factor: float) -> None:
        if self.rows is None:
            self.filter.add_product(values, out, factor, self.scale)
        else:
            part = out[self.rows]
            self.filter.add_product(values[self.rows], part, factor, self.scale)
            out[self.rows] = part

    def product(self, values: Floats, factor: float = 1.0) -> Floats:
        out = np.zeros(values.shape)
        self.add_product(np.ascontiguousarray(values), out, factor)
        return out

    @cached_property
    def self_weights(self) -> Floats:
        weights = np.zeros(self.n_rows)
        own = self.filter.diagonal() * (1.0 if self.scale is None else self.scale**2)
        weights[slice(None) if self.rows is None else self.rows] = own
        return weights

    def project(self, basis: csr_array) -> csr_array:
        """Return ``basis.T @ S K S @ basis``."""
        basis = basis if self.rows is None else basis[self.rows]
        if self.scale is not None:
            basis = csr_array(diags_array(self.scale) @ basis)
        return self.filter.project(basis)

    def spread(self, basis: csr_array) -> csr_array:
        """Return ``S K S @ basis``."""
        rows = np.arange(self.n_rows) if self.rows is None else self.rows
        scale = np.ones(len(rows)) if self.scale is None else self.scale
        pick = csr_array((scale, (np.arange(len(rows)), rows)), (len(rows), self.n_rows))
        return csr_array(pick.T @ self.filter.spread(pick @ basis))

    def squared(self) -> "Edges":
        """Return the matrix of the squares of these edges, if they are Gaussian."""
        points = narrowed(self.points)
        scale = None if self.scale is None else self.scale**2
        return replace(self, filter=self.backend.filter(points), points=points, scale=scale)


def narrowed(points: PointCloud) -> PointCloud:
    """Return the cloud whose Gaussian weights are the squares of this one's."""
    return replace(points, scales=tuple(2**0.5 * scale for scale in points.scales))


def edges_among(
    geometry: Geometry, outside_mass: Floats | None = None, counts: Floats | None = None
) -> Edges | None:
    """Return the edges as a field weighs them, or None if no row has all its coordinates."""
    edges = Edges.build(geometry.points, geometry.backend)
    return edges and weighed(edges, geometry.normalize, outside_mass, counts)


def weighed(
    edges: Edges, normalize: bool, outside_mass: Floats | None = None, counts: Floats | None = None
) -> Edges:
    """Weigh raw edges. A row's sum includes its `outside_mass`.

    With `counts`, each row stands for so many: more than one, or a part of one.
    """
    if not normalize:
        return edges if counts is None else edges.scaled(counts)
    sums = kernel_sums(edges, counts)
    if outside_mass is not None:
        sums += outside_mass
    return edges.scaled(normalizers(sums) if counts is None else normalizers(sums) * counts)


def kernel_sums(edges: Edges, counts: Floats | None) -> Floats:
    """Return each row's sum, in which it counts itself at least once, as a new row does."""
    if counts is None:
        return edges.product(np.ones(edges.n_rows))
    return edges.product(counts) + np.maximum(1 - counts, 0) * edges.self_weights


def normalizers(sums: Floats) -> Floats:
    """Turn kernel sums s, in place, into the factors ``1 / √s`` of each edge's two ends."""
    np.sqrt(np.maximum(sums, 0, out=sums), out=sums)
    return np.divide(1, sums, out=sums, where=sums > 0)


def complete_rows(points: PointCloud) -> Mask:
    return ~np.any([np.isnan(column) for column in points.columns], axis=0)


def varying_axes(points: PointCloud) -> list[int]:
    """Return the axes that vary within some group, or the first: the others only add error."""
    n_probed = len(points) // 64 + 1
    if points.groups is None:
        early, late = np.zeros(1, np.intp), np.arange(0, len(points), n_probed)
    else:
        early = np.arange(0, len(points) - 1, n_probed)
        early = early[points.groups[early] == points.groups[early + 1]]
        late = early + 1
    # A few rows settle it for most axes.
    axes = [
        axis
        for axis, column in enumerate(points.columns)
        if (column[early] != column[late]).any() or varies_in_group(column, points.groups).any()
    ]
    return axes or [0]


def varies_in_group(column: NDArray[Any], groups: Indices | None) -> Mask:
    """Return for each row whether it is not finite, or differs from one chosen row of its group."""
    if groups is None:
        return (column != column[0]) | np.isinf(column)
    chosen = np.zeros(groups.max() + 1, column.dtype)
    chosen[groups] = column
    return (column != chosen[groups]) | np.isinf(column)


def select_axes(points: PointCloud, axes: list[int]) -> PointCloud:
    columns = tuple(points.columns[axis] for axis in axes)
    return PointCloud(columns, tuple(points.scales[axis] for axis in axes), points.groups)
