"""The terms of A and b, which are linear in the weights: one for each base model and kernel."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from ffccrf._gaussian.curvature import CurvatureGraph
from ffccrf._gaussian.nodes import Nodes
from ffccrf._graph.edges import Edges, edges_among
from ffccrf._graph.rows import Geometry, LabelledPoints, LabelSums, Rows
from ffccrf._linalg.operator import per_row
from ffccrf._support.types import Floats

# The weight of the training mean on a row with no prediction; without it A can be singular.
WEAK_PRIOR = 1e-6


class Coupling(Protocol):
    """The symmetric matrix C through which a term joins rows. `Edges` or a `Curvature`."""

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

    `to_labels` is the part of the stiffness that comes from edges to labels. A number stands for
    a constant vector.
    """

    stiffness: Floats | float
    rhs: Floats | float = 0.0
    coupling: Coupling | None = None
    to_labels: Floats | float = 0.0
    # Whether A_j is diagonally dominant. If not, it is at most twice its stiffness.
    is_dominant: bool = True
    # The place of a kernel's geometry among those of the rows.
    geometry: int | None = None

    @cached_property
    def diagonal(self) -> Floats | float:
        if self.coupling is None:
            return self.stiffness
        # A row's edge to itself cancels in A, to rounding.
        return np.maximum(self.stiffness - 2 * self.coupling.self_weights, 0)

    @property
    def majorant(self) -> Floats | float:
        """A diagonal D with ``A_j ≤ 2 D``."""
        return self.diagonal if self.is_dominant else self.stiffness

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


def base_terms(nodes: Nodes, counts: Floats | None = None) -> list[Term]:
    terms = []
    for values, confidence in zip(nodes.predictions, nodes.confidences, strict=True):
        if counts is not None:
            confidence = counts if confidence is None else counts * confidence
        terms.append(
            Term(1.0, values) if confidence is None else Term(confidence, confidence * values)
        )
    return terms


def weak_terms(nodes: Nodes, counts: Floats | None = None) -> list[Term]:
    """Return the term that holds the rows without a prediction, if there are any."""
    lacking = nodes.lacks_prediction()
    weight = WEAK_PRIOR if counts is None else WEAK_PRIOR * counts
    return [Term(np.where(lacking, weight, 0.0))] if lacking.any() else []


def laplacian_term(
    geometry: Geometry, outside_mass: Floats | None = None, counts: Floats | None = None
) -> Term:
    """Return twice the Laplacian of the edges among the rows."""
    edges = edges_among(geometry, outside_mass, counts)
    if edges is None:
        return Term(0.0)
    return Term(edges.product(np.ones(edges.n_rows), 2.0), coupling=edges)


def kernel_terms(
    rows: Rows, blend: Floats, linked: bool, counts: Floats | None = None
) -> list[Term]:
    """Return each kernel's term: edges among the rows, if `linked`, and edges to the labels."""
    # Kernels on outputs and on residuals share these.
    laplacians: dict[int, Term] = {}
    curvatures: dict[int, CurvatureGraph | None] = {}
    terms = []
    for link in rows.links:
        place, geometry, sums = link.geometry, rows.geometries[link.geometry], link.to_labels
        if not linked:
            term = _with_labels(Term(0.0), sums)
        elif link.order == 1:
            if place not in laplacians:
                laplacians[place] = laplacian_term(geometry, sums and sums.mass, counts)
            term = _with_labels(laplacians[place], sums)
        else:
            labelled = link.labelled and link.labelled.sharing_groups(rows.groups)
            if place not in curvatures:
                curvatures[place] = CurvatureGraph.of(geometry, counts, labelled)
            term = _curvature_term(curvatures[place], labelled, sums)
        if link.on_residuals:
            term = replace(term, rhs=term.rhs + term.product(blend))
        terms.append(replace(term, geometry=place))
    return terms


def _with_labels(term: Term, sums: LabelSums | None) -> Term:
    if sums is None:
        return term
    part = 2 * sums.degree
    return replace(term, stiffness=term.stiffness + part, rhs=2 * sums.total, to_labels=part)


def _curvature_term(
    graph: CurvatureGraph | None, labelled: LabelledPoints | None, sums: LabelSums | None
) -> Term:
    if graph is None:
        return Term(0.0)
    term = Term(graph.coupling.stiffness, coupling=graph.coupling, is_dominant=False)
    if labelled is None or sums is None:
        return term
    part = np.minimum(2 * sums.degree, term.diagonal)
    return replace(term, rhs=graph.rhs(labelled.targets), to_labels=part)
