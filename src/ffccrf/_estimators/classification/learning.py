"""Learning the weights by one of the three objectives, and trying them on held-out rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ffccrf._discrete.calibration import (
    Verdict,
    calibrate,
    shares_of,
    simplest_of_the_best,
    with_fallback,
)
from ffccrf._discrete.field import ClassField
from ffccrf._discrete.inference import ClassInference
from ffccrf._discrete.likelihood import learn_by_likelihood
from ffccrf._discrete.nodes import ClassNodes
from ffccrf._discrete.predictive import PredictiveScore, held_out_labels
from ffccrf._discrete.prior import Optimum, Prior, Stopping, kernel_sizes, most_probable
from ffccrf._discrete.pseudo_likelihood import ClassConditionals
from ffccrf._discrete.weights import ClassWeights, Evidence
from ffccrf._estimators.classification.bases import ClassBases
from ffccrf._estimators.classification.held_out import HeldOutRows, hold_out
from ffccrf._estimators.classification.revisits import Visits
from ffccrf._estimators.classification.settings import ClassificationOptions
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import initial_weights, runner_of
from ffccrf._support.types import Floats

# What new rows may send each other beside the labels, as shares of the field's β. The labels
# have said most of it already, so the whole of it often counts the same evidence twice.
_SHARES = (0.0, 0.3)
# The steps that carry beliefs from the labels to the training rows that have none.
_COMPLETING_STEPS = 20


class LearnedField(NamedTuple):
    optimum: Optimum
    # On held-out rows: the field's, and that of the base models alone.
    verdict: Verdict
    plain: Verdict
    shares: Floats


def learn_field(
    options: ClassificationOptions, objective: str, bases: ClassBases, kernels: KernelSet
) -> LearnedField:
    nodes = bases.nodes(kernels)[0]
    visits = Visits.of(bases.data, bases.splits.sets, kernels, nodes.rows)
    nodes = visits.parted(nodes)
    # Where a kernel is not normalised, its size depends on which rows take part.
    sizes = kernel_sizes((nodes.labelled() if objective == "pseudo_likelihood" else nodes).rows)
    n_classes = nodes.n_classes if options.compatibility == "learned" else None
    prior = Prior(len(bases.estimators), sizes, n_classes)
    if objective == "predictive":
        linking = [] if options.neighbors == "train" else list(range(len(sizes)))
        held_out = hold_out(options, bases, kernels, visits, linking)
        optimum, offers = _learn_to_predict(options, prior, held_out)
    else:
        optimum = _learn_gibbs_field(options, objective, nodes, prior, bases.data.seed)
        field = optimum.weights
        linking = [] if options.neighbors == "train" else field.active()
        complete = partial(completed, field) if objective == "likelihood" else None
        held_out = hold_out(options, bases, kernels, visits, linking, complete)
        offers = [_as_gibbs(options, field, share) for share in _shares(options, linking)]

    labelled = nodes.labelled()
    alone = Evidence(labelled.log_probabilities, [])
    plain_prior = Prior(prior.n_bases, np.empty(0))
    alpha = ClassConditionals.of(alone, labelled.labels, plain_prior).best_potts().alpha
    if options.neighbors != "batch" and options.optimizer is not None:
        tested = [*held_out.graphs, *held_out.revealed]
        offers = [with_fallback(offer, alpha, tested) for offer in offers]
    verdict = simplest_of_the_best([calibrate(offer, held_out.graphs) for offer in offers])
    nothing = ClassWeights(alpha, np.zeros(len(sizes)))
    plain = calibrate(_as_gibbs(options, nothing, 0.0), held_out.graphs)
    shares = shares_of(verdict.inference, held_out.graphs)
    return LearnedField(optimum, verdict, plain, shares)


def completed(weights: ClassWeights, nodes: ClassNodes) -> Floats:
    """Return the labels' indicators, and the field's beliefs where there is no label."""
    if nodes.known.all():
        return nodes.indicators
    field = ClassField.among(nodes, weights.active())
    return field.beliefs(weights, _COMPLETING_STEPS, nodes.labels)


def _shares(options: ClassificationOptions, linking: list[int]) -> tuple[float, ...]:
    if not linking:
        return (0.0,)
    return _SHARES if options.neighbors == "all" and options.optimizer is not None else (1.0,)


def _as_gibbs(options: ClassificationOptions, field: ClassWeights, share: float) -> ClassInference:
    same = np.eye(len(field.beta))
    return ClassInference(
        field.mixed(np.vstack([same, share * same])), field, True, options.n_steps
    )


def _learn_gibbs_field(
    options: ClassificationOptions, objective: str, nodes: ClassNodes, prior: Prior, seed: int
) -> Optimum:
    labelled, runner = nodes.labelled(), runner_of(options)
    conditionals = ClassConditionals.of_labels(labelled, prior)
    start = _overruled(options, conditionals.best_potts())
    if options.optimizer is None:
        return Optimum(start, np.nan, 0)
    optimum = most_probable(
        conditionals.with_tables, len(labelled), prior, start, _stopping(options), runner
    )
    if objective == "pseudo_likelihood" or not nodes.rows.links:
        return optimum
    field, start = ClassField.among(nodes), _overruled(options, optimum.weights)
    return learn_by_likelihood(field, nodes.labels, prior, start, options.max_iter, seed, runner)


def _learn_to_predict(
    options: ClassificationOptions, prior: Prior, held_out: HeldOutRows
) -> tuple[Optimum, list[ClassInference]]:
    """Return the optimum, and the ways to predict that are worth a trial, the simplest first."""
    graphs, n_kernels = [*held_out.graphs, *held_out.revealed], len(prior.sizes)
    prior = replace(prior, sizes=np.tile(prior.sizes, 2))
    evidence = Evidence.joined([graph.field.unheard.take(graph.scored) for graph in graphs])
    labels = held_out_labels(graphs)
    unlinked = ClassConditionals.of(evidence, labels, prior).best_potts()
    start = _overruled(options, unlinked, copies=2)
    optimum, offers = Optimum(start, np.nan, 0), []
    if options.optimizer is not None:
        runner = runner_of(options)
        score = PredictiveScore(graphs, options.n_steps, runner)
        optimum = most_probable(score, len(labels), prior, start, _stopping(options), runner)
        # Held-out labels alone may lie much further apart than new rows will, and then their
        # edges to each other need strong proof. Unlabelled rows show the true density.
        if options.neighbors == "all" and len(labels) == sum(len(g.truth) for g in graphs):
            offers.append(unlinked)
    # A draw couples its rows by all that they would hear, were they labels or not.
    both = np.kron([options.neighbors != "batch", 1], np.eye(n_kernels))
    return optimum, [
        ClassInference(weights, weights.mixed(both), False, options.n_steps)
        for weights in [*offers, optimum.weights]
    ]


def _overruled(
    options: ClassificationOptions, weights: ClassWeights, copies: int = 1
) -> ClassWeights:
    """Put the user's initial weights in the place of these."""
    alpha = initial_weights("alpha_init", options.alpha_init, len(weights.alpha))
    beta = initial_weights("beta_init", options.beta_init, len(weights.beta) // copies)
    return replace(
        weights,
        alpha=weights.alpha if options.alpha_init is None else alpha.copy(),
        beta=weights.beta if options.beta_init is None else np.tile(beta, copies),
    )


def _stopping(options: ClassificationOptions) -> Stopping:
    return Stopping(float(options.tol), int(options.max_iter))
