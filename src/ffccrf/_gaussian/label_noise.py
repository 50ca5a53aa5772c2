"""What a label with a known measurement error is worth.

An exact label has some variance v given all the others, so one with the error variance σ² has
``v + σ²``. A row whose every term is multiplied by ``v / (v + σ²)`` has just that variance. This
share is its count: 1 for an exact label, and 0 in the limit of one that says nothing.
"""

from dataclasses import replace

import numpy as np

from ffccrf._gaussian.conditionals import Conditionals, plain_base_weights
from ffccrf._gaussian.field import Graph
from ffccrf._gaussian.nodes import Nodes
from ffccrf._learning.newton import maximize
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats

# v and the counts depend on each other. Each round builds the filters, and a third changes little.
_ROUNDS = 2
_SAMPLE_ROWS = 50_000
# Errors that are all noise would leave v at 0. This quantile of their squares, a thirtieth of a
# Gaussian's variance, is its floor.
_LEAST_QUANTILE = 0.15
_VARIANCE_STEPS = 50
# A count of 0 would make A singular.
_LEAST_COUNT = 1e-30


def with_counts(nodes: Nodes) -> Nodes:
    """Return training rows with the counts that their labels' noise calls for."""
    noise = nodes.noise
    if noise is None or not noise.any():
        return nodes
    rows = sample_rows(len(nodes), _SAMPLE_ROWS)
    variance = _exact_variance((nodes.labels - nodes.blend)[rows], noise[rows])
    for _ in range(_ROUNDS if nodes.rows.links else 0):
        counts = _counts(variance, noise)
        graph = Graph.build(nodes, counts=counts)
        sample = Conditionals.of(graph.terms, graph.n_weights, nodes.labels, rows, counts)
        start = np.zeros(graph.n_weights)
        start[: graph.n_bases] = plain_base_weights(sample, graph.n_bases)
        weights, _ = maximize(sample, start, 1e-6 * start)
        variance = _exact_variance(sample.errors(weights)[0], noise[rows])
    return replace(nodes, counts=_counts(variance, noise))


def _counts(variance: float, noise: Floats) -> Floats:
    return np.maximum(variance / (variance + noise), _LEAST_COUNT)


def _exact_variance(errors: Floats, noise: Floats) -> float:
    """Return the likeliest v, if each error has the variance ``v + noise``, by Fisher's scoring."""
    squares = errors**2
    least = max(float(np.quantile(squares, _LEAST_QUANTILE)), 1e-12 * float(squares.mean()), 1e-30)
    variance = max(float(squares.mean()), least)
    for _ in range(_VARIANCE_STEPS):
        weights = (variance / (variance + noise)) ** 2
        told = weights > 0
        variance = max(float(weights[told] @ (squares - noise)[told] / (weights.sum() or 1)), least)
    return variance
