"""What held-out rows say of a field: how far new rows may trust each other, and how sure to be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from ffccrf._discrete.inference import ClassInference
from ffccrf._discrete.predictive import HeldOutGraph, held_out_labels
from ffccrf._discrete.temperature import fit_temperature, logits_of
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Floats, Mask

# The quantile of the held-out rows' support, below which the weights were hardly tested.
_RARE_SUPPORT = 0.02
# Standard errors by which one way to predict must beat another.
_LEAST_T = 2.0


class Verdict(NamedTuple):
    """A calibrated model, and for each held-out row its log-score and whether it was right."""

    inference: ClassInference
    scores: Floats
    hits: Mask


def calibrate(inference: ClassInference, graphs: Sequence[HeldOutGraph]) -> Verdict:
    labels = held_out_labels(graphs)
    logits = logits_of(np.concatenate([inference.beliefs(g.field)[g.scored] for g in graphs]))
    temperature = fit_temperature(logits, labels)[0]
    scores = log_softmax(logits / temperature, axis=1)[np.arange(len(labels)), labels]
    hits = logits.argmax(axis=1) == labels
    # The temperature is that of rows amid labels. Far from them it must cancel.
    plain = None if inference.plain_alpha is None else temperature * inference.plain_alpha
    return Verdict(replace(inference, temperature=temperature, plain_alpha=plain), scores, hits)


def is_clearly_above(first: Floats | Mask, second: Floats | Mask) -> bool:
    return is_significant(np.subtract(first, second, dtype=np.float64), _LEAST_T)


def simplest_of_the_best(verdicts: Sequence[Verdict]) -> Verdict:
    """Return the first, unless another is clearly better."""
    better = [
        verdict for verdict in verdicts if is_clearly_above(verdict.scores, verdicts[0].scores)
    ]
    return max(better, key=lambda verdict: verdict.scores.sum(), default=verdicts[0])


def with_fallback(
    inference: ClassInference, plain_alpha: Floats, graphs: Sequence[HeldOutGraph]
) -> ClassInference:
    """Note how much support the rows had that the weights were learned for."""
    support = np.concatenate([inference.support(graph.field)[graph.scored] for graph in graphs])
    if inference.is_gibbs:
        support = support[support > 0]  # its weights are those of rows amid labels
    usual = float(np.quantile(support, _RARE_SUPPORT)) if len(support) else 0.0
    return replace(inference, plain_alpha=plain_alpha, usual_support=usual)


def shares_of(inference: ClassInference, graphs: Sequence[HeldOutGraph]) -> Floats:
    """Return each base model's and kernel's part in the spread of held-out rows' logits."""
    weights, n_kernels = inference.weights, len(inference.coupling.beta)
    spreads = np.zeros(len(weights.alpha) + n_kernels)
    for graph in graphs:
        logs, messages = graph.field.sent(inference.beliefs(graph.field)).take(graph.scored)
        spreads[: len(logs)] += weights.alpha * logs.std(axis=2).sum(axis=1)
        for term, message in enumerate(messages):
            if message is not None:
                part = message @ weights.total([term], logs.shape[2])
                spreads[len(logs) + term % n_kernels] += part.std(axis=1).sum()
    return spreads / spreads.sum() if spreads.any() else np.full(len(spreads), 1 / len(spreads))
