"""A graph's terms, and the A and b that they make at some weights."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.terms import Coupling, Term, base_terms, kernel_terms, weak_terms
from ffccrf._linalg.dense_blocks import DenseBlocks
from ffccrf._linalg.operator import per_row
from ffccrf._support.types import Floats, Indices

# Reading a block off a linear-time filter takes one channel for each of its rows.
MAX_PROBED_ROWS = 128
# Beside huge weights, rounding can exceed the weak prior and leave a dense A indefinite.
ROUNDING_MARGIN = 1e-13


@dataclass(frozen=True)
class Graph:
    """The terms of some rows: base models, then kernels, then any weak prior, whose weight is 1."""

    terms: tuple[Term, ...]
    n_bases: int
    n_weights: int
    n_rows: int
    groups: Indices | None
    # What solvers derive from the terms alone, kept from one set of weights to the next.
    cache: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def build(cls, nodes: Nodes, linked: bool = True, counts: Floats | None = None) -> "Graph":
        """With `counts`, each row is that part of a whole one, in every term."""
        bases = base_terms(nodes, counts)
        kernels = kernel_terms(nodes.rows, nodes.blend, linked, counts)
        terms = (*bases, *kernels, *weak_terms(nodes, counts))
        return cls(terms, len(bases), len(bases) + len(kernels), len(nodes), nodes.rows.groups)

    def dense_blocks(self, max_exact_rows: int) -> DenseBlocks | None:
        """Return the groups, if all are small enough for dense algebra."""
        backends = [term.coupling.edges.backend for term in self.terms if term.coupling]
        is_exact = any(backend.is_quadratic for backend in backends)
        limit = max_exact_rows if is_exact else MAX_PROBED_ROWS
        if self.groups is None and self.n_rows > limit:
            return None
        blocks = DenseBlocks(self.n_rows, self.groups)
        return blocks if blocks.largest <= limit else None

    def given(self, y: Floats) -> "Graph":
        """Condition on the values of `y` that are not NaN. Their own rows are cut off, at 0."""
        unknown = np.isnan(y).astype(np.float64)
        known = np.column_stack([1 - unknown, np.nan_to_num(y)])
        distinct = {term.coupling for term in self.terms if term.coupling is not None}
        cut = {edges: (edges.scaled(unknown), edges.product(known, 2.0).T) for edges in distinct}
        terms = []
        for term in self.terms:
            if term.coupling is not None:
                edges, (to_known, target) = cut[term.coupling]
                # A second-order term has negative entries too.
                to_labels = term.to_labels + np.maximum(to_known, 0)
                term = replace(term, rhs=term.rhs + target, coupling=edges, to_labels=to_labels)
            terms.append(replace(term, rhs=term.rhs * unknown))
        return replace(self, terms=tuple(terms), cache={})


class Field:
    """A graph at some weights: ``y ~ Normal(A⁻¹ b, (2A)⁻¹)``."""

    def __init__(self, graph: Graph, weights: Floats) -> None:
        self.graph = graph
        self.weights = np.append(weights, 1.0)[: len(graph.terms)]
        # Kernels that share their edges take one pass together.
        self.couplings: dict[Coupling, float] = {}
        for term, weight in zip(graph.terms, self.weights, strict=True):
            if term.coupling is not None and weight > 0:
                self.couplings[term.coupling] = self.couplings.get(term.coupling, 0.0) + weight
        self.stiffness = self.combine(term.stiffness for term in graph.terms)

    def combine(self, parts: Iterable[Floats | float]) -> Floats:
        """Return the weighted sum of one vector for each of the first terms."""
        total, constant = None, 0.0
        for part, weight in zip(parts, self.weights, strict=False):
            if isinstance(part, float):
                constant += weight * part
            elif total is None:
                total = weight * part
            else:
                total += weight * part
        if total is None:
            return np.full(self.graph.n_rows, constant)
        if constant:
            total += constant
        return total

    @cached_property
    def majorant(self) -> Floats:
        """The diagonal D that preconditions A, with ``A ≤ 2 D``: A's own, where that will do."""
        if all(term.is_dominant for term in self.graph.terms):
            return self.diagonal
        return self.combine(term.majorant for term in self.graph.terms)

    @cached_property
    def diagonal(self) -> Floats:
        return self.combine(term.diagonal for term in self.graph.terms)

    def rhs(self) -> Floats:
        return self.combine(term.rhs for term in self.graph.terms)

    def base_mean(self) -> Floats:
        """Return the mean that the field would have without its kernels."""
        bases = self.graph.terms[: self.graph.n_bases]
        if len(bases) == 1 and isinstance(bases[0].stiffness, float):
            return np.array(bases[0].rhs)
        mass, total = self.combine(t.stiffness for t in bases), self.combine(t.rhs for t in bases)
        return np.divide(total, mass, out=total, where=mass > 0)

    def add_coupling(self, values: Floats, out: Floats) -> None:
        """Turn `out` from ``stiffness * values`` into ``A @ values``."""
        for edges, weight in self.couplings.items():
            edges.add_product(values, out, -2 * weight)

    def product(self, values: Floats) -> Floats:
        out = per_row(self.stiffness, values) * values
        self.add_coupling(values, out)
        return out
