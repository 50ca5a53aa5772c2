"""The Gaussian field of Ristovski et al. (2013), as a layer."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.autograd.function import once_differentiable

from ffccrf._estimators.parameters import check_tolerance
from ffccrf._gaussian.field import Field
from ffccrf._gaussian.mean import Solution, Solver
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats
from ffccrf.image._kernels import positive_numbers
from ffccrf.image._pixel_field import pixel_field
from ffccrf.torch._inputs import (
    as_maps,
    check_beside,
    check_count,
    check_finite,
    on_cpu,
    pixel_rows,
    read_maps,
)
from ffccrf.torch._kernel import Kernel
from ffccrf.torch._pixel_field import PixelField, log_parameter

# The regressor's default, and one tight enough for finite differences.
_TOLERANCES = {torch.float32: Solver.tol, torch.float64: 1e-10}


class ContinuousCRF(PixelField):
    """A fully connected Gaussian field over the pixels of a picture or volume.

    It is the field of :class:`~ffccrf.FFCCRFRegressor` with two kernels, smoothness on position
    and appearance on position and colour, and has the energy
    ``Σ_m α_m Σ_i (y_i − R_mi)² + Σ_l β_l Σ_{i≠j} k_l,ij (y_i − y_j)²``.

    Parameters
    ----------
    n_predictions : int, default=1
        Number of channels R of the network's output, each of which predicts y.
    prediction_weight : float or sequence of float, default=1
        The first α; one for all predictions, or one each. The mean depends only on the weights'
        ratios. :meth:`loss` also learns their scale, and should start near ``1 / (2 MSE)``.
    smoothness_bandwidth : float, default=1
        Reach of the smoothness kernel, in the units of `spacing`.
    smoothness_weight : float, default=0.1
        Its first β; 0 leaves the kernel out.
    appearance_bandwidth : float, default=5
        Reach of the appearance kernel, in the units of `spacing`.
    color_bandwidth : float, optional
        Its reach in colour, in the image's units. The default is 13 levels of 255, for an image
        in 0–1 or 0–255. Give it for standardised images and for learned features.
    appearance_weight : float, default=1
        Its first β; 0 leaves the kernel out.
    spacing : float or sequence of float, default=1
        Distance between adjacent pixels or voxels; one for all axes, or one each.
    learn_bandwidths : bool, default=False
        Whether the three bandwidths require a gradient.
    solver_tol : float, optional
        The factor by which each solve reduces its residual. The default is 1e-4 for float32
        predictions and 1e-10 for float64.
    solver_max_iter : int, default=1000
        Most conjugate-gradient steps of a solve.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        The filter behind the kernels.

    Attributes
    ----------
    prediction_weights, weights, bandwidths : Tensor
        α, the two β and the three bandwidths, in the order above. The parameters are their
        logarithms: ``log_prediction_weights``, ``log_weights`` and ``log_bandwidths``.

    Examples
    --------
    >>> import torch
    >>> from ffccrf.torch import ContinuousCRF
    >>> image = torch.ones(16, 16).tril()[None, None]
    >>> noise = torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    >>> mean = ContinuousCRF(appearance_weight=10)(image + noise, image)
    >>> bool((mean - image).std() < 0.2 * noise.std())
    True
    """

    def __init__(
        self,
        n_predictions: int = 1,
        *,
        prediction_weight: float | Sequence[float] = 1.0,
        smoothness_bandwidth: float = 1.0,
        smoothness_weight: float = 0.1,
        appearance_bandwidth: float = 5.0,
        color_bandwidth: float | None = None,
        appearance_weight: float = 1.0,
        spacing: float | Sequence[float] = 1.0,
        learn_bandwidths: bool = False,
        solver_tol: float | None = None,
        solver_max_iter: int = 1000,
        backend: str = "lattice",
    ) -> None:
        super().__init__(
            (smoothness_weight, appearance_weight),
            (smoothness_bandwidth, appearance_bandwidth, color_bandwidth),
            spacing,
            learn_bandwidths,
            backend,
        )
        self.n_predictions = check_count(n_predictions, "n_predictions", 1)
        self.log_prediction_weights = log_parameter(
            positive_numbers(prediction_weight, self.n_predictions, "prediction_weight")
        )
        if solver_tol is not None:
            check_tolerance("solver_tol", solver_tol)
        self.solver_tol = solver_tol
        self.solver_max_iter = check_count(solver_max_iter, "solver_max_iter", 1)

    @property
    def prediction_weights(self) -> Tensor:
        """Each prediction's weight α."""
        return self.log_prediction_weights.exp()

    def forward(self, predictions: Tensor, image: Tensor) -> Tensor:
        """Solve for the field's mean. The backward pass takes one more solve.

        Parameters
        ----------
        predictions : Tensor of shape (batch, n_predictions, ...)
            The network's output, with two or three axes of pixels.
        image : Tensor of shape (batch, channels, ...)
            Colours, or any features that tell which pixels belong together.

        Returns
        -------
        Tensor of shape (batch, 1, ...)
            The mean, of the type and on the device of `predictions`.
        """
        maps = self._read(predictions)
        tol = _TOLERANCES[maps.dtype] if self.solver_tol is None else float(self.solver_tol)
        solver = Solver(tol=tol, max_iter=self.solver_max_iter)
        return as_maps([each.mean(solver) for each in self._fields(maps, image)], predictions)

    def loss(self, predictions: Tensor, image: Tensor, y: Tensor) -> Tensor:
        """Compute the negative log pseudo-likelihood, which needs no solve.

        Parameters
        ----------
        predictions, image : Tensor
            As in :meth:`forward`.
        y : Tensor of shape (batch, 1, ...)
            The true values, all finite.

        Returns
        -------
        Tensor of shape ()
            Minus the log density of a pixel's y given all the others, as a mean over pixels.
        """
        maps = self._read(predictions)
        check_beside(y, "y", maps, (1,))
        truths = on_cpu(y, "y").double()
        check_finite(truths, "y")
        fields = zip(self._fields(maps, image), pixel_rows(truths), strict=True)
        losses = [field.pseudo_likelihood_loss(truth) for field, truth in fields]
        return torch.stack(losses).mean().to(predictions.device, maps.dtype)

    def _read(self, predictions: Tensor) -> Tensor:
        maps = read_maps(predictions, "predictions", self.n_predictions, "n_predictions")
        check_finite(maps, "predictions")
        return maps

    def _fields(self, maps: Tensor, image: Tensor) -> Iterator["_PictureField"]:
        kernels = self._kernels_of(self._pixels(image, maps), keep_self=False)
        alpha = self.log_prediction_weights.to("cpu").double().exp()
        beta = self.log_weights.to("cpu").double().exp()
        for rows, own in zip(pixel_rows(maps.double()), kernels, strict=True):
            yield _PictureField(rows, own, alpha, beta)


class _PictureField:
    """One picture's A and b, in float64."""

    def __init__(
        self, predictions: Tensor, kernels: list[Kernel], alpha: Tensor, beta: Tensor
    ) -> None:
        self.predictions, self.kernels, self.alpha, self.beta = predictions, kernels, alpha, beta

    def force_and_diagonal(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return ``A y − b`` and A's diagonal as columns, differentiable in everything."""
        both = torch.cat([torch.ones_like(y), y], dim=1)
        sums = torch.stack([kernel @ both for kernel in self.kernels], dim=2) @ (2 * self.beta)
        diagonal = self.alpha.sum() + sums[:, :1]
        return diagonal * y - sums[:, 1:] - self.predictions @ self.alpha[:, None], diagonal

    def pseudo_likelihood_loss(self, y: Tensor) -> Tensor:
        force, diagonal = self.force_and_diagonal(y)
        return (force**2 / diagonal - 0.5 * (diagonal / math.pi).log()).mean()

    def mean(self, solver: Solver) -> Tensor:
        field = self._field()
        mean = torch.from_numpy(_checked(solver.mean(field), solver))[:, None]
        if not torch.is_grad_enabled():
            return mean
        return _Root.apply(self.force_and_diagonal(mean)[0], mean, field, solver)

    def _field(self) -> Field:
        predictions, alpha, beta = (
            part.numpy(force=True) for part in (self.predictions, self.alpha, self.beta)
        )
        return pixel_field(predictions, alpha, [kernel.edges for kernel in self.kernels], beta)


class _Root(torch.autograd.Function):
    """The mean μ as the root of the force ``g = A μ − b``, so that ``dμ = −A⁻¹ dg`` at fixed μ."""

    @staticmethod
    def forward(ctx: Any, force: Tensor, mean: Tensor, field: Field, solver: Solver) -> Tensor:
        ctx.field, ctx.solver = field, solver
        return mean.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        if not grad.isfinite().all():  # the solver would take no step, and hide it
            return torch.full_like(grad, math.nan), None, None, None
        rhs = -grad.numpy(force=True).ravel()
        adjoint = _checked(ctx.solver.solve(ctx.field, rhs, np.zeros(len(rhs))), ctx.solver)
        return torch.from_numpy(adjoint)[:, None], None, None, None


def _checked(solution: Solution, solver: Solver) -> Floats:
    if not solution.converged:
        warn_user(
            "The solver stopped short of its tolerance within "
            f"solver_max_iter={solver.max_iter}. Raise solver_max_iter or solver_tol.",
            ConvergenceWarning,
        )
    return solution.x
