"""The one number that makes mean field's probabilities as sure as they deserve to be."""

import numpy as np
from scipy.optimize import minimize_scalar

from ffccrf._discrete.pseudo_likelihood import log_score
from ffccrf._support.types import Floats, Indices

# A prior on the temperature's logarithm keeps it finite where no held-out row is wrong.
_SPREAD, _LIMIT = 0.5, 7.0


def logits_of(beliefs: Floats) -> Floats:
    return np.log(np.maximum(beliefs, np.finfo(beliefs.dtype).tiny))


def fit_temperature(logits: Floats, labels: Indices) -> tuple[float, float]:
    """Return the best divisor of (n, K) logits, and the log-score with it, its prior included."""

    def loss(log_temperature: float) -> float:
        score = log_score(logits * np.exp(-log_temperature), labels)[0]
        return 0.5 * (log_temperature / _SPREAD) ** 2 - score

    best = minimize_scalar(loss, bounds=(-_LIMIT, _LIMIT), options={"xatol": 1e-7})
    return float(np.exp(best.x)), -float(best.fun)
