"""Refine a segmentation by mean field in a fully connected CRF."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ffccrf._discrete.mean_field import PairwiseTerm, mean_field
from ffccrf._filters import BACKENDS, Backend, PointCloud
from ffccrf._graph.edges import Edges
from ffccrf._support.array_memory import reuses_memory
from ffccrf._support.masks import refuse_masked
from ffccrf._support.messages import warn_user
from ffccrf._support.softmax import softmax_into
from ffccrf._support.types import Floats
from ffccrf.image import _kernels
from ffccrf.image._logits import covers, logits_of, precision_of
from ffccrf.image._pixel_field import pixel_edges

# Under the default smoothness kernel, a pixel's edges sum to 57 and a voxel's to 425.
_USUAL_KERNEL_SUMS = (1.5, 2000)
# Beyond this many probabilities, the lattice's steps are taken in float32 whatever the input: they
# take half the time, and their rounding is far below the lattice's own error.
_FLOAT64_SIZE = 2**18


@reuses_memory
def dense_crf(
    probabilities: ArrayLike,
    image: ArrayLike,
    *,
    positions: ArrayLike | None = None,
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
    """Make class probabilities follow the edges of a picture, volume or point cloud.

    This is mean-field inference in the model of Krähenbühl and Koltun [1]_, with pydensecrf's
    normalisation and usual settings. Two kernels encourage pixels to take the same class: the
    smoothness kernel joins near pixels, and the appearance kernel joins pixels of a like colour.

    Parameters
    ----------
    probabilities : array-like of shape (height, width, n_classes) or (depth, height, width, \
n_classes)
        Each pixel's class probabilities; only their ratios matter. A class of probability 0 stays
        impossible, but a pixel of all zeros has no prediction, and takes one from the others.
        A single channel, or an array of shape (height, width), holds a sigmoid's probabilities of
        the foreground. If there are fewer pixels than in `image`, in the same aspect, their
        logarithms are first enlarged by linear interpolation.
    image : array-like
        The picture or volume: grey, or with a last axis of channels.
    positions : array-like of shape (n_points, n_dimensions), optional
        The coordinates of a point cloud. `probabilities` and `image` then have a row for each
        point. Give the two spatial bandwidths in the coordinates' units.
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
        for both kernels, or one each. The default is the identity, which is the Potts model. A
        single channel counts as two classes, the background and the foreground.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        The filter behind the kernels. "exact" takes time quadratic in the number of pixels.

    Returns
    -------
    ndarray with the pixels of `image` and the channels of `probabilities`
        The refined probabilities. They are overconfident: use their ``argmax(axis=-1)``. float32
        and float16 give float32, which is faster, and all else gives float64. On the lattice, an
        input of more than 2¹⁸ numbers takes its steps in float32 in either case.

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
    names = _kernels.WEIGHT_NAMES
    weights = list(map(_kernels.check_weight, (smoothness_weight, appearance_weight), names))
    given = _real_array(probabilities, "probabilities", "Fill such pixels with zeros.")
    has_classes = given.ndim > (2 if positions is None else 1)
    scores = given if has_classes else given[..., None]
    colors = _real_array(image, "image", "Fill them, as with image.filled(0).")
    if not np.isfinite(colors).all():
        raise ValueError("image contains NaN or infinity. Fill those pixels.")
    if positions is None:
        places = _pixel_places(scores.shape, colors.shape)
    else:
        places = _point_places(positions, scores.shape, colors.shape)
    shape = colors.shape[: scores.ndim - 1]
    dtype = precision_of(scores)
    is_large = backend == "lattice" and len(places) * max(2, scores.shape[-1]) > _FLOAT64_SIZE
    unary = logits_of(scores, shape, np.float32 if is_large else dtype)
    tables = _read_compatibility(compatibility, unary.shape[1])
    bandwidths = smoothness_bandwidth, appearance_bandwidth, color_bandwidth
    clouds = _kernels.kernel_clouds(places, colors.reshape(len(places), -1), *bandwidths, spacing)
    terms = []
    for name, weight, table, cloud in zip(names, weights, tables, clouds, strict=True):
        if weight:
            largest = 1.0 if table is None else max(1.0, float(np.abs(table).max()))
            _kernels.check_strength(weight * largest, unary.dtype, name)
            terms.append(PairwiseTerm(_edges(cloud, BACKENDS[backend]), weight, table, True))
    if positions is None:
        _warn_if_channels_are_first(scores.shape, colors.shape)
    elif weights[0] and smoothness_bandwidth is _kernels.SMOOTHNESS_BANDWIDTH:
        _warn_unless_spaced_as_pixels(terms[0].edges)
    is_widened = unary.dtype != dtype
    beliefs = mean_field(unary, terms, int(n_steps), normalize=not is_widened, overwrite_unary=True)
    if is_widened:  # so that the rows sum to 1, and small beliefs survive, as in float64
        beliefs = beliefs.astype(dtype)
        softmax_into(beliefs, beliefs)
    if scores.shape[-1] == 1:
        beliefs = beliefs[:, 1].copy()
    return beliefs.reshape((*shape, -1) if has_classes else shape)


def _edges(cloud: PointCloud, backend: Backend) -> Edges:
    _kernels.check_dimensions(len(cloud.columns), backend)
    return pixel_edges(cloud, backend.anchored())


def _pixel_places(scores: tuple[int, ...], image: tuple[int, ...]) -> NDArray[Any]:
    """Check the two shapes, and return the (n_pixels, n_axes) indices of the image's pixels."""
    n_axes = len(scores) - 1
    has_axes = n_axes in (2, 3) and len(image) - n_axes in (0, 1)
    if not has_axes or not covers(scores[:-1], image[:n_axes]):
        raise ValueError(
            "probabilities must have shape (*shape, n_classes) and image (*shape) or "
            f"(*shape, n_channels), with two or three axes in shape, not {scores} and {image}. "
            "probabilities may be coarser by one stride along all axes; resize any others. If "
            "classes or channels come first, use np.moveaxis(array, 0, -1). For a point cloud, "
            "pass positions."
        )
    return np.indices(image[:n_axes], np.float32).reshape(n_axes, -1).T


def _point_places(positions: ArrayLike, scores: tuple[int, ...], image: tuple[int, ...]) -> Floats:
    """Check a cloud, and return its positions from its own corner, as a picture's are."""
    places = _real_array(positions, "positions", "Drop those points.").astype(np.float64)
    are_tables = places.ndim == len(scores) == 2 and len(image) in (1, 2)
    if not are_tables or not len(places) == scores[0] == image[0]:
        raise ValueError(
            "With positions of shape (n_points, n_dimensions), probabilities must have shape "
            "(n_points, n_classes) and image (n_points,) or (n_points, n_channels). They have "
            f"{places.shape}, {scores} and {image}."
        )
    if not np.isfinite(places).all():
        raise ValueError("positions contain NaN or infinity. Drop those points.")
    return places - places.min(axis=0)


def _warn_if_channels_are_first(scores: tuple[int, ...], image: tuple[int, ...]) -> None:
    if scores == image and image[0] <= 4 < image[-1]:
        warn_user(
            f"probabilities and image both have shape {image}, which is read as {image[-1]} "
            "classes and channels. If those come first, use np.moveaxis(array, 0, -1)."
        )


def _warn_unless_spaced_as_pixels(edges: Edges) -> None:
    assert edges.scale is not None
    typical, (fewest, most) = np.median(edges.scale) ** -2.0, _USUAL_KERNEL_SUMS
    if not fewest < typical < min(most, max(0.9 * edges.n_rows, 10)):
        warn_user(
            f"The default bandwidths suit points about 1 apart, but a typical point here has "
            f"{typical:.0f} in reach. Give smoothness_bandwidth and appearance_bandwidth in the "
            "units of positions, or a spacing that scales those."
        )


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
