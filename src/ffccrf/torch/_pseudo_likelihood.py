"""One picture's pseudo-likelihood: each label's probability given the true labels of the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ffccrf._support.softmax import softmax_into
from ffccrf.torch._autograd import first_order
from ffccrf.torch._kernel import Kernel
from ffccrf.torch._mean_field import weighted

# A smaller probability may have underflowed, so its logarithm has to come from the logits.
_LEAST_CHANCE = 1e-20


def summed_loss(
    unary: Tensor,
    known: Tensor,
    classes: Tensor,
    kernels: Sequence[Kernel],
    tables: Tensor,
    own_weight: float,
) -> Tensor:
    """Return minus the log pseudo-likelihood, plus `own_weight` times the cross-entropy of `unary`.

    The `known` rows of `unary` have the `classes`, and `kernels` join those rows alone.
    """
    # A picture holds few of the classes, and only those go through the filters.
    present = classes.bincount().nonzero()[:, 0]
    one_hot = (classes[:, None] == present).to(unary.dtype)
    sums = torch.cat([kernel @ one_hot for kernel in kernels], dim=1)
    votes = weighted(sums, tables[:, present].flatten(0, 1))
    return _CrossEntropies.apply(unary, votes, known, classes, own_weight)


def _cross_entropy(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sum over the rows, and its gradient in the logits."""
    beliefs, truth = torch.empty_like(logits), classes[:, None]
    softmax_into(logits.numpy(force=True), beliefs.numpy())
    chances = beliefs.gather(1, truth)
    if chances.min() > _LEAST_CHANCE:
        total = -chances.log().sum()
    else:
        total = functional.cross_entropy(logits, classes, reduction="sum")
    return total, beliefs.scatter_(1, truth, chances - 1)


class _CrossEntropies(torch.autograd.Function):
    """Both losses with their gradients, in half the passes over the logits that autograd takes."""

    @staticmethod
    def forward(
        ctx: Any, unary: Tensor, votes: Tensor, known: Tensor, classes: Tensor, own_weight: float
    ) -> Tensor:
        own = unary.index_select(0, known)
        total, of_votes = _cross_entropy(own + votes, classes)
        of_own = of_votes
        if own_weight:
            own_total, of_own = _cross_entropy(own, classes)
            total += own_weight * own_total
            torch.add(of_votes, of_own, alpha=own_weight, out=of_own)
        ctx.shape = unary.shape
        ctx.save_for_backward(known, of_own, of_votes, total)
        return total

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        known, of_own, of_votes, _ = ctx.saved_tensors
        of_unary = of_own.new_zeros(ctx.shape).index_copy_(0, known, of_own).mul_(grad)
        return of_unary, grad * of_votes, None, None, None
