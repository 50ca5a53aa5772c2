"""Remove white noise from a grey or colour picture."""

from collections.abc import Iterator
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ffccrf._support.array_memory import reuses_memory
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats, Mask
from ffccrf.image._arrays import FEW_CHANNELS, read_picture, result_type
from ffccrf.image._denoiser import denoise_channels
from ffccrf.image._inpainting import filled
from ffccrf.image._noise import noise_covariance
from ffccrf.image._statistics import sample_of

# A large picture goes in tiles, each with a margin of its surroundings, which bounds the memory.
TILE, _MARGIN = 1024, 24
# The filters run in single precision. A pixel this many σ from the median is left as it is.
_MAX_LEVEL = 1e5
# A mix of channels with less than this share of the strongest one's noise variance has none.
_NOISELESS = 1e-10


@reuses_memory
def denoise(
    image: ArrayLike, sigma: ArrayLike | None = None, *, channel_axis: int | None = None
) -> NDArray[Any]:
    """Remove white noise from a grey or colour picture.

    Several filters predict each pixel: cosine transforms of sliding patches, and non-local means.
    A Gaussian field then draws near pixels of a like estimate together, as in Ristovski et al.
    [1]_. The weights were learned once, on 40 photographs. See :doc:`/guide/pictures`.

    Parameters
    ----------
    image : array-like of shape (height, width), or with a third axis of channels
        The noisy picture, on any scale. NaN and masked pixels are filled from their surroundings.
    sigma : float or array-like of shape (n_channels,), optional
        The noise's standard deviation, in the image's units. By default it is estimated from the
        flattest parts of the picture. That finds too little if the noise of adjacent pixels is
        correlated, as after JPEG compression or enlargement: give a larger `sigma` to smooth more.
        With 0, gaps are filled and nothing else changes.
    channel_axis : int, optional
        The axis that holds the channels, such as -1. A picture with three axes needs it.

    Returns
    -------
    ndarray of the shape of `image`
        The estimate in the image's units, not clipped. float32 and float16 give float32, and all
        else gives float64.

    See Also
    --------
    refine : Smooth or fill a picture along the edges of another one.

    References
    ----------
    .. [1] K. Ristovski, V. Radosavljevic, S. Vucetic and Z. Obradovic, "Continuous Conditional
       Random Fields for Efficient Regression in Large Fully Connected Graphs", AAAI, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf.image import denoise
    >>> clean = 100 * np.tri(64)
    >>> noisy = np.random.default_rng(0).normal(clean, 25)
    >>> bool(np.std(denoise(noisy) - clean) < 5)
    True
    """
    picture = read_picture(image, "image")
    result = np.empty(picture.shape, result_type(picture))
    channels, out = (_channels_first(array, channel_axis) for array in (picture, result))
    given = None if sigma is None else _read_sigma(sigma, len(channels))
    known = ~np.isnan(channels)
    if not known.any(axis=(1, 2)).all():
        raise ValueError(
            "image has no known pixel, or none in one of its channels. Give at least one that is "
            "not NaN or masked."
        )
    # In these units, squares neither overflow nor vanish.
    scales = [_centre_and_unit(c[k]) for c, k in zip(channels, known, strict=True)]
    centres, units = np.transpose(scales)[..., None, None]
    scaled = np.subtract(channels, centres, order="C")
    scaled /= units
    if given is None:
        covariance = _estimated_covariance(scaled, known)
    else:
        covariance = np.diag(np.minimum(given / units.ravel(), _MAX_LEVEL) ** 2)
    out[...] = channels
    for c in np.flatnonzero(~known.all(axis=(1, 2))):
        scaled[c] = filled(scaled[c], known[c])
        np.copyto(out[c], scaled[c] * units[c] + centres[c], where=~known[c])
    whiten, restore = _decorrelation(scaled, covariance)
    for outer, inner, place in _tiles(scaled.shape[1:]) if len(whiten) else ():
        noisy = np.tensordot(whiten, scaled[outer], 1).clip(-_MAX_LEVEL, _MAX_LEVEL)
        noisy = noisy.astype(np.float32)
        change = (denoise_channels(noisy) - noisy)[inner]
        out[place] += units * np.tensordot(restore, change, 1)
    return result


def _channels_first(picture: NDArray[Any], channel_axis: int | None) -> NDArray[Any]:
    """Return a view of shape (n_channels, height, width)."""
    if channel_axis is None and picture.ndim == 2:
        return picture[None]
    if picture.ndim == 2 or not (isinstance(channel_axis, Integral) and -3 <= channel_axis < 3):
        raise ValueError(
            f"image has shape {picture.shape} and channel_axis is {channel_axis!r}. Give "
            "channel_axis=-1 if the channels come last, 0 if first, and None for a grey picture. "
            "Pass a batch one picture at a time."
        )
    channels = np.moveaxis(picture, channel_axis, 0)
    shorter, longer = sorted(channels.shape[1:])
    if shorter <= FEW_CHANNELS < min(len(channels), longer):
        raise ValueError(
            f"channel_axis={channel_axis} makes {len(channels)} channels of an image of shape "
            f"{picture.shape}. Give channel_axis={np.argmin(picture.shape)}."
        )
    return channels


def _read_sigma(sigma: ArrayLike, n_channels: int) -> Floats:
    given = np.asarray(sigma)
    is_real = given.dtype.kind in "iuf" and given.shape in ((), (n_channels,))
    if not is_real or not np.all((given >= 0) & (given < np.inf)):
        raise ValueError(
            "sigma must be a finite number of at least 0, one for each channel, or None to "
            f"estimate it, got {sigma!r}."
        )
    return np.full(n_channels, given, np.float64)


def _centre_and_unit(values: NDArray[Any]) -> tuple[float, float]:
    sample = values[sample_of(len(values))].astype(np.float64)
    centre = np.median(sample)
    spread = np.median(np.abs(sample - centre))
    return centre, spread or float(values.max()) - float(values.min()) or 1.0


def _estimated_covariance(scaled: Floats, known: Mask) -> Floats:
    covariance = noise_covariance(scaled, np.logical_and.reduce(known))
    if covariance is None and np.nanmax(np.abs(scaled)) > 0:
        warn_user("Too few known pixels adjoin to show the noise, so none is removed. Give sigma.")
    return np.zeros((len(scaled),) * 2) if covariance is None else covariance


def _decorrelation(channels: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Return the matrix to principal components that have noise of variance 1, and that back.

    Mixes of channels that have no noise are left out, such as an alpha channel.
    """
    variances, axes = np.linalg.eigh(covariance)
    is_noisy = variances > _NOISELESS * variances[-1]
    deviations, axes = np.sqrt(variances[is_noisy]), axes[:, is_noisy]
    table = channels.reshape(len(channels), -1)
    sample = (axes / deviations).T @ table[:, sample_of(table.shape[1])]
    sample = sample.clip(-_MAX_LEVEL, _MAX_LEVEL)
    sample -= sample.mean(axis=1, keepdims=True)
    rotation = np.linalg.eigh(sample @ sample.T).eigenvectors[:, ::-1]
    return (axes / deviations @ rotation).T, axes * deviations @ rotation


def _tiles(shape: tuple[int, ...]) -> Iterator[tuple[tuple[Any, ...], ...]]:
    """Yield each tile's place with its margin, its place within that, and its place without."""
    for rows, columns in product(*map(_spans, shape)):
        yield tuple((..., r, c) for r, c in zip(rows, columns, strict=True))


def _spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
    count = -(-length // TILE)
    for number in range(count):
        start, stop = length * number // count, length * (number + 1) // count
        first = max(start - _MARGIN, 0)
        yield slice(first, stop + _MARGIN), slice(start - first, stop - first), slice(start, stop)
