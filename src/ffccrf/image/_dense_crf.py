"""Refine a segmentation by mean field in a fully connected CRF."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ffccrf._discrete.mean_field import PairwiseTerm, mean_field
from ffccrf._filters import BACKENDS, Backend, PointCloud
from ffccrf._graph.edges import edges_among
from ffccrf._graph.rows import Geometry
from ffccrf._support.masks import refuse_masked
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats
from ffccrf.image import _kernels


def dense_crf(
    probabilities: ArrayLike,
    image: ArrayLike,
    *,
    n_steps: int = _kernels.N_STEPS,
    smoothness_bandwidth: ArrayLike = _kernels.SMOOTHNESS_BANDWIDTH,
    smoothness_weight: float = _kernels.SMOOTHNESS_WEIGHT,
    appearance_bandwidth: ArrayLike = _kernels.APPEARANCE_BANDWIDTH,
    color_bandwidth: ArrayLike | None = None,
    appearance_weight: float = _kernels.APPEARANCE_WEIGHT,
    spacing: ArrayLike = 1.0,
    compatibility: ArrayLike | None = None,
    backend: str = "lattice",
) -> NDArray[Any]:
    """Make class probabilities follow the edges of a picture or volume.

    This is mean-field inference in the model of Krähenbühl and Koltun [1]_, with pydensecrf's
    normalisation and usual settings. Pixels pull each other towards the same class through two
    kernels: smoothness, between near pixels, and appearance, between pixels of a like colour.

    Parameters
    ----------
    probabilities : array-like of shape (height, width, n_classes) or (depth, height, width, \
n_classes)
        Each pixel's class probabilities; only their ratios matter. A class of probability 0 stays
        impossible, but a pixel of all zeros has no prediction, and takes one from the others.
    image : array-like
        The picture or volume: grey, or with a last axis of channels.
    n_steps : int, default=5
        Number of mean-field steps.
    smoothness_bandwidth : float or array-like, default=3
        Reach of the smoothness kernel, in the units of `spacing`; one for all axes, or one each.
    smoothness_weight : float, default=3
        Strength of the smoothness kernel; 0 leaves it out.
    appearance_bandwidth : float or array-like, default=80
        Reach of the appearance kernel, in the units of `spacing`; one for all axes, or one each.
    color_bandwidth : float or array-like, optional
        Its reach in colour, in the image's units; one for all channels, or one each. The default
        is 13, or 13/255 for a float image in 0–1. An image on any other scale gives a warning.
    appearance_weight : float, default=10
        Strength of the appearance kernel; 0 leaves it out.
    spacing : float or array-like, default=1
        Distance between adjacent pixels or voxels; one for all axes, or one each.
    compatibility : array-like of shape (n_classes, n_classes) or (2, n_classes, n_classes), \
optional
        ``compatibility[a, b]`` is how much a neighbour of class a speaks for class b; one table
        for both kernels, or one each. The default is the identity, which is the Potts model.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        The filter behind the kernels. "exact" takes time quadratic in the number of pixels.

    Returns
    -------
    ndarray of the shape of `probabilities`
        The refined probabilities. They are overconfident: use their ``argmax(axis=-1)``. float32
        and float16 give float32, which is faster, and all else gives float64.

    References
    ----------
    .. [1] P. Krähenbühl and V. Koltun, "Efficient Inference in Fully Connected CRFs with Gaussian
       Edge Potentials", NIPS, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf.image import dense_crf
    >>> image = np.tri(32)
    >>> guess = np.clip(np.random.default_rng(0).normal(0.4 + 0.2 * image, 0.2), 0.05, 0.95)
    >>> labels = dense_crf(np.stack([1 - guess, guess], axis=-1), image).argmax(axis=-1)
    >>> int((guess.round() != image).sum()), int((labels != image).sum())
    (336, 0)
    """
    if not isinstance(n_steps, Integral) or n_steps < 0:
        raise ValueError(f"n_steps must be an integer of at least 0, got {n_steps!r}.")
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise ValueError(f"backend must be one of {list(BACKENDS)}, got {backend!r}.")
    weights = (
        _kernels.check_weight(smoothness_weight, "smoothness_weight"),
        _kernels.check_weight(appearance_weight, "appearance_weight"),
    )
    scores = _real_array(probabilities, "probabilities", "Fill such pixels with zeros.")
    colors = _read_colors(image, scores.shape)
    tables = _read_compatibility(compatibility, scores.shape[-1])
    unary = _unary_terms(scores)
    clouds = _kernels.kernel_clouds(
        colors, smoothness_bandwidth, appearance_bandwidth, color_bandwidth, spacing
    )
    terms = [
        _term(cloud, BACKENDS[backend], weight, table)
        for cloud, weight, table in zip(clouds, weights, tables, strict=True)
        if weight
    ]
    return mean_field(unary, terms, int(n_steps)).reshape(scores.shape)


def _term(cloud: PointCloud, backend: Backend, weight: float, table: Floats | None) -> PairwiseTerm:
    _kernels.check_dimensions(len(cloud.columns), backend)
    edges = edges_among(Geometry(cloud, backend.anchored(), normalize=True))
    assert edges is not None
    return PairwiseTerm(edges, weight, table, keep_self=True)


def _unary_terms(scores: NDArray[Any]) -> NDArray[Any]:
    """Return the (n_pixels, n_classes) logarithms of the probabilities."""
    table = scores.reshape(-1, scores.shape[-1])
    dtype = np.float32 if scores.dtype in (np.float16, np.float32) else np.float64
    least, greatest = table.min(), table.max()
    if not 0 <= least <= greatest < np.inf:
        raise ValueError(
            f"probabilities must be finite and not negative, but run from {least} to {greatest}. "
            "Pass logits through a softmax first, and give a pixel with no prediction zeros."
        )
    with np.errstate(divide="ignore"):
        unary = np.log(table, dtype=dtype, order="C")
    if least == 0:
        n_possible = np.count_nonzero(table, axis=1)
        unary[n_possible == 0] = 0
        if table.shape[1] > 1 and (n_possible == 1).all():
            warn_user(
                "probabilities allow each pixel only one class, so nothing can change. Soften "
                "hard labels, as in 0.7 * probabilities + 0.3 / n_classes."
            )
    return unary


def _read_colors(image: ArrayLike, scores_shape: tuple[int, ...]) -> NDArray[Any]:
    """Return the image with a last axis of channels."""
    colors = _real_array(image, "image", "Fill them, as with image.filled(0).")
    shape = scores_shape[:-1]
    if len(shape) not in (2, 3) or shape not in (colors.shape, colors.shape[:-1]):
        raise ValueError(
            "probabilities must have shape (*shape, n_classes) and image (*shape) or "
            f"(*shape, n_channels), with two or three axes in shape, not {scores_shape} and "
            f"{colors.shape}. If classes or channels come first, use np.moveaxis(array, 0, -1)."
        )
    if not np.isfinite(colors).all():
        raise ValueError("image contains NaN or infinity. Fill those pixels.")
    return colors.reshape(*shape, -1)


def _read_compatibility(given: ArrayLike | None, n_classes: int) -> list[Floats | None]:
    if given is None:
        return [None, None]
    tables = _real_array(given, "compatibility", "Fill them with 0.").astype(np.float64)
    shape = (2, n_classes, n_classes)
    if tables.shape not in (shape, shape[1:]) or not np.isfinite(tables).all():
        raise ValueError(
            f"compatibility must hold finite numbers in shape {shape[1:]} or {shape}, "
            f"and has shape {tables.shape}."
        )
    return list(np.broadcast_to(tables, shape))


def _real_array(given: ArrayLike, name: str, remedy_for_mask: str) -> NDArray[Any]:
    refuse_masked(given, name, remedy_for_mask)
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise ValueError(
            f"{name} must be a non-empty array of real numbers, but has dtype {array.dtype} and "
            f"shape {array.shape}."
        )
    return array
