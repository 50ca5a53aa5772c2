"""Mean-field inference in a field of classes, as in Krähenbühl and Koltun (2011).

Unary terms and beliefs are (n, K) arrays. float32 unary terms give float32 beliefs, and all
others float64. A unary term may be −inf, but not for every class of a row.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ffccrf._graph.edges import Edges


class PairwiseTerm(NamedTuple):
    """One kernel's part in a row's logits: ``weight * (edges @ beliefs) @ compatibility``."""

    edges: Edges
    weight: float
    # (K, K). None stands for the identity, which is the Potts model.
    compatibility: NDArray[Any] | None = None
    # A row's edge to itself is no part of the field, but pydensecrf's steps include it.
    keep_self: bool = False


def mean_field_step(
    unary: NDArray[Any], terms: Sequence[PairwiseTerm], beliefs: NDArray[Any]
) -> NDArray[Any]:
    """Return the beliefs after all rows have been updated at once."""
    logits = unary.astype(np.float64)
    for edges, weight, compatibility, keep_self in terms:
        messages = edges.product(beliefs.astype(np.float64, copy=False), weight)
        if not keep_self:
            messages -= weight * edges.self_weights[:, None] * beliefs
        logits += messages if compatibility is None else messages @ compatibility
    return softmax(logits, axis=1).astype(unary.dtype, copy=False)


def mean_field(
    unary: NDArray[Any],
    terms: Sequence[PairwiseTerm],
    n_steps: int,
    start: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Return the beliefs after `n_steps` steps from `start`, by default ``softmax(unary)``."""
    beliefs = softmax(unary, axis=1) if start is None else start.astype(unary.dtype)
    for _ in range(n_steps):
        beliefs = mean_field_step(unary, terms, beliefs)
    return beliefs
