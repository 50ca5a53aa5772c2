"""Mean-field inference in a field of classes, as in Krähenbühl and Koltun (2011).

Unary terms and beliefs are (n, K) arrays. float32 unary terms give float32 beliefs, and all
others float64. A unary term may be −inf, but not for every class of a row.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ffccrf._filters import Messages
from ffccrf._graph.edges import Edges
from ffccrf._support.softmax import softmax_into


class PairwiseTerm(NamedTuple):
    """One kernel's part in a row's logits: ``weight * (edges @ beliefs) @ compatibility``."""

    edges: Edges
    weight: float
    # (K, K). None stands for the identity, which is the Potts model.
    compatibility: NDArray[Any] | None = None
    # A row's edge to itself is no part of the field, but pydensecrf's steps include it.
    keep_self: bool = False

    def messages(self) -> Messages:
        self_weights = None if self.keep_self else self.edges.own(self.edges.self_weights)
        return Messages(self.weight, self.edges.scale, self_weights, self.compatibility)


def mean_field_step(
    unary: NDArray[Any], terms: Sequence[PairwiseTerm], beliefs: NDArray[Any]
) -> NDArray[Any]:
    """Return the beliefs after all rows have been updated at once."""
    return mean_field(unary, terms, 1, beliefs)


def mean_field(
    unary: NDArray[Any],
    terms: Sequence[PairwiseTerm],
    n_steps: int,
    start: NDArray[Any] | None = None,
    *,
    normalize: bool = True,
    overwrite_unary: bool = False,
) -> NDArray[Any]:
    """Return the beliefs after `n_steps` steps from `start`, by default ``softmax(unary)``.

    Unless `normalize`, return the last step's logits, in which small beliefs cannot underflow.
    """
    dtype = np.float32 if unary.dtype == np.float32 else np.float64
    unary = np.require(unary, dtype, ["C", "A"])
    start = None if start is None else np.require(start, dtype, ["C", "A"])
    if not (n_steps and terms):
        if not normalize:
            return unary.copy()
        return _softmax(unary) if start is None or n_steps else start.copy()
    if all(term.edges.rows is None for term in terms):
        in_place = overwrite_unary and all(term.keep_self for term in terms)
        out = unary if in_place else np.empty_like(unary)
        pairs = [(term.edges.filter, term.messages()) for term in terms]
        if terms[0].edges.filter.take_steps(pairs, start, unary, out, n_steps, normalize):
            return out
    beliefs = _softmax(unary) if start is None else start
    out = beliefs if start is None else np.empty_like(unary)
    # Each term adds its messages to the logits so far, and the last ends with the softmax.
    partial_sums = np.empty_like(unary) if len(terms) > 1 else out
    for steps_left in reversed(range(n_steps)):
        logits = unary
        for term in terms[:-1]:
            add_messages(term, beliefs, logits, partial_sums, normalize=False)
            logits = partial_sums
        add_messages(terms[-1], beliefs, logits, out, normalize or steps_left > 0)
        beliefs = out
    return out


def _softmax(logits: NDArray[Any]) -> NDArray[Any]:
    beliefs = np.empty_like(logits)
    softmax_into(logits, beliefs)
    return beliefs


def add_messages(
    term: PairwiseTerm,
    beliefs: NDArray[Any],
    logits: NDArray[Any],
    out: NDArray[Any],
    normalize: bool,
) -> None:
    """Write `logits` plus the term's part to `out`, as `Filter.add_messages` does."""
    edges, messages = term.edges, term.messages()
    if edges.rows is None:
        edges.filter.add_messages(beliefs, logits, out, messages, normalize)
        return
    linked = logits[edges.rows]
    edges.filter.add_messages(beliefs[edges.rows], linked, linked, messages, False)
    out[:] = logits
    out[edges.rows] = linked
    if normalize:
        softmax_into(out, out)
