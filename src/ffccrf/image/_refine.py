"""Make a coarse, noisy or incomplete picture follow the edges of another."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ffccrf._support.array_memory import reuses_memory
from ffccrf._support.types import Floats
from ffccrf.image._arrays import FEW_CHANNELS, optional_positive, read_picture, result_type
from ffccrf.image._refinement import Settings, refine_channels
from ffccrf.image._statistics import sample_of

_MOVE_CHANNELS = "If channels come first, move them last with np.moveaxis(array, 0, -1)."


@reuses_memory
def refine(
    target: ArrayLike,
    guide: ArrayLike,
    *,
    confidence: ArrayLike | None = None,
    robust: bool = False,
    strength: float | None = None,
    spatial_bandwidth: float | None = None,
    color_bandwidth: float | None = None,
) -> NDArray[Any]:
    """Make a coarse, noisy or incomplete picture follow the edges of a guide.

    Use it to enlarge a depth map, fill holes, colour a picture from scribbles, or sharpen a mask.
    The result is the mean of a Gaussian field in which near pixels of a like colour in the guide
    pull on each other. The settings are read from the two pictures unless you give them. See
    :doc:`/guide/pictures`.

    Parameters
    ----------
    target : array-like of shape (h, w) or (h, w, n_channels)
        The values to refine, on any scale, with NaN or a mask where they are unknown. It shows the
        same scene as the guide, at the same size or reduced by any factor.
    guide : array-like of shape (height, width) or (height, width, n_guide_channels)
        The picture whose edges to follow, on any scale and without gaps. Of more than three
        channels, the first three principal components are used.
    confidence : array-like of shape (h, w), optional
        How much each pixel of the target counts. Only the ratios matter, and 0 marks a gap.
    robust : bool, default=False
        Whether to treat pixels that disagree with their surroundings as gaps. This takes about
        twice as long, and can also remove true specks that the guide does not show.
    strength : float, optional
        The weight of smoothness against the target. Values are averaged over roughly √strength
        known pixels in each direction, beyond the bandwidth. The default is 0.3 to 3, by the
        target's noise. With the default, a clean target with gaps keeps its known pixels.
    spatial_bandwidth : float, optional
        How far apart pixels can be and still pull on each other directly, in pixels of the guide.
        The default is at least 6, and grows with the enlargement and the gaps.
    color_bandwidth : float, optional
        The same for their difference in colour, in the guide's units. A smaller one heeds fainter
        edges, copies more of the guide's texture, and is slower. The default is about a third
        of the guide's standard deviation.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, n_channels)
        The refined target, in its own units and within the range of its known values. float32 and
        float16 give float32, and all else gives float64.

    See Also
    --------
    denoise : Remove noise from a picture that has no guide.
    dense_crf : Refine the probabilities of classes.

    Examples
    --------
    Two known pixels spread as far as the guide's edge.

    >>> import numpy as np
    >>> from ffccrf.image import refine
    >>> guide = np.tri(32)
    >>> target = np.full((32, 32), np.nan)
    >>> target[20, 5], target[5, 20] = 10, 30
    >>> refine(target, guide)[16, 14:20].round()
    array([10., 10., 10., 30., 30., 30.])
    """
    if not isinstance(robust, bool | np.bool_):
        raise ValueError(f"robust must be True or False, got {robust!r}.")
    settings = Settings(
        bool(robust),
        optional_positive(strength, "strength"),
        optional_positive(spatial_bandwidth, "spatial_bandwidth"),
        optional_positive(color_bandwidth, "color_bandwidth"),
    )
    values, colors = read_picture(target, "target"), _read_guide(guide)
    _check_shapes(values.shape, colors.shape)
    weights = _read_confidence(confidence, values.shape[:2])
    channels = np.moveaxis(np.atleast_3d(values), 2, 0)
    known = ~np.isnan(channels, order="C")
    if weights is not None:
        known &= weights > 0
    if not known.any(axis=(1, 2)).all():
        raise ValueError(
            "target has no known pixel, or none in one of its channels. Give at least one that "
            "is not NaN or masked, and whose confidence is positive."
        )
    result = np.empty((*colors.shape[:2], len(channels)), result_type(values))
    # Channels with the same gaps share one system of equations.
    share_gaps = (known == known[0]).all()
    for group in [slice(None)] if share_gaps else [slice(c, c + 1) for c in range(len(channels))]:
        out = np.moveaxis(result, 2, 0)[group]
        _refine_into(out, channels[group], known[group][0], weights, colors, settings)
    return result if values.ndim == 3 else result[..., 0]


def _refine_into(
    out: NDArray[Any],
    channels: NDArray[Any],
    known: NDArray[np.bool_],
    weights: Floats | None,
    guide: NDArray[Any],
    settings: Settings,
) -> None:
    """Bring the channels within ±1, refine them, and write them to `out` in their own units."""
    places = slice(None) if known.all() else np.flatnonzero(known)
    given = [channel.reshape(-1)[places].astype(np.float64, copy=False) for channel in channels]
    bounds = [(values.min(), values.max()) for values in given]
    centres = [np.median(values[sample_of(len(values))]) for values in given]
    unit = max(high - low for low, high in bounds)
    if unit == 0:
        out[...] = np.reshape(centres, (-1, 1, 1))
        return
    scaled = [np.zeros(known.shape) for _ in channels]
    for picture, values, centre in zip(scaled, given, centres, strict=True):
        picture.ravel()[places] = (values - centre) / unit
    del given, places
    if weights is None:
        weights = known.astype(np.float64)
    else:
        weights = np.multiply(known, weights, order="C")
        weights /= weights.max()
        weights *= weights.sum() / np.square(weights).sum()  # so that a typical weight is 1
    refined = refine_channels(scaled, weights, guide, settings)
    for plane, picture, centre, (low, high) in zip(out, refined, centres, bounds, strict=True):
        picture *= unit
        picture += centre
        plane[...] = picture.clip(low, high, out=picture)


def _read_guide(guide: ArrayLike) -> NDArray[Any]:
    colors = np.atleast_3d(read_picture(guide, "guide"))
    if colors.dtype.kind == "f" and np.isnan(colors).any():
        raise ValueError(
            "guide has NaN or masked pixels, which only the target may have. Fill them first, "
            "for example with ffccrf.image.denoise(guide, sigma=0)."
        )
    if len(colors) <= FEW_CHANNELS < min(colors.shape[1:]):
        raise ValueError(f"guide has shape {colors.shape}, with channels last. {_MOVE_CHANNELS}")
    return colors


def _check_shapes(target: tuple[int, ...], guide: tuple[int, ...]) -> None:
    (h, w), (height, width) = target[:2], guide[:2]
    sizes = f"target has {h}×{w} pixels and guide {height}×{width}"
    if h > height or w > width:
        raise ValueError(
            f"{sizes}, but the target must not be larger than the guide. Reduce the target, or "
            f"swap the two. {_MOVE_CHANNELS}"
        )
    # Some one factor must give both sides of the target, each to within a pixel.
    if abs(h * width - w * height) > height + width:
        raise ValueError(
            f"{sizes}, which are not of the same aspect. Crop both to the same scene. "
            f"{_MOVE_CHANNELS}"
        )


def _read_confidence(confidence: ArrayLike | None, shape: tuple[int, ...]) -> Floats | None:
    if confidence is None:
        return None
    weights: NDArray[Any] = np.ma.filled(np.ma.asanyarray(confidence), 0)
    if weights.dtype.kind not in "biuf" or weights.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"confidence must hold a real number for each pixel of the target, in shape {shape}, "
            f"but has dtype {weights.dtype} and shape {weights.shape}."
        )
    least, greatest = float(weights.min()), float(weights.max())
    if not 0 <= least <= greatest < np.inf:
        raise ValueError(
            f"confidence must be finite and not negative, but runs from {least} to {greatest}. "
            "Give 0 to a pixel that is unknown."
        )
    return np.asarray(weights, np.float64).reshape(shape)
