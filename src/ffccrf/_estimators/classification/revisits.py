"""Visits to one site, which say nothing of how alike two sites are.

A kernel that joins different sites gives its strongest edges to the visits of one. Learned from
those, its weight would make new sites outvote each other. So the folds' groups are looked at
through each kernel: where a group is a mere point, its first visits form one graph, its second
visits another, and so on.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import standard_deviation

from ffccrf._discrete.nodes import ClassNodes
from ffccrf._estimators.inputs import TrainingTable
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._graph.edges import edges_among
from ffccrf._graph.rows import Geometry, Rows
from ffccrf._kernels.gaussian_kernel import Kernel, used_columns
from ffccrf._support.types import Indices, Selection

# In bandwidths. Edges between rows this close differ from a row's own by a hundredth.
_SITE_SPREAD = 0.1
# A kernel with less weight than this between sites serves only to pool the visits of each.
_LEAST_REACH = 0.01


class Visits(NamedTuple):
    """By the place of a kernel's matrix, the graph in which each training row has its edges."""

    graphs: dict[int, Indices]

    @classmethod
    def of(
        cls, data: TrainingTable, sets: Indices | None, kernels: KernelSet, rows: Rows
    ) -> "Visits":
        if sets is None or sets is data.groups:
            return cls({})
        shared = {link.geometry: k for link, (_, k) in zip(rows.links, kernels.named, strict=True)}
        graphs = {}
        for place, kernel in shared.items():
            geometry = rows.geometries[place]
            visits = _visit_numbers(geometry, _axes_of_place(kernel, data), sets)
            if visits.any() and _joins_sites(geometry.take(np.unique(sets, return_index=True)[1])):
                own = 0 if data.groups is None else data.groups
                graphs[place] = np.unique(own * len(sets) + visits, return_inverse=True)[1]
        return cls(graphs)

    def parted(self, nodes: ClassNodes, rows: Selection = slice(None)) -> ClassNodes:
        """Cut the edges within sites among the `nodes`, which are these training `rows`."""
        geometries = list(nodes.rows.geometries)
        for place, graphs in self.graphs.items():
            points = replace(geometries[place].points, groups=graphs[rows])
            geometries[place] = replace(geometries[place], points=points)
        return replace(nodes, rows=replace(nodes.rows, geometries=tuple(geometries)))


def _axes_of_place(kernel: Kernel, data: TrainingTable) -> list[int]:
    """Return the kernel's axes on the position, or else on any numbers of X."""
    columns, table, given = used_columns(kernel), data.table, data.schema.positions
    if getattr(kernel, "latlon", None):
        return [0, 1, 2]
    numbers = {table.name(j) for j in table.features() if table.kind(j) == "number"}
    names = [table.name(table.position(c, "")) if isinstance(c, int) else c for c in columns]
    wanted = (set(names) & set(given.space) if given else None) or numbers
    return [axis for axis, name in enumerate(names) if name in wanted]


def _visit_numbers(geometry: Geometry, axes: list[int], sets: Indices) -> Indices:
    """Count the rows of each set that is one point along the `axes`; other rows get 0."""
    points, every = geometry.points, np.arange(sets.max() + 1)
    with np.errstate(invalid="ignore"):
        spreads = [
            points.scales[a] * standard_deviation(points.columns[a], sets, every) for a in axes
        ]
    is_site = np.max(spreads, axis=0, initial=0) < _SITE_SPREAD * bool(axes)
    # Ordered by the other axes, the visits of one day get one number.
    others = [column for axis, column in enumerate(points.columns) if axis not in axes]
    order = np.lexsort([*others, sets])
    visits = np.empty(len(sets), np.intp)
    visits[order] = np.arange(len(sets)) - np.searchsorted(sets[order], sets[order])
    return visits * np.broadcast_to(is_site, len(every))[sets]


def _joins_sites(geometry: Geometry) -> bool:
    if (edges := edges_among(geometry)) is None:
        return False
    return bool(np.mean(edges.product(np.ones(edges.n_rows)) - edges.self_weights) > _LEAST_REACH)
