"""The Gaussian field of Ristovski et al. (2013), as a layer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ffccrf._estimators.parameters import check_tolerance
from ffccrf._gaussian.mean import Solver
from ffccrf.image._kernels import positive_numbers
from ffccrf.torch._autograd import eager
from ffccrf.torch._gaussian_field import GaussianField, evidence_of
from ffccrf.torch._inputs import (
    as_maps,
    check_count,
    check_shape,
    moved,
    on_cpu,
    pixel_rows,
    read_predictions,
)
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
    color_bandwidth : float or sequence of float, optional
        Its reach in colour, in the image's units; one for all channels, or one each. The default
        is 13 levels of 255, for a picture in 0–1 or 0–255. Give it for standardised images and
        for learned features.
    appearance_weight : float, default=1
        Its first β; 0 leaves the kernel out.
    spacing : float or sequence of float, default=1
        Distance between adjacent pixels or voxels; one for all axes, or one each.
    learn_bandwidths : bool, default=False
        Whether the bandwidths require a gradient.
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
        α, the two β and the bandwidths, in the order above. The parameters are their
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
        color_bandwidth: float | Sequence[float] | None = None,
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

    @eager
    def forward(self, predictions: Tensor, image: Tensor) -> Tensor:
        """Solve for the field's mean. The backward pass takes one more solve.

        Parameters
        ----------
        predictions : Tensor of shape (batch, n_predictions, ...)
            The network's output, with two or three axes of pixels. NaN marks a hole, which the
            field fills. If it is coarser than `image`, it is first enlarged by linear
            interpolation.
        image : Tensor of shape (batch, channels, ...)
            Colours, or any features that tell which pixels belong together.

        Returns
        -------
        Tensor of shape (batch, 1, ...)
            The mean at the image's pixels, of the type and on the device of `predictions`.
        """
        maps = read_predictions(predictions, self.n_predictions, image)
        tol = _TOLERANCES[maps.dtype] if self.solver_tol is None else float(self.solver_tol)
        solver = Solver(tol=tol, max_iter=self.solver_max_iter)
        kernels = self._kernels_of(self._pixels(image), keep_self=False)
        weights = self._weights()
        means = [
            GaussianField(evidence_of(rows, maps.shape[2:]), own, *weights).mean(solver)
            for rows, own in zip(pixel_rows(maps.double()), kernels, strict=True)
        ]
        return as_maps(means, maps.shape[2:], predictions)

    @eager
    def loss(self, predictions: Tensor, image: Tensor, y: Tensor) -> Tensor:
        """Compute the negative log pseudo-likelihood, which needs no solve.

        Parameters
        ----------
        predictions, image : Tensor
            As in :meth:`forward`.
        y : Tensor of shape (batch, 1, ...)
            The true values at the image's pixels. Pixels with NaN take no part in the field.

        Returns
        -------
        Tensor of shape ()
            Minus the log density of a pixel's y given all the others, as a mean over the pixels
            that have one, or 0 if there are none.
        """
        maps = read_predictions(predictions, self.n_predictions, image)
        truths = on_cpu(y, "y").double()
        check_shape(truths, "y", (len(maps), 1, *maps.shape[2:]))
        if truths.isinf().any():
            raise ValueError("y contains infinity. Mark the pixels that have no value with NaN.")
        pictures, labelled = [], []
        batch = pixel_rows(maps.double()), self._pixels(image), pixel_rows(truths)
        for rows, pixels, truth in zip(*batch, strict=True):
            known = (~truth.isnan()).nonzero()[:, 0]
            if len(known):
                pictures.append(pixels.take(known))
                labelled.append((evidence_of(rows, maps.shape[2:]).take(known), truth[known]))
        alpha, beta = self._weights()
        # Without values the loss is still part of the graph, so that a backward pass gives zeros.
        total = 0 * (alpha.sum() + beta.sum()) + (0 if labelled else maps[:0].sum())
        kernels = self._kernels_of(pictures, keep_self=False)
        for (evidence, truth), own in zip(labelled, kernels, strict=True):
            total = total + GaussianField(evidence, own, alpha, beta).summed_loss(truth)
        n_known = sum(len(truth) for _, truth in labelled)
        return moved(total / max(1, n_known), maps.dtype, predictions.device)

    def _weights(self) -> tuple[Tensor, Tensor]:
        alpha, beta = self.log_prediction_weights, self.log_weights
        return alpha.cpu().double().exp(), beta.cpu().double().exp()
