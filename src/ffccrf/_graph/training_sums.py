"""Labelled rows, prepared so that linking a new row to them takes constant time."""

from dataclasses import replace

import numpy as np

from ffccrf._filters import PointCloud
from ffccrf._graph.edges import (
    Edges,
    complete_rows,
    kernel_sums,
    narrowed,
    normalizers,
    select_axes,
    varying_axes,
)
from ffccrf._graph.rows import Geometry, LabelledPoints, LabelSums, Link, Rows, concatenated
from ffccrf._support.types import Floats


class LabelledRows:
    """Training rows as neighbours of new rows. Their labels and residuals are (n,) or (n, c).

    With `counts`, each label is worth that part of an exact one.
    """

    def __init__(
        self, rows: Rows, labels: Floats, residuals: Floats, counts: Floats | None = None
    ) -> None:
        self._rows, self._labels, self._residuals = rows, labels, residuals
        self._counts = np.ones(len(rows)) if counts is None else counts
        self._sums: dict[tuple[int, int], _GeometrySums] = {}
        for place, order in {(link.geometry, link.order) for link in rows.links}:
            links = (link for link in rows.links if (link.geometry, link.order) == (place, order))
            targets = {link.on_residuals: self._targets(link) for link in links}
            self._sums[place, order] = _GeometrySums(rows.geometries[place], order, targets, counts)

    def attach(self, rows: Rows) -> Rows:
        """Return new rows with their edges to the labelled ones."""
        sums = {key: each.at(rows.geometries[key[0]].points) for key, each in self._sums.items()}
        links = []
        for link in rows.links:
            link = replace(link, to_labels=sums[link.geometry, link.order].get(link.on_residuals))
            if link.order == 2:
                points = self._rows.geometries[link.geometry].points
                labelled = LabelledPoints(points, self._targets(link), self._counts)
                link = replace(link, labelled=labelled)
            links.append(link)
        return replace(rows, links=tuple(links))

    def joined_by(self, rows: Rows, labels: Floats, residuals: Floats) -> "LabelledRows":
        """Return these labelled rows and some more, whose labels are exact, together."""
        geometries = tuple(
            replace(old, points=concatenated(old.points, new.points))
            for old, new in zip(self._rows.geometries, rows.geometries, strict=True)
        )
        groups = geometries[0].points.groups
        return LabelledRows(
            Rows(len(self._rows) + len(rows), groups, geometries, self._rows.links),
            np.concatenate([self._labels, labels]),
            np.concatenate([self._residuals, residuals]),
            None if (self._counts == 1).all() else np.append(self._counts, np.ones(len(rows))),
        )

    def _targets(self, link: Link) -> Floats:
        return self._residuals if link.on_residuals else self._labels


class _Sums:
    """The kernel sums of some channels over fixed points, with constant axes taken exactly."""

    def __init__(self, geometry: Geometry, channels: Floats) -> None:
        points = geometry.points
        self._axes = varying_axes(replace(points, groups=None))
        self._constants = {
            axis: float(column[0])
            for axis, column in enumerate(points.columns)
            if axis not in self._axes
        }
        self._evaluate = geometry.backend.evaluator(select_axes(points, self._axes), channels)

    def at(self, points: PointCloud) -> Floats:
        """Return a row for each channel."""
        sums = np.array(self._evaluate(select_axes(points, self._axes)).T, order="C")
        for axis, constant in self._constants.items():
            distance = (points.columns[axis] - constant) * points.scales[axis]
            sums *= np.nan_to_num(np.exp(-0.5 * distance**2))
        return sums


class _GeometrySums:
    """One geometry's sums over the labelled rows: of labels, of residuals (True), or of both."""

    def __init__(
        self, geometry: Geometry, order: int, targets: dict[bool, Floats], counts: Floats | None
    ) -> None:
        complete = complete_rows(geometry.points)
        self._backend, self._normalize = geometry.backend, geometry.normalize
        self._shapes = {kind: values.shape[1:] for kind, values in targets.items()}
        self._sums = self._squares = None
        if not complete.any():
            return
        rows = slice(None) if complete.all() else complete
        geometry, counts = geometry.take(rows), None if counts is None else counts[rows]
        ones = np.ones(len(geometry.points))
        values = np.column_stack([ones, *(each[rows] for each in targets.values())])
        masses, scale = (ones if counts is None else counts)[:, None], ones[:, None]
        if geometry.normalize or order == 2:
            points = geometry.points
            points = select_axes(points, varying_axes(replace(points, groups=None)))
            edges = Edges(geometry.backend.filter(points), geometry.backend, points, len(points))
        if geometry.normalize:
            scale = normalizers(kernel_sums(edges, counts))[:, None]
        channels = [masses] * geometry.normalize + [masses * scale * values]
        if order == 2:
            means = edges.scaled((masses * scale)[:, 0]).product(values)
            channels.append(scale * (means[:, :1] * values[:, 1:] - means[:, 1:]))
            narrow = replace(geometry, points=narrowed(geometry.points))
            self._squares = _Sums(narrow, masses * scale**2 * values)
        self._sums = _Sums(geometry, np.hstack(channels))

    def at(self, points: PointCloud) -> dict[bool, LabelSums]:
        if self._sums is None:
            return {}
        sums = self._sums.at(points)
        mass, scale = sums[0], np.ones(1)
        if self._normalize:
            # A new row's sum counts the labelled rows and itself. Were other new rows counted too,
            # a large batch would drown the labels.
            scale = normalizers(mass + self._backend.nominal_diagonal(points))
            sums = sums[1:] * scale
        if self._squares is not None:
            # The new row's own curvature, and its part in that of each label, which holds the
            # label's curvature among the training rows too.
            squares = self._squares.at(narrowed(points)) * scale**2
            sums, curvatures = np.split(sums, [len(squares)])
            squares[1:] += curvatures
            sums = (sums[0] * sums + squares) / 2
        totals = np.split(sums[1:], len(self._shapes))
        return {
            kind: LabelSums(mass, sums[0], total.T.reshape(len(mass), *shape))
            for (kind, shape), total in zip(self._shapes.items(), totals, strict=True)
        }
