"""The terms of A and b, which are linear in the weights: one for each base model and kernel."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from ffccrf._gaussian.nodes import Nodes
from ffccrf._graph.edges import Edges, edges_among
from ffccrf._graph.rows import Geometry, Rows
from ffccrf._linalg.operator import per_row
from ffccrf._support.types import Floats

# The pull to the training mean on a row with no prediction; without it A can be singular.
WEAK_PULL = 1e-6


class Coupling(Protocol):
    """The symmetric matrix C through which a term joins rows. `Edges` are one."""

    @property
    def edges(self) -> Edges:
        """The kernel matrix that it is made of."""

    @property
    def self_weights(self) -> Floats:
        """The diagonal of C."""

    def add_product(self, values: Floats, out: Floats, factor: float) -> None: ...

    def product(self, values: Floats, factor: float = 1.0) -> Floats: ...

    def scaled(self, factors: Floats) -> "Coupling":
        """Return ``diag(factors) C diag(factors)``."""

    def project(self, basis: csr_array) -> csr_array: ...


@dataclass(frozen=True)
class Term:
    """What one weight multiplies: ``A_j = diag(stiffness) − 2 coupling`` and ``b_j = rhs``.

    `pull` is the part of the stiffness that comes from edges to labels. A number stands for a
    constant vector.
    """

    stiffness: Floats | float
    rhs: Floats | float = 0.0
    coupling: Coupling | None = None
    pull: Floats | float = 0.0
    # A bound on the eigenvalues of A_j over its diagonal: 2 if it is diagonally dominant.
    spectral_bound: float = 2.0

    @cached_property
    def diagonal(self) -> Floats | float:
        if self.coupling is None:
            return self.stiffness
        # A row's edge to itself cancels in A, to rounding.
        return np.maximum(self.stiffness - 2 * self.coupling.self_weights, 0)

    def product(self, values: Floats) -> Floats:
        """Return ``A_j @ values``."""
        out = per_row(self.stiffness, values) * values
        if self.coupling is not None:
            self.coupling.add_product(values, out, -2.0)
        return out

    def force(self, values: Floats) -> Floats:
        """Return ``A_j @ values − b_j``, half the gradient of the term's energy."""
        out = self.product(values)
        out -= self.rhs
        return out


def base_terms(nodes: Nodes) -> list[Term]:
    return [
        Term(1.0, values) if confidence is None else Term(confidence, confidence * values)
        for values, confidence in zip(nodes.predictions, nodes.confidences, strict=True)
    ]


def weak_terms(nodes: Nodes) -> list[Term]:
    """Return the term that holds the rows without a prediction, if there are any."""
    lacking = nodes.lacks_prediction()
    return [Term(np.where(lacking, WEAK_PULL, 0.0))] if lacking.any() else []


def laplacian_term(geometry: Geometry, outside_mass: Floats | None = None) -> Term:
    """Return twice the Laplacian of the edges among the rows."""
    edges = edges_among(geometry, outside_mass)
    if edges is None:
        return Term(0.0)
    return Term(edges.product(np.ones(edges.n_rows), 2.0), coupling=edges)


def kernel_terms(rows: Rows, blend: Floats, linked: bool) -> list[Term]:
    """Return each kernel's term: edges among the rows, if `linked`, and edges to the labels."""
    masses = {link.geometry: link.to_labels.mass for link in rows.links if link.to_labels}
    among = [
        laplacian_term(geometry, masses.get(place)) if linked else Term(0.0)
        for place, geometry in enumerate(rows.geometries)
    ]
    terms = []
    for link in rows.links:
        term = among[link.geometry]
        if link.to_labels is not None:
            pull, rhs = 2 * link.to_labels.pull, 2 * link.to_labels.total
            term = replace(term, stiffness=term.stiffness + pull, rhs=rhs, pull=pull)
        if link.on_residuals:
            term = replace(term, rhs=term.rhs + term.product(blend))
        terms.append(term)
    return terms
