"""Gaussian sums over a cloud of points, and their gradients."""

from typing import Any

import torch
from torch import Tensor

from ffccrf._filters import Filter
from ffccrf._filters.operator import as_cloud
from ffccrf.torch._autograd import eager, first_order
from ffccrf.torch._inputs import backend_named, on_cpu, result_like

# The points' gradient is a difference of sums that grow with the coordinates. Up to this many
# bandwidths from the centre, float32 keeps three of its digits.
_FLOAT32_REACH = 1e3


def filtered(matrix: Filter, values: Tensor) -> Tensor:
    """Return ``K @ values``, outside autograd. The filter reads and writes the tensors' memory."""
    return torch.from_numpy(matrix @ values.numpy(force=True))


def points_gradient(matrix: Filter, points: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Return the gradient of ``⟨left, K right⟩`` in the points.

    At point i it is ``Σ_j k_ij (p_j − p_i) (left_i · right_j + right_i · left_j)``, which takes
    one pass of both sets of values, and one more for each axis.
    """
    centred = points - points.mean(dim=0)
    dtype = left.dtype if centred.abs().max() < _FLOAT32_REACH else torch.float64
    sent, received = torch.cat([right, left], 1).to(dtype), torch.cat([left, right], 1).to(dtype)

    def gathered(values: Tensor) -> Tensor:
        return filtered(matrix, values).mul_(received).sum(dim=1)

    total = gathered(sent)
    slopes = [gathered(axis[:, None] * sent) - axis * total for axis in centred.to(dtype).T]
    return torch.stack(slopes, dim=1).to(points.dtype)


class _GaussianSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, points: Tensor, matrix: Filter) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(values, points)
        return filtered(matrix, values)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        values, points = ctx.saved_tensors
        of_values, of_points, _ = ctx.needs_input_grad
        return (
            filtered(ctx.matrix, grad) if of_values else None,
            points_gradient(ctx.matrix, points, grad, values) if of_points else None,
            None,
        )


@eager
def gaussian_filter(values: Tensor, points: Tensor, *, backend: str = "lattice") -> Tensor:
    """Sum the values of all points at each point, weighted by a Gaussian of their distance.

    Row i of the result is ``Σ_j exp(−½‖points[i] − points[j]‖²) values[j]``, with j = i among
    the terms. It can be differentiated once, in both arguments.

    Parameters
    ----------
    values : Tensor of shape (n_points, n_channels)
        What is summed.
    points : Tensor of shape (n_points, n_dimensions)
        Finite coordinates in units of the bandwidth. To learn a bandwidth, divide by it.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        How the sums are computed, as in :class:`~ffccrf.FFCCRFRegressor`. The values' gradient is
        that of the sums as computed. The points' gradient is the true Gaussian's, to the back
        end's accuracy.

    Returns
    -------
    Tensor of shape (n_points, n_channels)
        On the device of `values`, and of their type if that is a floating one.

    Examples
    --------
    >>> import torch
    >>> from ffccrf.torch import gaussian_filter
    >>> points = torch.tensor([[0.0], [1.0]], requires_grad=True)
    >>> sums = gaussian_filter(torch.ones(2, 1), points, backend="exact")
    >>> sums.sum().backward()
    >>> points.grad  # the sums grow as the points approach each other
    tensor([[ 1.2131],
            [-1.2131]])
    """
    make = backend_named(backend)
    summed, placed = on_cpu(values, "values"), on_cpu(points, "points")
    if placed.ndim != 2 or 0 in placed.shape:
        raise ValueError(
            "points must have the shape (n_points, n_dimensions), with at least one of each, not "
            f"{tuple(placed.shape)}. For one dimension, use points[:, None]."
        )
    if summed.ndim != 2 or len(summed) != len(placed) or not summed.shape[1]:
        raise ValueError(
            f"values must have the shape ({len(placed)}, n_channels), with a row for each point, "
            f"not {tuple(summed.shape)}. For one channel, use values[:, None]."
        )
    matrix = make.filter(as_cloud(placed.numpy(force=True)))
    return result_like(_GaussianSums.apply(summed, placed, matrix), values)
