"""The second level of the preconditioner, for strongly coupled fields.

A diagonal preconditioner spreads information by one bandwidth a step, so a wide gap takes
hundreds. The smooth errors that it leaves lie close to the smooth basis P that a back end offers,
and ``P (PᵀA P)⁻¹ Pᵀ`` removes them at once.
"""

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array

from ffccrf._filters import PointCloud
from ffccrf._gaussian.field import Field, Graph
from ffccrf._gaussian.terms import Term
from ffccrf._graph.edges import Edges
from ffccrf._linalg.two_level import Coarse

# Below this, plain steps cost less than the set-up.
MIN_COARSE_ROWS = 2_000
_ROWS_PER_VERTEX = 8
# Hats have kinks, which a second-order term makes dear unless the hats are small.
_ROWS_PER_CURVED_VERTEX = 2.5
# PᵀA P stays sparse for one kernel in few dimensions; otherwise it may be dense.
_MAX_SPARSE_VERTICES, _MAX_DENSE_VERTICES = 50_000, 1_200
# A second-order term forms K P, which a kernel much wider than the hats fills.
_MAX_SPREAD_NUMBERS = 2**24


def can_coarsen(graph: Graph) -> bool:
    """Whether a coarse level is still worth trying."""
    return graph.n_rows >= MIN_COARSE_ROWS and "coarse" not in graph.cache


def has_coarse_space(graph: Graph) -> bool:
    return graph.cache.get("coarse") is not None


def coarse_level(field: Field) -> Coarse | None:
    """Return the correction, or None where no coarse basis would pay."""
    graph = field.graph
    if "coarse" not in graph.cache:
        basis = _basis(field)
        graph.cache["coarse"] = (
            None if basis is None else (basis, [_project(term, basis) for term in graph.terms])
        )
    if not has_coarse_space(graph):
        return None
    basis, parts = graph.cache["coarse"]
    matrix = sum(part * weight for part, weight in zip(parts, field.weights, strict=True))
    # Hats at the rim of the cloud can be linearly dependent.
    return Coarse(basis, csc_array(matrix + diags_array(1e-9 * (basis.T @ field.stiffness))))


def _basis(field: Field) -> csr_array | None:
    """Return the finest affordable basis of hat functions on the strongest kernel's points."""
    terms = zip(field.graph.terms, field.weights, strict=True)
    strengths = [
        (w * np.sum(t.diagonal - t.to_labels), t.coupling.edges) for t, w in terms if t.coupling
    ]
    edges = max(strengths, key=lambda pair: pair[0])[1]
    # Rows that were conditioned on have a scale of 0, and need no hats.
    free = np.arange(len(edges.points)) if edges.scale is None else np.flatnonzero(edges.scale)
    if len(free) < MIN_COARSE_ROWS:
        return None
    points = edges.points.take(free)
    hats = edges.backend.coarse_basis(points, _max_hats(field.graph, points))
    return None if hats is None else _placed(hats, free, edges, field.graph.n_rows)


def _max_hats(graph: Graph, points: PointCloud) -> int:
    kernels, n_dimensions = [term for term in graph.terms if term.coupling], len(points.columns)
    is_sparse = len({term.geometry for term in kernels}) == 1 and n_dimensions <= 3
    usual = len(points) // _ROWS_PER_VERTEX
    if all(term.is_dominant for term in kernels):
        return min(usual, _MAX_SPARSE_VERTICES if is_sparse else _MAX_DENSE_VERTICES)
    if is_sparse and n_dimensions <= 2:
        return min(int(len(points) / _ROWS_PER_CURVED_VERTEX), _MAX_SPARSE_VERTICES)
    return min(usual, _MAX_DENSE_VERTICES, _MAX_SPREAD_NUMBERS // graph.n_rows)


def _placed(hats: csr_array, free: np.ndarray, edges: Edges, n_rows: int) -> csr_array:
    """Put the hats' rows in their places among all rows, and drop the hats that touch none."""
    rows = free if edges.rows is None else edges.rows[free]
    place = csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (n_rows, len(rows)))
    return csr_array(place @ hats[:, hats.sum(axis=0) > 1e-6])


def _project(term: Term, basis: csr_array) -> csr_array:
    stiffness = diags_array(np.broadcast_to(term.stiffness, basis.shape[:1]))
    matrix = basis.T @ (stiffness @ basis)
    return matrix if term.coupling is None else matrix - 2 * term.coupling.project(basis)
