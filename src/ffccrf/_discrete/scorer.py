"""Scoring sets of candidate kernels by pseudo-likelihood: one filter each, and no inference."""

import numpy as np

from ffccrf._discrete.field import from_others
from ffccrf._discrete.nodes import ClassNodes
from ffccrf._discrete.prior import Prior, size_of
from ffccrf._discrete.pseudo_likelihood import ClassConditionals
from ffccrf._filters import SpreadError
from ffccrf._graph.edges import edges_among
from ffccrf._search.scorer import Candidate, MakeScorer, Model, Scorer, Space
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats

# Weights are fitted on about this many rows times classes, and on no fewer rows than the second.
_FITTED_NUMBERS, _MIN_FITTED_ROWS = 40_000, 2_000


def class_scorers_of(nodes: ClassNodes, sees_labels: bool) -> MakeScorer:
    return lambda space, rows: ClassScorer(space, nodes.take(rows), sees_labels)


class ClassScorer(Scorer):
    """Neighbours send their labels if new rows will see labels, and else their base prediction."""

    def __init__(self, space: Space, nodes: ClassNodes, sees_labels: bool) -> None:
        super().__init__(space, np.where(nodes.known[:, None], nodes.indicators, nodes.blend))
        self._nodes = nodes
        self._sent = self.targets if sees_labels else nodes.blend
        self._logs = nodes.log_probabilities[:, self.scored].transpose(0, 2, 1)
        self._labels = nodes.labels[self.scored]
        known = np.flatnonzero(nodes.known[self.scored])
        count = max(_FITTED_NUMBERS // nodes.n_classes, _MIN_FITTED_ROWS)
        self._fitted = known[sample_rows(len(known), count)]
        self._fitted_logs = self._logs[:, :, self._fitted]
        self._seen: dict[Candidate, tuple[Floats, float]] = {}

    @property
    def plain_weights(self) -> Floats:
        return np.full(len(self._logs), 1 / len(self._logs))

    def objective(self, kernels: tuple[Candidate, ...]) -> ClassConditionals:
        for kernel in kernels:
            if kernel not in self._seen:
                for variant, (message, size) in self._messages(kernel).items():
                    self._seen[variant] = message[:, self._fitted], size
        seen = [self._seen[kernel] for kernel in kernels]
        features = np.array([*self._fitted_logs, *(message for message, _ in seen)], order="C")
        prior = Prior(len(self._logs), np.array([size for _, size in seen]))
        return ClassConditionals(features, self._labels[self._fitted], prior)

    def errors(self, model: Model) -> Floats:
        features = np.array([*self._logs, *(self._messages(k)[k][0] for k in model.kernels)])
        prior = Prior(len(self._logs), np.ones(len(model.kernels)))
        predicted = ClassConditionals(features, self._labels, prior).probabilities(model.weights)
        return (self.targets[self.scored] - predicted.T) * self._nodes.known[self.scored, None]

    def _messages(self, kernel: Candidate) -> dict[Candidate, tuple[Floats, float]]:
        """Return the (K, scored rows) messages and the kernel's size, on labels and residuals."""
        try:
            edges = edges_among(self.space.geometry(kernel))
        except SpreadError:
            edges = None  # a wild outlier rules the candidate out
        if edges is None:
            return dict.fromkeys(kernel.both_ways(), (np.zeros(self._logs.shape[1:]), 1.0))
        size = 1.0 if kernel.normalize else size_of(edges)
        sent = np.hstack([self._sent, self._sent - self._nodes.blend])
        held_out = self.space.held_out
        sums = from_others(edges, sent) if held_out is None else held_out.sums(edges.product, sent)
        halves = np.split(sums[self.scored].T, 2)
        return {way: (half, size) for way, half in zip(kernel.both_ways(), halves, strict=True)}
