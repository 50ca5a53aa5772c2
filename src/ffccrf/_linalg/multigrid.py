"""Solving ``(diag(anchors) + L) x = b`` for a graph's Laplacian L, in time linear in its size.

This is aggregation multigrid after Notay (2010): each level merges strongly joined nodes in
groups of four or more, and is solved by up to two conjugate-gradient steps (the K-cycle).
"""

from collections.abc import Iterator
from functools import reduce
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lu_factor, lu_solve

from ffccrf._linalg._edge_loops import EdgeList
from ffccrf._linalg._vector_ops import dot
from ffccrf._support.types import Floats

# A level this small is factorised.
_DIRECT_NODES = 200
# A second step on a coarse level keeps the time linear only if that level is this much smaller.
_SHRINKAGE_FOR_TWO_STEPS = 3


class Multigrid:
    """One level of the hierarchy, and through it the coarser ones. `anchors` are positive."""

    def __init__(self, edges: EdgeList, anchors: Floats) -> None:
        self._edges, self._anchors = edges, anchors
        degrees = edges.neighbor_sums(np.ones(edges.n_nodes))
        self._inverse = 1 / (anchors + degrees)
        self._coarse: Multigrid | None = None
        if edges.n_nodes > _DIRECT_NODES:
            pairs, edges, anchors = _paired(edges, anchors, anchors >= degrees)
            groups, edges, anchors = _paired(edges, anchors, np.zeros(edges.n_nodes, bool))
            self._labels = np.append(groups, np.int32(-1)).take(pairs)
            self._coarse = Multigrid(edges, anchors)
        elif edges.n_nodes:
            first, second, weight = edges.arrays
            matrix = np.diag(anchors + degrees)
            matrix[first, second] = matrix[second, first] = -weight
            self._factors = lu_factor(matrix)

    def solve(
        self, rhs: Floats, start: Floats, weights: Floats, tol: float, max_steps: int
    ) -> tuple[Floats, bool]:
        """Step until x changes by a weighted root mean square of `tol`; say if it got there.

        The residual would be a poor guide: it hardly sees an error on a weakly anchored island.
        Nodes that their anchors hold count less, or a small gap would hide among them.
        """
        weights = weights * (1 - self._anchors * self._inverse) ** 2
        x, goal = start.copy(), tol**2 * weights.sum()
        for change in islice(self._steps(rhs - self._product(start)), max_steps):
            x += change
            if dot(change, weights * change) <= goal:
                return x, True
        return x, False

    def _product(self, x: Floats) -> Floats:
        out = self._anchors * x
        self._edges.add_laplacian(x, out)
        return out

    def _steps(self, residual: Floats) -> Iterator[Floats]:
        """Yield the steps of flexible conjugate gradients, which allows a cycle to be nonlinear."""
        previous = None
        while True:
            direction = self._cycle(residual)
            if previous is not None:
                last, image, curvature = previous
                direction -= dot(direction, image) / curvature * last
            image = self._product(direction)
            curvature = dot(direction, image)
            if not curvature > 0:
                yield np.zeros(len(residual))  # nothing is left to solve
                return
            length = dot(direction, residual) / curvature
            yield length * direction
            residual, previous = residual - length * image, (direction, image, curvature)

    def _cycle(self, rhs: Floats) -> Floats:
        coarse = self._coarse
        if coarse is None:
            return lu_solve(self._factors, rhs, check_finite=False) if len(rhs) else rhs
        n_groups = len(coarse._anchors)
        x, residual = self._edges.sweep_down(rhs, self._inverse, self._labels, n_groups)
        if coarse._coarse is None or n_groups * _SHRINKAGE_FOR_TWO_STEPS > len(rhs):
            correction = coarse._cycle(residual)
        else:
            correction = reduce(np.add, islice(coarse._steps(residual), 2))
        return self._edges.sweep_up(rhs, self._inverse, self._labels, x, correction)


def _paired(
    edges: EdgeList, anchors: Floats, is_held: NDArray[np.bool_]
) -> tuple[NDArray[np.int32], EdgeList, Floats]:
    """Merge nodes in pairs. Those that their anchors hold need no coarse level, and get -1."""
    labels = is_held.astype(np.int32) - 2
    n_groups = edges.pair_up(labels)
    merged, lost = edges.merged(labels, n_groups)
    return labels, merged, lost + np.bincount(labels + 1, anchors, n_groups + 1)[1:]
