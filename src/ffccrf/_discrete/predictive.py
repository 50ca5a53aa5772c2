"""The log-score of held-out rows, predicted as new rows will be: through the mean-field steps.

The score is taken at its best temperature. Without that, mean field's overconfidence would be
charged to the coupling, which then comes out too weak.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ffccrf._discrete.field import ClassField, from_others
from ffccrf._discrete.mean_field import mean_field_step
from ffccrf._discrete.nodes import UNKNOWN
from ffccrf._discrete.pseudo_likelihood import log_score
from ffccrf._discrete.temperature import fit_temperature, logits_of
from ffccrf._discrete.weights import ClassWeights, as_gradient
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Indices


class HeldOutGraph(NamedTuple):
    """Rows that are predicted together. Those with a label in `truth` are scored."""

    field: ClassField
    truth: Indices

    @property
    def scored(self) -> Indices:
        return np.flatnonzero(self.truth != UNKNOWN)


def held_out_labels(graphs: Sequence[HeldOutGraph]) -> Indices:
    return np.concatenate([graph.truth[graph.scored] for graph in graphs])


class PredictiveScore:
    def __init__(self, graphs: Sequence[HeldOutGraph], n_steps: int, runner: Runner) -> None:
        self._graphs, self._n_steps, self._runner = graphs, n_steps, runner
        self.labels = held_out_labels(graphs)

    def __call__(self, weights: ClassWeights) -> tuple[float, ClassWeights]:
        graphs, each = self._graphs, self._runner.map_in_threads
        paths = each(_steps, ((g.field, weights, self._n_steps) for g in graphs), len(graphs))
        ends = [path[-1][graph.scored] for graph, path in zip(graphs, paths, strict=True)]
        logits = logits_of(np.concatenate(ends))
        # At the best temperature, its own change does not move the score.
        temperature, value = fit_temperature(logits, self.labels)
        in_logits = log_score(logits / temperature, self.labels)[1] / temperature
        pieces = np.split(in_logits, np.cumsum([len(end) for end in ends[:-1]], dtype=np.intp))
        tasks = ((*task, weights) for task in zip(graphs, paths, pieces, strict=True))
        in_alpha, in_tables = zip(*each(_slopes, tasks, len(graphs)), strict=True)
        return value, as_gradient(np.sum(in_alpha, axis=0), np.sum(in_tables, axis=0))


def _steps(field: ClassField, weights: ClassWeights, n_steps: int) -> list[Floats]:
    path = [field.start(weights)]
    if field.couplings:
        unary, terms = field.evidence.logits(weights), field.pairwise(weights)
        for _ in range(n_steps):
            path.append(mean_field_step(unary, terms, path[-1]))
    return path


def _slopes(
    graph: HeldOutGraph, path: list[Floats], in_scored: Floats, weights: ClassWeights
) -> tuple[Floats, Floats]:
    """Run the steps backwards. The edges are symmetric, so a step's adjoint is one more pass."""
    field, n_classes = graph.field, in_scored.shape[1]
    in_logits, in_unary = np.zeros((2, *path[0].shape))
    in_logits[graph.scored] = in_scored
    in_tables = np.zeros((len(weights.beta), n_classes, n_classes))
    for beliefs in reversed(path[:-1]):
        in_unary += in_logits
        in_beliefs = np.zeros_like(beliefs)
        for edges, terms in field.couplings:
            returned = from_others(edges, in_logits)
            in_tables[terms] += beliefs.T @ returned
            if weights.deviations is None:
                in_beliefs += np.multiply(returned, weights.beta[terms].sum(), out=returned)
            else:
                in_beliefs += returned @ weights.total(terms, n_classes)
        # Back through the softmax.
        in_beliefs -= np.einsum("nk,nk->n", beliefs, in_beliefs)[:, None]
        in_logits = np.multiply(in_beliefs, beliefs, out=in_beliefs)
    by_steps, by_start = field.evidence.slopes(in_unary), field.unheard.slopes(in_logits)
    return by_steps[0] + by_start[0], by_steps[1] + by_start[1] + in_tables
