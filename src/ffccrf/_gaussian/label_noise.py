"""Labels with a known measurement error, in the field.

An exact label has some variance v given all the others. A row whose every term is multiplied by
its label's weight, ``v / (v + σ²)``, has the variance ``v + σ²``. That factor is the row's count.
"""

from dataclasses import replace

import numpy as np

from ffccrf._gaussian.conditionals import Conditionals, plain_base_weights
from ffccrf._gaussian.field import Graph
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Request, infer
from ffccrf._learning.newton import maximize
from ffccrf._support.label_noise import is_overstated, label_weights
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats

# v and the counts depend on each other. Each round builds the filters, and a third changes little.
_ROUNDS = 2
_SAMPLE_ROWS = 50_000
# Where variances are sampled, the share that other labels have in a row's mean must not reach 0.
_MARGINAL_TOL, _LEAST_OTHERS_SHARE = 0.03, 1e-3


def with_counts(nodes: Nodes) -> Nodes:
    """Return training rows with the counts that their labels' noise calls for."""
    noise = nodes.noise
    if noise is None or not noise.any():
        return nodes
    rows = sample_rows(len(nodes), _SAMPLE_ROWS)
    counts = label_weights((nodes.labels - nodes.blend)[rows], noise, rows)
    for _ in range(_ROUNDS if nodes.rows.links else 0):
        graph = Graph.build(nodes, counts=counts)
        sample = Conditionals.of(graph.terms, graph.n_weights, nodes.labels, rows, counts)
        start = np.zeros(graph.n_weights)
        start[: graph.n_bases] = plain_base_weights(sample, graph.n_bases)
        weights, _ = maximize(sample, start, 1e-6 * start)
        counts = label_weights(sample.errors(weights)[0], noise, rows)
    return replace(nodes, counts=counts)


def given_the_others(nodes: Nodes, weights: Floats) -> tuple[Floats, Floats]:
    """Return each label less its mean given all the others, and the variance of an exact one."""
    graph = Graph.build(nodes, counts=nodes.counts)
    rows = Conditionals.of(graph.terms, graph.n_weights, nodes.labels, counts=nodes.counts)
    errors, precision = rows.errors(weights)
    return errors, rows.counted(0.5 / precision)


def given_noisy_others(nodes: Nodes, request: Request, trust: float, runner: Runner) -> Floats:
    """Return each label less its mean given the others, if those are readings of unknown values.

    A label is then one more base prediction, of the weight `trust` times its count. The less that
    is, the farther the field averages. One solve and its variances leave out each label in turn.
    """
    counts = np.ones(len(nodes)) if nodes.counts is None else nodes.counts
    predictions, confidences = (nodes.labels, *nodes.predictions), (counts, *nodes.confidences)
    latent = Nodes(nodes.rows, predictions, confidences, nodes.blend, None)
    weights = np.append(trust, request.weights)
    request = replace(request, weights=weights, linked=True, marginal_tol=_MARGINAL_TOL, rough=True)
    posterior = infer(latent, request, runner)
    others_share = np.maximum(1 - 2 * trust * counts * posterior.marginal, _LEAST_OTHERS_SHARE)
    return (nodes.labels - posterior.mean) / others_share


def credible_noise(errors: Floats, noise: Floats | None) -> Floats:
    """Return the noise to take out of held-out errors: none, if they contradict it."""
    return np.zeros(len(errors)) if noise is None or is_overstated(errors, noise) else noise
