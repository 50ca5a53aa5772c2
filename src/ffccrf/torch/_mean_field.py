"""Mean-field steps over one picture, and their gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ffccrf._discrete.mean_field import PairwiseTerm, mean_field
from ffccrf.torch._autograd import first_order
from ffccrf.torch._kernel import Kernel


def refined_logits(
    unary: Tensor, kernels: Sequence[Kernel], couplings: Tensor, n_steps: int
) -> Tensor:
    """Return the logits of the beliefs after `n_steps` steps from ``softmax(unary)``.

    `couplings` holds each kernel's weight, for the Potts model, or that times its (K, K) table.
    """
    if not n_steps:
        return unary
    if not torch.is_grad_enabled():
        return _steps(unary, kernels, couplings, n_steps, None, normalize=False)
    points = [kernel.points for kernel in kernels]
    beliefs = unary.softmax(dim=1)
    for _ in range(n_steps - 1):
        beliefs = _Step.apply(unary, beliefs, couplings, kernels, *points)
    # The last step stops short of its softmax, in which small beliefs would underflow.
    return unary + sum(weighted(k @ beliefs, c) for k, c in zip(kernels, couplings, strict=True))


def weighted(messages: Tensor, coupling: Tensor) -> Tensor:
    """Return the messages times a weight or a table, in their own precision."""
    with torch.autocast("cpu", enabled=False):
        return messages @ coupling if coupling.ndim else messages * coupling


def _steps(
    unary: Tensor,
    kernels: Sequence[Kernel],
    couplings: Tensor,
    n_steps: int,
    start: Tensor | None,
    normalize: bool,
) -> Tensor:
    terms = [
        PairwiseTerm(kernel.edges, 1.0, coupling, kernel.keep_self)
        if coupling.ndim
        else PairwiseTerm(kernel.edges, float(coupling), None, kernel.keep_self)
        for kernel, coupling in zip(kernels, couplings.numpy(force=True), strict=True)
    ]
    beliefs = None if start is None else start.numpy(force=True)
    return torch.from_numpy(
        mean_field(unary.numpy(force=True), terms, n_steps, beliefs, normalize=normalize)
    )


class _Step(torch.autograd.Function):
    """One fused step. Its messages are never stored: the edges and tables are symmetric, so one
    pass of the gradient through each kernel gives those of the beliefs and of the couplings."""

    @staticmethod
    def forward(
        ctx: Any,
        unary: Tensor,
        beliefs: Tensor,
        couplings: Tensor,
        kernels: Sequence[Kernel],
        *points: Tensor | None,
    ) -> Tensor:
        updated = _steps(unary, kernels, couplings, 1, beliefs, normalize=True)
        ctx.kernels = kernels
        ctx.save_for_backward(beliefs, couplings, updated)
        return updated

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        beliefs, couplings, updated = ctx.saved_tensors
        of_logits = grad * updated
        of_logits.addcmul_(updated, of_logits.sum(dim=1, keepdim=True), value=-1)
        of_beliefs, of_couplings, of_points = torch.zeros_like(beliefs), [], []
        for kernel, coupling in zip(ctx.kernels, couplings, strict=True):
            sums = kernel.product(of_logits)
            of_couplings.append(
                beliefs.T @ sums if coupling.ndim else beliefs.ravel() @ sums.ravel()
            )
            sums = weighted(sums, coupling)
            of_beliefs += sums
            of_points.append(
                None
                if kernel.points is None
                else kernel.gradient(
                    weighted(of_logits, coupling), beliefs, sums, kernel.product(beliefs)
                )
            )
        return of_logits, of_beliefs, torch.stack(of_couplings), None, *of_points
