"""Joint draws of the labels of some rows."""

import numpy as np

from ffccrf._discrete.field import ClassField, clamped
from ffccrf._discrete.nodes import one_hot
from ffccrf._discrete.prior import size_of
from ffccrf._discrete.sampler import GibbsSampler
from ffccrf._discrete.temperature import logits_of
from ffccrf._discrete.weights import ClassWeights
from ffccrf._support.types import Floats, Indices

_BURN_IN, _SWEEPS_A_DRAW = 60, 5
# How far one sweep moves a row's unary terms against the excess of its label.
_CORRECTION = 0.3
# Under a stronger total coupling, one class floods a region faster than that can stop it.
_STRONGEST = 7.0


def draw_labels(
    field: ClassField,
    weights: ClassWeights,
    given: Indices,
    marginals: Floats | None,
    n_draws: int,
    rng: np.random.Generator,
) -> Indices:
    """Return (n, n_draws) labels from one chain, with the rows that are `given` held.

    With `marginals`, the field gives only its coupling, and the unary terms are adjusted as the
    chain runs until each row takes each class that often.
    """
    if marginals is not None:
        weights = _capped(field, weights, marginals.shape[1])
    sampler = GibbsSampler(field, rng)
    sweep, unary = sampler.sweeper(weights), sampler.unary(weights, given)
    if marginals is not None:
        # The marginals are a mean field of these terms.
        heard = field.sent(marginals).logits(weights) - field.evidence.logits(weights)
        unary = clamped(logits_of(marginals) - heard, given)
    labels = sampler.independent(unary if marginals is None else logits_of(marginals))
    draws = np.empty((len(labels), n_draws), np.intp)
    for draw in range(n_draws):
        for _ in range((_SWEEPS_A_DRAW if draw else _BURN_IN) if field.couplings else 1):
            labels = sweep(labels, unary)
            if marginals is not None and field.couplings:
                unary += _CORRECTION * (marginals - one_hot(labels, unary.shape[1]))
        draws[:, draw] = labels
    return draws


def _capped(field: ClassField, weights: ClassWeights, n_classes: int) -> ClassWeights:
    strengths = weights.strengths_and_tables(n_classes)[0]
    total = sum(size_of(edges) * strengths[terms].sum() for edges, terms in field.couplings)
    return weights.mixed(np.eye(len(strengths)) * _STRONGEST / max(total, _STRONGEST))
