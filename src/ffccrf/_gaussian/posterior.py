"""Everything that a prediction needs from the field, one batch of groups at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.coarse import MIN_COARSE_ROWS
from ffccrf._gaussian.covariance import covariance_of
from ffccrf._gaussian.field import MAX_PROBED_ROWS, Field, Graph
from ffccrf._gaussian.mean import Solver
from ffccrf._gaussian.nodes import Nodes
from ffccrf._graph.independence import independent_batches, large_groups_apart
from ffccrf._graph.rows import joined
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats


@dataclass(frozen=True)
class Request:
    """A model, and what is wanted of it. `linked` says whether the rows see each other."""

    weights: Floats
    solver: Solver
    linked: bool
    seed: int
    # The relative error allowed in marginal standard deviations; None for no variances.
    marginal_tol: float | None = None
    rough: bool = False
    conditional_variance: bool = False
    n_draws: int = 0
    draw_seed: int = 0


class Posterior(NamedTuple):
    """The field's answer. What was not asked for is empty; known rows hold no meaning."""

    converged: bool
    mean: Floats
    conditional: Floats = np.empty(0)  # the variance given all other rows: equation 9
    marginal: Floats = np.empty(0)
    support: Floats = np.empty(0)  # the share of a row's edges that end at labels
    noise: Floats = np.empty(0)  # zero-mean joint draws, (rows, n_draws)


def infer(nodes: Nodes, request: Request, runner: Runner) -> Posterior:
    batches = independent_batches(nodes.rows, MIN_COARSE_ROWS - 1) if request.linked else []
    if len(batches) <= 1:
        return _infer_batch(nodes, request, 0)
    tasks = ((nodes.take(rows), request, index) for index, rows in enumerate(batches))
    converged, *parts = zip(
        *runner.map(_infer_batch, tasks, len(batches), "sets of groups"), strict=True
    )
    arrays = (joined(each, batches, len(nodes)) if len(each[0]) else each[0] for each in parts)
    return Posterior(all(converged), *arrays)


def _infer_batch(nodes: Nodes, request: Request, index: int) -> Posterior:
    field = _field(nodes, request)
    mean, _, converged = request.solver.mean(field)
    posterior = Posterior(converged, mean)
    if request.conditional_variance:
        posterior = posterior._replace(conditional=0.5 / field.diagonal)
    if request.marginal_tol is None:
        return posterior
    # Sampled variances must not depend on the company that a group is in.
    parts = large_groups_apart(nodes.rows, MAX_PROBED_ROWS) if field.couplings else []
    marginal, noise = np.empty(len(nodes)), np.empty((len(nodes), request.n_draws))
    # The last number keeps this stream apart from the variances' when the seeds are equal.
    draw_rng = np.random.default_rng([request.draw_seed, index, 1])
    for rows in parts if len(parts) > 1 else [slice(None)]:
        own = _field(nodes.take(rows), request) if len(parts) > 1 else field
        rng = np.random.default_rng([request.seed, 0])
        covariance = covariance_of(own, rng, request.rough)
        marginal[rows] = covariance.diagonal(request.marginal_tol, rng)
        if request.n_draws:
            noise[rows] = covariance.draw(request.n_draws, draw_rng)
    posterior = posterior._replace(marginal=marginal, support=_support(field))
    return posterior._replace(noise=noise) if request.n_draws else posterior


def _field(nodes: Nodes, request: Request) -> Field:
    graph = Graph.build(nodes, request.linked)
    return Field(graph if nodes.y is None else graph.given(nodes.y), request.weights)


def _support(field: Field) -> Floats:
    graph = field.graph
    kernels = graph.terms[graph.n_bases : graph.n_weights]
    degree = field.combine([0.0] * graph.n_bases + [term.diagonal for term in kernels])
    # Edges that are a mere trace of a row's precision are no support, wherever they end.
    to_labels = field.combine(term.to_labels for term in graph.terms)
    return to_labels / (degree + 1e-3 * field.diagonal)
