"""One picture's edges, as a matrix that autograd can differentiate."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ffccrf._discrete.mean_field import PairwiseTerm, add_messages
from ffccrf._graph.edges import Edges
from ffccrf.torch._autograd import first_order
from ffccrf.torch._filter import points_gradient


class Kernel:
    """The matrix M of the edges ``k_ij / √(s_i s_j)``, with ``s = K 1``.

    It is built once, and serves every step of a forward and a backward pass. `points` are those
    of the `edges`, as a tensor, if a gradient is to reach them. Only ``@`` is seen by autograd.
    """

    def __init__(self, edges: Edges, points: Tensor | None, keep_self: bool) -> None:
        self.edges, self.points, self.keep_self = edges, points, keep_self

    def product(self, values: Tensor) -> Tensor:
        """Return ``M @ values`` for (n, c) values."""
        sent = values.contiguous().numpy(force=True)
        sums = np.zeros_like(sent)
        add_messages(PairwiseTerm(self.edges, 1.0, None, self.keep_self), sent, sums, sums, False)
        return torch.from_numpy(sums)

    def gradient(self, left: Tensor, right: Tensor, left_sums: Tensor, sums: Tensor) -> Tensor:
        """Return the gradient of ``⟨left, M right⟩`` in the points, given M times both."""
        assert self.points is not None
        scale = torch.from_numpy(self.edges.scale)[:, None].to(left.dtype)
        # The sums s move with the points too, which one more channel accounts for.
        shares = (left * sums + right * left_sums).sum(1, keepdim=True)
        left = torch.cat([scale * left, -0.5 * scale**2 * shares], 1)
        right = torch.cat([scale * right, torch.ones_like(scale)], 1)
        return points_gradient(self.edges.filter, self.points, left, right)

    def __matmul__(self, values: Tensor) -> Tensor:
        return _Product.apply(values, self.points, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, points: Tensor | None, kernel: Kernel) -> Tensor:
        sums = kernel.product(values)
        ctx.kernel = kernel
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(values, sums)
        return sums

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        grad_sums = ctx.kernel.product(grad)  # M is symmetric
        if not ctx.needs_input_grad[1]:
            return grad_sums, None, None
        values, sums = ctx.saved_tensors
        return grad_sums, ctx.kernel.gradient(grad, values, grad_sums, sums), None
