"""Labelled rows, prepared so that linking a new row to them takes constant time."""

from dataclasses import replace

import numpy as np

from ffccrf._filters import PointCloud
from ffccrf._graph.edges import complete_rows, normalizers, select_axes, varying_axes
from ffccrf._graph.rows import Geometry, LabelSums, Rows
from ffccrf._support.types import Floats


class LabelledRows:
    """Training rows as neighbours of new rows. Their labels and residuals are (n,) or (n, c)."""

    def __init__(self, rows: Rows, labels: Floats, residuals: Floats) -> None:
        self._rows, self._labels, self._residuals = rows, labels, residuals
        self._sums = []
        for place, geometry in enumerate(rows.geometries):
            kinds = sorted({link.on_residuals for link in rows.links if link.geometry == place})
            targets = {kind: residuals if kind else labels for kind in kinds}
            self._sums.append(_GeometrySums(geometry, targets))

    def attach(self, rows: Rows) -> Rows:
        """Return new rows with their edges to the labelled ones."""
        sums = [each.at(new.points) for each, new in zip(self._sums, rows.geometries, strict=True)]
        links = tuple(
            replace(link, to_labels=sums[link.geometry].get(link.on_residuals))
            for link in rows.links
        )
        return replace(rows, links=links)

    def joined_by(self, rows: Rows, labels: Floats, residuals: Floats) -> "LabelledRows":
        """Return these labelled rows and some more together."""
        geometries = tuple(
            replace(old, points=_concatenate(old.points, new.points))
            for old, new in zip(self._rows.geometries, rows.geometries, strict=True)
        )
        groups = geometries[0].points.groups
        return LabelledRows(
            Rows(len(self._rows) + len(rows), groups, geometries, self._rows.links),
            np.concatenate([self._labels, labels]),
            np.concatenate([self._residuals, residuals]),
        )


class _GeometrySums:
    """One geometry's sums over the labelled rows: of labels, of residuals (True), or of both."""

    def __init__(self, geometry: Geometry, targets: dict[bool, Floats]) -> None:
        complete = complete_rows(geometry.points)
        self._backend, self._normalize = geometry.backend, geometry.normalize
        self._shapes = {kind: values.shape[1:] for kind, values in targets.items()}
        self._evaluate = None
        if not complete.any():
            return
        rows = slice(None) if complete.all() else complete
        points = geometry.points.take(rows)
        self._axes = varying_axes(points)
        self._constants = {
            axis: float(column[0])
            for axis, column in enumerate(points.columns)
            if axis not in self._axes
        }
        points, ones = select_axes(points, self._axes), np.ones(len(points))
        channels = np.column_stack([ones, *(values[rows] for values in targets.values())])
        if geometry.normalize:
            channels *= normalizers(geometry.backend.filter(points) @ ones)[:, None]
            channels = np.column_stack([ones, channels])
        self._evaluate = geometry.backend.evaluator(points, channels)

    def at(self, points: PointCloud) -> dict[bool, LabelSums]:
        if self._evaluate is None:
            return {}
        sums = np.array(self._evaluate(select_axes(points, self._axes)).T, order="C")
        for axis, constant in self._constants.items():
            distance = (points.columns[axis] - constant) * points.scales[axis]
            sums *= np.nan_to_num(np.exp(-0.5 * distance**2))
        mass = sums[0]
        # A new row's sum counts the labelled rows and itself. Were other new rows counted too,
        # a large batch would drown the labels.
        weighed = sums
        if self._normalize:
            weighed = sums[1:] * normalizers(mass + self._backend.nominal_diagonal(points))
        totals = np.split(weighed[1:], len(self._shapes))
        return {
            kind: LabelSums(mass, weighed[0], total.T.reshape(len(mass), *shape))
            for (kind, shape), total in zip(self._shapes.items(), totals, strict=True)
        }


def _concatenate(first: PointCloud, second: PointCloud) -> PointCloud:
    columns = tuple(map(np.append, first.columns, second.columns))
    if first.groups is None or second.groups is None:
        return PointCloud(columns, first.scales)
    return PointCloud(columns, first.scales, np.append(first.groups, second.groups))
