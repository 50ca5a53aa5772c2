"""Learning α and β: survey the batches of groups, choose a start, and climb."""

from copy import copy
from typing import NamedTuple

import numpy as np

from ffccrf._filters import BACKENDS
from ffccrf._gaussian.conditionals import Conditionals, plain_base_weights
from ffccrf._gaussian.log_determinant import MAX_EXACT_ROWS
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.objectives import (
    Evaluation,
    GroupBatch,
    Setting,
    conditional_objective,
    total,
)
from ffccrf._graph.rows import Rows
from ffccrf._learning.ascent import Schedule, ascend
from ffccrf._learning.newton import maximize
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import folds_within
from ffccrf._support.types import Floats, Fold, Mask

# Nothing in the mean-field objective stops α from collapsing. The other objectives need a bound
# only to keep A well conditioned.
MEAN_FIELD_COUPLING, _MAX_COUPLING = 100.0, 1e5
# Rows enough for a start and for the shares.
_SAMPLE_ROWS = 50_000
# In log weights a term that starts at 0 stays there, so each starts with this share at least.
_MIN_START_SHARE = 1e-3
# A row is linked if its edges sum to about this share of its edge to itself.
_FAINT_EDGE, _LEAST_LINKED_ROWS = 0.01, 6


class Learned(NamedTuple):
    weights: Floats
    history: Floats  # the objective at the start and after each step
    shares: Floats  # each term's mean part of A's diagonal
    mean_diagonals: Floats
    solved: bool  # whether the last solves converged
    converged: bool
    at_bound: bool
    estimated: bool  # whether the likelihood's log-determinant did


def learn_weights(
    nodes: Nodes,
    folds: list[Fold],
    setting: Setting,
    initial: Floats,
    schedule: Schedule,
    runner: Runner,
) -> Learned:
    """Return the weights, α then β, from `initial`, which is NaN where the start is left open."""
    _refuse_large_exact_graphs(nodes, setting)
    n_bases, local = len(nodes.predictions), setting.needs_only_conditionals
    optimizes, is_error = schedule.optimizer is not None, setting.objective == "squared_error"
    batches = _batches(nodes, folds, setting)
    # Conditionals are computed once, anywhere, and a copy of the batch takes its filters with it.
    # The other objectives return to the filters at every step.
    visit = runner.map if local else runner.map_in_threads
    kept_share = 1.0 if local else _SAMPLE_ROWS / len(nodes)
    tasks = ((copy(batch) if local else batch, kept_share) for batch in batches)
    parts, sums = zip(*visit(_survey, tasks, len(batches), "sets of groups"), strict=True)
    conditionals = Conditionals.concatenate(parts)
    n_observations = len(nodes) if nodes.counts is None else float(nodes.counts.sum())
    mean_diagonals = np.sum(sums, axis=0) / n_observations

    def over_batches(weights: Floats) -> Evaluation:
        return total(visit(_evaluate, ((batch, weights) for batch in batches), len(batches)))

    sample = conditionals.thinned(_SAMPLE_ROWS)
    # A kernel with next to no edges must not be made up for by a huge weight.
    kernel_sizes = np.maximum(mean_diagonals[n_bases:], 1e-3)
    sizes = np.append([_typical_confidence(w) for w in nodes.confidences], kernel_sizes)
    start, free = np.zeros(len(sizes)), np.ones(len(sizes), dtype=bool)
    if optimizes:
        free[n_bases:] = _have_edges(sample, nodes.rows)
    start[free] = _start(sample.of_terms(free), sizes[free], n_bases, initial[free], optimizes)
    ascent = ascend(
        conditional_objective(setting.objective, conditionals) if local else over_batches,
        start,
        schedule,
        runner,
        n_bases=n_bases,
        sizes=sizes,
        max_coupling=MEAN_FIELD_COUPLING if setting.objective == "mean_field" else _MAX_COUPLING,
        unit=lambda first: max(-first, 1e-12 * n_observations) if is_error else n_observations,
    )
    weights, last = ascent.weights, ascent.last
    _, precision = sample.errors(weights)
    shares = weights * np.mean(sample.counted(sample.diagonals[:-1] / precision), axis=1)
    if optimizes and last.misfit > 0:
        weights = weights * min(last.n_rows / last.misfit, 1e12)
    status = last.converged, ascent.converged, ascent.at_bound, last.estimated
    return Learned(weights, ascent.history, shares / shares.sum(), mean_diagonals, *status)


def _typical_confidence(confidence: Floats | None) -> float:
    """Return the mean, unless a few rows that are all but certain would decide it."""
    if confidence is None:
        return 1.0
    return float(np.minimum(confidence, 100 * np.median(confidence[confidence > 0])).mean())


def _have_edges(sample: Conditionals, rows: Rows) -> Mask:
    """Return which kernels link enough training rows for their weights to be learned.

    A huge weight would make up for faint edges, and then flatten new rows that lie closer together.
    """
    diagonals = sample.diagonals[-1 - len(rows.links) : -1]
    found = []
    for link, diagonal in zip(rows.links, diagonals, strict=True):
        geometry = rows.geometries[link.geometry]
        own = 1.0 if geometry.normalize else geometry.backend.nominal_diagonal(geometry.points)
        least = sample.counted(np.full(len(diagonal), (_FAINT_EDGE * np.min(own)) ** link.order))
        found.append(np.sum(diagonal > least) >= min(_LEAST_LINKED_ROWS, len(diagonal) / 2))
    return np.array(found, dtype=bool)


def _start(
    sample: Conditionals, sizes: Floats, n_bases: int, initial: Floats, refine: bool
) -> Floats:
    """Fill in `initial` at a coupling of 1, or with the pseudo-likelihood's maximum."""
    weights, open_ = initial.copy(), np.isnan(initial)
    alpha, beta = weights[:n_bases], weights[n_bases:]
    np.copyto(alpha, plain_base_weights(sample, n_bases), where=open_[:n_bases])
    even = alpha @ sizes[:n_bases] / sizes[n_bases:] / max(len(beta), 1)
    np.copyto(beta, even, where=open_[n_bases:])
    if not refine:
        return weights
    if open_.all():
        weights, _ = maximize(sample, weights, 1e-6 * weights)
    floor = _MIN_START_SHARE * (weights @ sizes) / sizes
    return np.where(open_ | (weights == 0), np.maximum(weights, floor), weights)


def _batches(nodes: Nodes, folds: list[Fold], setting: Setting) -> list[GroupBatch]:
    folds = folds if setting.needs_folds else []
    return [
        GroupBatch(
            nodes.take(rows), folds and folds_within(folds, rows, len(nodes)), setting, index
        )
        for index, rows in enumerate(nodes.rows.batches())
    ]


def _refuse_large_exact_graphs(nodes: Nodes, setting: Setting) -> None:
    is_exact = any(geometry.backend.is_quadratic for geometry in nodes.rows.geometries)
    if setting.objective == "likelihood" and is_exact:
        largest = nodes.rows.largest_group()
        if largest > MAX_EXACT_ROWS:
            raise ValueError(
                f"The exact likelihood takes O(N³) time, and at most {MAX_EXACT_ROWS:,} rows in a "
                f"graph; this one has {largest:,}. Use backend={next(iter(BACKENDS))!r} or another "
                "objective."
            )


def _survey(batch: GroupBatch, kept_share: float) -> tuple[Conditionals, Floats]:
    conditionals = batch.conditionals
    kept = conditionals.thinned(int(np.ceil(kept_share * len(batch.nodes))))
    return kept, conditionals.diagonals[:-1].sum(axis=1)


def _evaluate(batch: GroupBatch, weights: Floats) -> Evaluation:
    return batch.objective(weights)
