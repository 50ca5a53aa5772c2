"""The one number that makes mean field's probabilities as sure as they deserve to be."""

import numpy as np

from ffccrf._support.types import Floats, Indices

# A prior on the temperature's logarithm keeps it finite where no held-out row is wrong.
_SPREAD = 0.5
_MAX_STEPS, _TOL = 50, 1e-7
# It stands in for a logit of −inf, whose product with a weight of 0 would be NaN.
_IMPOSSIBLE = -1e9


def logits_of(beliefs: Floats) -> Floats:
    return np.log(np.maximum(beliefs, np.finfo(beliefs.dtype).tiny))


def fit_temperature(logits: Floats, labels: Indices) -> tuple[float, float]:
    """Return the best divisor of (n, K) logits, and the log-score with it, its prior included."""
    # With the rows last, sums over a few classes run along whole vectors.
    gaps = np.array(logits.T, dtype=np.float64, order="C")
    gaps -= gaps.max(axis=0)
    np.maximum(gaps, _IMPOSSIBLE, out=gaps)
    observed, log_sharpness = gaps[labels, np.arange(len(labels))].sum(), 0.0
    for _ in range(_MAX_STEPS):
        sharpness = np.exp(log_sharpness)
        weights = np.exp(sharpness * gaps)
        sums = weights.sum(axis=0)
        score = sharpness * observed - np.log(sums).sum() - 0.5 * (log_sharpness / _SPREAD) ** 2
        weights *= gaps
        means, squares = weights.sum(axis=0) / sums, np.einsum("kn,kn->n", weights, gaps) / sums
        slope = sharpness * (observed - means.sum()) - log_sharpness / _SPREAD**2
        curvature = sharpness**2 * np.sum(squares - means**2) + max(-slope, 0) + _SPREAD**-2
        if abs(slope) < _TOL * curvature:
            break
        log_sharpness += np.clip(slope / curvature, -1, 1)
    return float(1 / sharpness), float(score)
