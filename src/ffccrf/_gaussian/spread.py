"""What the field itself says of a prediction's error, as evidence for the calibration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Posterior, Request, infer
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats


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
