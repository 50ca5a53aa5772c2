"""``log det A`` and its gradient in the weights."""

from typing import Protocol

import numpy as np

from ffccrf._gaussian.field import ROUNDING_MARGIN, Field, Graph
from ffccrf._linalg.dense_blocks import DenseBlocks
from ffccrf._linalg.log_determinant import estimate_log_determinant
from ffccrf._support.types import Floats

# The exact likelihood keeps a dense matrix for each kernel.
MAX_EXACT_ROWS = 10_000
# The estimate's relative error falls as 1 / √(rows × probes).
_PROBE_NUMBERS, _MIN_PROBES, _MAX_PROBES = 2**16, 2, 16


class LogDeterminant(Protocol):
    def __call__(self, field: Field) -> tuple[float, Floats, bool]:
        """Return the value, its derivative in each term's weight, and whether it converged."""


def diagonal_log_determinant(field: Field) -> tuple[float, Floats, bool]:
    """The mean-field stand-in, ``Σ log A_ii``."""
    inverse = 1 / field.diagonal
    gradient = np.array([np.sum(term.diagonal * inverse) for term in field.graph.terms])
    return float(np.log(field.diagonal).sum()), gradient, True


def true_log_determinant(graph: Graph, rng: np.random.Generator) -> LogDeterminant:
    blocks = graph.dense_blocks(MAX_EXACT_ROWS)
    return _Quadrature(graph, rng) if blocks is None else _Dense(graph, blocks)


class _Dense:
    def __init__(self, graph: Graph, blocks: DenseBlocks) -> None:
        self._stacks = blocks.stacks
        self._edges = {
            j: blocks.of(t.coupling.product) for j, t in enumerate(graph.terms) if t.coupling
        }

    def __call__(self, field: Field) -> tuple[float, Floats, bool]:
        terms = field.graph.terms
        value, gradient = 0.0, np.zeros(len(terms))
        inverse_diagonal = np.empty(field.graph.n_rows)
        for stack, rows in enumerate(self._stacks):
            along = np.arange(rows.shape[1])
            matrix = np.zeros((*rows.shape, len(along)))
            for j, edges in self._edges.items():
                matrix -= 2 * field.weights[j] * edges[stack]
            matrix[:, along, along] += (1 + ROUNDING_MARGIN) * field.stiffness[rows]
            value += np.linalg.slogdet(matrix)[1].sum()
            inverse = np.linalg.inv(matrix)
            inverse_diagonal[rows] = inverse[:, along, along]
            for j, edges in self._edges.items():
                gradient[j] -= 2 * np.vdot(inverse, edges[stack])
        gradient += [np.sum(term.stiffness * inverse_diagonal) for term in terms]
        return float(value), gradient, True


class _Quadrature:
    """``log det A = Σ log A_ii + log det M``, with ``M = D^-½ A D^-½``."""

    def __init__(self, graph: Graph, rng: np.random.Generator) -> None:
        n_probes = np.clip(_PROBE_NUMBERS // graph.n_rows, _MIN_PROBES, _MAX_PROBES)
        self._probes = rng.choice([-1.0, 1.0], (graph.n_rows, n_probes))

    def __call__(self, field: Field) -> tuple[float, Floats, bool]:
        value, gradient, _ = diagonal_log_determinant(field)
        root = 1 / np.sqrt(field.diagonal)[:, None]
        estimate = estimate_log_determinant(lambda u: root * field.product(root * u), self._probes)
        # With w = D^-½ u:  uᵀ dM u = wᵀ dA w − Σ_i w_i (A w)_i dD_i / D_i.
        vectors, terms = root * estimate.vectors, field.graph.terms
        energies = [(term.product(vectors) * vectors) @ estimate.strengths for term in terms]
        total = field.combine(energies) / field.diagonal
        changes = [np.sum(e - total * t.diagonal) for e, t in zip(energies, terms, strict=True)]
        return value + estimate.value, gradient + np.array(changes), estimate.converged
