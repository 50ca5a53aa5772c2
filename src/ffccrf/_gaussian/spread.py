"""What the field itself says of a prediction's error, as evidence for the calibration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Posterior, Request, infer
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats

# A smaller share of a row's precision may be the rounding of single precision.
_ROUNDING = 1e-6


class Spread(NamedTuple):
    level: Floats
    variance: Floats
    # The variance that a row has without the other rows of its call.
    alone: Floats
    support: Floats


def spread_from_labels(nodes: Nodes, request: Request) -> Spread:
    """Leave the other rows out. A fitted model's prediction at one more place tells nothing."""
    alone = _unlinked(nodes, request)
    return Spread(alone.mean, alone.marginal, alone.marginal, alone.support)


def spread_from_field(nodes: Nodes, request: Request, posterior: Posterior) -> Spread:
    """Count the other rows too, as each brings a measurement of its own."""
    alone = _unlinked(nodes, request) if request.linked else posterior
    return Spread(posterior.mean, posterior.marginal, alone.marginal, posterior.support)


def pull_of_labels(nodes: Nodes, spread: Spread, weights: Floats) -> Floats:
    """Return the part of each row's precision that its links to labels give it."""
    pairs = zip(weights, nodes.confidences, strict=False)
    of_bases = 2 * sum(alpha * (1.0 if c is None else c) for alpha, c in pairs)
    pull = 1 / spread.alone - of_bases
    return np.where(pull * spread.alone > _ROUNDING, pull, 0.0)


def disagreement(nodes: Nodes) -> Floats:
    """Return the mean square of the base predictions about their blend."""
    squares, counts = np.zeros((2, len(nodes)))
    for values, confidence in zip(nodes.predictions, nodes.confidences, strict=True):
        present = 1.0 if confidence is None else confidence > 0
        squares += present * (values - nodes.blend) ** 2
        counts += present
    return squares / np.maximum(counts, 1)


def _unlinked(nodes: Nodes, request: Request) -> Posterior:
    # Without links among the rows the variances are exact, whatever the tolerance.
    return infer(nodes, replace(request, linked=False, marginal_tol=1.0, n_draws=0), Runner())
