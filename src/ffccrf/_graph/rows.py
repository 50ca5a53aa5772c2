"""Rows as every model sees them: points, groups and kernels, with no trace of the table."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ffccrf._filters import Backend, PointCloud
from ffccrf._support.types import Floats, Indices, Selection

# Small groups share a filter and a solve, in about this many batches, within these sizes.
_BATCHES, _MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 8, 512, 65_536


@dataclass(frozen=True)
class Geometry:
    """What makes one kernel matrix. Several kernels may share it."""

    points: PointCloud
    backend: Backend
    normalize: bool

    def take(self, rows: Selection) -> "Geometry":
        return replace(self, points=self.points.take(rows))


class LabelSums(NamedTuple):
    """One kernel's sums from new rows to labelled ones."""

    mass: Floats  # of the raw edges
    degree: Floats  # of the edges as the field weighs them
    total: Floats  # of those edges times the labels, or their residuals: (n,) or (n, c)


class LabelledPoints(NamedTuple):
    """One kernel's labelled rows: their labels or residuals, and how many rows each counts for."""

    points: PointCloud
    targets: Floats
    counts: Floats

    def sharing_groups(self, groups: Indices | None) -> "LabelledPoints":
        """Return those that are in one of the groups."""
        if groups is None or self.points.groups is None:
            return self
        rows = np.isin(self.points.groups, groups)
        return LabelledPoints(self.points.take(rows), self.targets[rows], self.counts[rows])


@dataclass(frozen=True)
class Link:
    """One kernel: the place of its geometry, what it compares, and its edges to labels."""

    geometry: int
    on_residuals: bool
    to_labels: LabelSums | None = None
    order: int = 1
    # Of the second order only, which joins new rows through the labels between them too.
    labelled: LabelledPoints | None = None

    def take(self, rows: Selection) -> "Link":
        if self.to_labels is None:
            return self
        return replace(self, to_labels=LabelSums(*(sums[rows] for sums in self.to_labels)))


@dataclass(frozen=True)
class Rows:
    """The rows of one graph, or of several that `groups` tells apart."""

    n_rows: int
    groups: Indices | None = None
    geometries: tuple[Geometry, ...] = ()
    links: tuple[Link, ...] = ()

    def __len__(self) -> int:
        return self.n_rows

    def take(self, rows: Selection) -> "Rows":
        return Rows(
            len(np.broadcast_to(False, self.n_rows)[rows]),
            None if self.groups is None else self.groups[rows],
            tuple(geometry.take(rows) for geometry in self.geometries),
            tuple(link.take(rows) for link in self.links),
        )

    def largest_group(self) -> int:
        return self.n_rows if self.groups is None else int(np.bincount(self.groups).max())

    def batches(self) -> list[Indices | slice]:
        """Pack whole groups into sets of rows, the same way for any number of workers."""
        if self.groups is None:
            return [slice(None)]
        order = np.argsort(self.groups, kind="stable")
        starts = np.flatnonzero(np.diff(self.groups[order], prepend=-1))
        size = np.clip(len(self) // _BATCHES, _MIN_BATCH_ROWS, _MAX_BATCH_ROWS)
        cuts = starts[1:][np.diff(starts // size) > 0]
        return [_as_slice(rows) for rows in np.split(order, cuts)]


def joined(pieces: tuple[Floats, ...], batches: list[Indices | slice], n_rows: int) -> Floats:
    """Put the results of `batches` back in the order of the rows."""
    whole = np.empty((n_rows, *pieces[0].shape[1:]), pieces[0].dtype)
    for rows, piece in zip(batches, pieces, strict=True):
        whole[rows] = piece
    return whole


def concatenated(first: PointCloud, second: PointCloud) -> PointCloud:
    columns = tuple(map(np.append, first.columns, second.columns))
    if first.groups is None or second.groups is None:
        return PointCloud(columns, first.scales)
    return PointCloud(columns, first.scales, np.append(first.groups, second.groups))


def _as_slice(rows: Indices) -> Indices | slice:
    """A slice takes views, where an index array would copy."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
