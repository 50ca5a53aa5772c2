"""A kernel matrix as ``F Fᵀ``, for uses that need it to be positive semi-definite."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ffccrf._filters.interface import PointCloud
from ffccrf._filters.lattice import _factor
from ffccrf._filters.lattice.mesh import LatticeMesh
from ffccrf._support.types import Floats

# For each vertex, its neighbour along one axis. Vertex 0 stands for all that are missing.
_Neighbors = NDArray[np.int32]
_WIDENING = 1.2


class LatticeFactor:
    """The factor ``F = S D B``: blur the vertices' weights, scale them, and slice at the points.

    The filter's own matrix is slightly indefinite wherever vertices are missing, because its blurs
    then do not commute. ``F Fᵀ`` never is. It approximates a multiple of ``exp(−½‖p_i − p_j‖²)``,
    and D makes each row of F sum to 1, also where the blur loses weight to missing vertices.

    In one sweep of B, each vertex adds its neighbour along each axis in turn, which is half of the
    filter's blur. More `n_sweeps` take a finer lattice, whose facets show less. A kernel that would
    take more than `max_vertices` is widened until it does not.
    """

    def __init__(self, cloud: PointCloud, n_sweeps: int = 1, max_vertices: float = np.inf) -> None:
        # Of the filter's squared width, a quarter is from splat and slice, and the rest is blur.
        self._mesh = _mesh_within(cloud, np.sqrt(0.25 + 0.75 * n_sweeps), max_vertices)
        self.n_weights = self._mesh.n_vertices + 1
        # Each step is an axis, and whether a vertex adds the next vertex or the previous one.
        onward = [(axis, True) for axis in range(len(cloud.columns) + 1)]
        back = [(axis, False) for axis, _ in onward[::-1]]
        self._steps = [step for sweep in range(n_sweeps) for step in (onward, back)[sweep % 2]]
        self._scale = np.append(0, 1 / self.blur(np.ones(self.n_weights))[1:])

    def averaged(self, averages: csr_array) -> csr_array:
        """Return ``averages @ S D`` for a sparse (m, n_points) matrix."""
        product = _factor.averaged(self._mesh._plan, averages)
        product.data *= self._scale[product.indices]
        return product

    def blur(
        self, weights: NDArray[Any], transposed: bool = False, overwrite: bool = False
    ) -> NDArray[Any]:
        """Return ``B @ weights``, or ``Bᵀ @ weights``, in the type of `weights`."""
        blurred = np.ascontiguousarray(weights) if overwrite else weights.copy()
        blurred[0] = 0
        turned = [(axis, not onward) for axis, onward in self._steps]
        _factor.blur(self._mesh._plan, blurred, turned if transposed else self._steps[::-1])
        return blurred

    def blur_rows(self, rows: csr_array) -> csr_array:
        """Return ``rows @ B``, without a pass over all vertices for each row."""
        for axis, onward in self._steps:
            columns = self._neighbors[axis][onward][rows.indices]
            rows = rows + csr_array((rows.data * (columns > 0), columns, rows.indptr), rows.shape)
        return rows

    def slice(self, blurred: Floats) -> Floats:
        """Return ``S D blurred`` for a vector."""
        return self._mesh.slice((self._scale * blurred)[1:])

    @cached_property
    def _neighbors(self) -> list[tuple[_Neighbors, _Neighbors]]:
        return [_both_ways(axis) for axis in self._mesh._plan.successors().T]


def _mesh_within(cloud: PointCloud, fineness: float, max_vertices: float) -> LatticeMesh:
    while True:
        mesh = LatticeMesh(replace(cloud, scales=tuple(s * fineness for s in cloud.scales)))
        if mesh.n_vertices <= max_vertices:
            return mesh
        # In whole steps, so that one vertex more or less seldom changes the kernel. The number of
        # vertices falls about as the width to the power 2.5.
        fineness /= _WIDENING ** np.ceil(math.log(mesh.n_vertices / max_vertices, _WIDENING) / 2.5)


def _both_ways(successors: NDArray[Any]) -> tuple[_Neighbors, _Neighbors]:
    after, before = successors.astype(np.int32), np.zeros(len(successors), np.int32)
    before[after] = np.arange(len(after), dtype=np.int32)
    before[0] = 0
    return before, after
