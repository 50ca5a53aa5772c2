"""One picture's Gaussian field: its mean, its pseudo-likelihood, and their gradients."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from ffccrf._gaussian.field import Field
from ffccrf._gaussian.mean import Solution, Solver
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats
from ffccrf.image._pixel_field import pixel_field
from ffccrf.torch._autograd import first_order
from ffccrf.torch._kernel import Kernel

# A hole may have no edge to a prediction, so it takes the nearest one with this confidence.
_HOLE_CONFIDENCE = 1e-6


class Evidence(NamedTuple):
    """A picture's (n_pixels, n_predictions) predictions and, if it has holes, their confidences."""

    predictions: Tensor
    confidences: Tensor | None = None

    def take(self, rows: Tensor) -> "Evidence":
        confidences = None if self.confidences is None else self.confidences[rows]
        return Evidence(self.predictions[rows], confidences)


def evidence_of(predictions: Tensor, pixels: torch.Size) -> Evidence:
    """Read NaN as no prediction."""
    known = ~predictions.isnan()
    if known.all():
        return Evidence(predictions)
    holes = ~known.any(dim=1)
    places = distance_transform_edt(
        holes.numpy().reshape(pixels), return_distances=False, return_indices=True
    )
    nearest = torch.from_numpy(np.ravel_multi_index(tuple(places), pixels).ravel())
    confidences = known[nearest].double()
    confidences[holes] *= _HOLE_CONFIDENCE
    return Evidence(predictions.where(known, 0)[nearest], confidences)


class GaussianField(NamedTuple):
    """The parts of A and b, in float64."""

    evidence: Evidence
    kernels: list[Kernel]
    alpha: Tensor
    beta: Tensor

    def force_and_diagonal(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return ``A y − b`` and A's diagonal as columns, differentiable in everything."""
        predictions, confidences = self.evidence
        alpha = self.alpha if confidences is None else self.alpha * confidences
        both = torch.cat([torch.ones_like(y), y], dim=1)
        sums = torch.stack([kernel @ both for kernel in self.kernels], dim=2) @ (2 * self.beta)
        diagonal = alpha.sum(-1, keepdim=True) + sums[:, :1]
        return diagonal * y - sums[:, 1:] - (alpha * predictions).sum(1, keepdim=True), diagonal

    def summed_loss(self, y: Tensor) -> Tensor:
        """Return minus the log pseudo-likelihood."""
        force, diagonal = self.force_and_diagonal(y)
        return (force**2 / diagonal - 0.5 * (diagonal / math.pi).log()).sum()

    def mean(self, solver: Solver) -> Tensor:
        predictions, confidences = self.evidence
        field = pixel_field(
            predictions.numpy(force=True),
            self.alpha.numpy(force=True),
            [kernel.edges for kernel in self.kernels],
            self.beta.numpy(force=True),
            None if confidences is None else confidences.numpy(),
        )
        mean = torch.from_numpy(_checked(solver.mean(field), solver))[:, None]
        if not torch.is_grad_enabled():
            return mean
        if confidences is not None:
            # The tolerance is relative, and a hole without edges inflates the first residual.
            solver = replace(solver, tol=solver.tol * math.sqrt(_HOLE_CONFIDENCE))
        return _Root.apply(self.force_and_diagonal(mean)[0], mean, field, solver)


class _Root(torch.autograd.Function):
    """The mean μ as the root of the force ``g = A μ − b``, so that ``dμ = −A⁻¹ dg`` at fixed μ."""

    @staticmethod
    def forward(ctx: Any, force: Tensor, mean: Tensor, field: Field, solver: Solver) -> Tensor:
        ctx.field, ctx.solver = field, solver
        ctx.save_for_backward(force)
        return mean.clone()

    @staticmethod
    @first_order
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
