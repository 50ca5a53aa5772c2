"""How the layers meet PyTorch's compiler, and derivatives beyond the first."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")
Gradients = tuple[Tensor | None, ...]


def eager(function: Callable[P, R]) -> Callable[P, R]:
    """Keep `torch.compile` out of a function, whose NumPy and native code it cannot trace."""
    untraced = torch.compiler.disable(function)

    # torch.compile strips `disable` from the very function that it is given.
    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return untraced(*args, **kwargs)

    return call


def first_order(backward: Callable[[Any, Tensor], Gradients]) -> Callable[[Any, Tensor], Gradients]:
    """Make a backward pass raise an error if it is differentiated in turn.

    PyTorch's `once_differentiable` ties its error to no input, so a Hessian comes out as zeros.
    Here it is tied to the saved tensors, which must lead to all the inputs that it depends on.
    """

    @wraps(backward)
    def guarded(ctx: Any, grad: Tensor) -> Gradients:
        with torch.no_grad():
            gradients = backward(ctx, grad)
        if not torch.is_grad_enabled():
            return gradients
        sources = (grad, *ctx.saved_tensors)
        return tuple(None if each is None else _Final.apply(each, *sources) for each in gradients)

    return guarded


class _Final(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *sources: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        raise RuntimeError(
            "ffccrf.torch has no second derivatives. Detach the first ones, or take finite "
            "differences of them."
        )
