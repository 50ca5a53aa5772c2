"""Scoring sets of candidate kernels by pseudo-likelihood: one filter each, and no solves."""

from dataclasses import replace

import numpy as np

from ffccrf._filters import SpreadError
from ffccrf._gaussian.conditionals import Conditionals, plain_base_weights
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.terms import base_terms, weak_terms
from ffccrf._graph.edges import edges_among
from ffccrf._learning.outliers import outlier_limit
from ffccrf._search.scorer import Candidate, MakeScorer, Model, Scorer, Space
from ffccrf._support.types import Floats


def scorers_of(nodes: Nodes) -> MakeScorer:
    # Clip wild labels, or the best kernel is whichever leaves them without neighbours.
    residuals = nodes.labels - nodes.blend
    limit = outlier_limit(residuals)
    clipped = replace(nodes, y=nodes.blend + np.clip(residuals, -limit, limit))
    return lambda space, rows: GaussianScorer(space, clipped.take(rows))


class GaussianScorer(Scorer):
    def __init__(self, space: Space, nodes: Nodes) -> None:
        super().__init__(space, nodes.labels)
        n_bases, labels = len(nodes.predictions), nodes.labels
        self._smoothed = np.column_stack([np.ones(len(nodes)), labels, labels - nodes.blend])
        self._counts = counts = nodes.counts
        terms = [*base_terms(nodes, counts), *weak_terms(nodes, counts)]
        self._bases = Conditionals.of(terms, n_bases, labels, self.scored, counts)
        self._plain = plain_base_weights(self._bases, n_bases)
        self._seen: dict[Candidate, tuple[Floats, Floats]] = {}

    @property
    def plain_weights(self) -> Floats:
        return self._plain

    def errors(self, model: Model) -> Floats:
        errors, counts = self.objective(model.kernels).errors(model.weights)[0], self._bases.counts
        return errors if counts is None else errors * np.sqrt(counts)

    def objective(self, kernels: tuple[Candidate, ...]) -> Conditionals:
        parts = [self._terms(kernel) for kernel in kernels]
        forces, diagonals = self._bases.forces, self._bases.diagonals
        return Conditionals(
            np.array([*forces[:-1], *(force for force, _ in parts), forces[-1]]),
            np.array([*diagonals[:-1], *(diagonal for _, diagonal in parts), diagonals[-1]]),
            self._bases.counts,
        )

    def _terms(self, kernel: Candidate) -> tuple[Floats, Floats]:
        if kernel not in self._seen:
            sums = self._neighbour_sums(kernel)
            # A row that is alone has only rounding here, which a large weight could exploit.
            mass, *totals = 2 * sums.T * (sums[:, 0] > 1e-9)
            own = self._smoothed[self.scored, 1:].T
            for variant, values, total in zip(kernel.both_ways(), own, totals, strict=True):
                self._seen[variant] = mass * values - total, mass
        return self._seen[kernel]

    def _neighbour_sums(self, kernel: Candidate) -> Floats:
        """Sum 1, the labels and the residuals over the edges of each scored row to the others."""
        values, held_out = self._smoothed, self.space.held_out
        try:
            edges = edges_among(self.space.geometry(kernel), counts=self._counts)
        except SpreadError:
            edges = None  # a wild outlier rules the candidate out
        if edges is None:
            return np.zeros_like(values[self.scored])
        if held_out is not None:
            return held_out.sums(edges.product, values)[self.scored]
        return (edges.product(values) - edges.self_weights[:, None] * values)[self.scored]
