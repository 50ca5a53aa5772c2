"""From a network's probabilities to the logits of each pixel of the picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._support.logarithm import log_into
from ffccrf._support.messages import warn_user


def precision_of(probabilities: NDArray[Any]) -> type[np.floating[Any]]:
    return np.float32 if probabilities.dtype in (np.float16, np.float32) else np.float64


def logits_of(probabilities: NDArray[Any], shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return the (n_pixels, n_classes) logits at the pixels of `shape`. One channel gives two."""
    least, greatest = probabilities.min(), probabilities.max()
    if not 0 <= least <= greatest < np.inf:
        raise ValueError(
            f"probabilities must be finite and not negative, but run from {least} to {greatest}. "
            "Pass logits through a softmax or sigmoid first, and give a pixel with no prediction "
            "equal probabilities."
        )
    if probabilities.shape[-1] == 1:
        if greatest > 1:
            raise ValueError(
                f"A single channel of probabilities must lie in 0–1, but runs to {greatest}. "
                "Pass logits through a sigmoid first, and divide levels by 255."
            )
        chances = probabilities.astype(precision_of(probabilities))
        probabilities = np.concatenate([1 - chances, chances], axis=-1)
        least = probabilities.min()
    logits = np.empty(probabilities.shape, dtype)
    # The narrower type is quicker, if it can hold the probabilities themselves.
    fits = float(np.finfo(dtype).tiny) <= float(least) <= float(greatest) <= 1
    if fits and logits.dtype == np.float32:
        values = np.require(probabilities, precision_of(probabilities), ["C", "ALIGNED"])
        log_into(values.reshape(-1), logits.reshape(-1))
    else:
        with np.errstate(divide="ignore"):
            np.log(probabilities, out=logits, dtype=precision_of(probabilities))
    is_coarse = logits.shape[:-1] != shape
    if least == 0:
        n_possible = np.count_nonzero(probabilities, axis=-1)
        logits[n_possible == 0] = 0
        if (n_possible == 1).all():
            warn_user(
                "probabilities allow each pixel only one class, so nothing can change. Soften "
                "hard labels, as in 0.7 * probabilities + 0.3 / n_classes, or a mask as in "
                "0.15 + 0.7 * mask."
            )
    if is_coarse:
        logits = _enlarged(logits, shape) if least > 0 else _enlarged_with_zeros(logits, shape)
    return logits.reshape(-1, logits.shape[-1])


def covers(coarse: Sequence[int], fine: Sequence[int]) -> bool:
    """Return whether `coarse` is `fine`, or that over one stride with each side rounded.

    A volume may keep its depth, as networks for thick slices do.
    """
    if tuple(coarse) == tuple(fine):
        return True
    sides = list(zip(coarse, fine, strict=True))
    if len(sides) == 3 and coarse[0] == fine[0]:
        del sides[0]
    if not all(0 < few < many or few == many == 1 for few, many in sides):
        return False
    least_stride = max(many / (few + 1) for few, many in sides)
    return all(least_stride * (few - 1) < many for few, many in sides)


def _enlarged(maps: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Interpolate linearly between cell centres, as PyTorch does with ``align_corners=False``."""
    # scipy.ndimage.zoom, which takes each channel apart, would take longer than the field.
    for axis, size in reversed(list(enumerate(shape))):
        last = maps.shape[axis] - 1
        places = np.clip((np.arange(size) + 0.5) * (last + 1) / size - 0.5, 0, last)
        before = places.astype(np.intp)
        shares = (places - before).astype(maps.dtype).reshape(-1, *[1] * (len(shape) - axis))
        slopes = np.diff(maps, axis=axis, append=maps.take([last], axis)).take(before, axis)
        slopes *= shares
        maps = np.add(maps.take(before, axis), slopes, out=slopes)
    return maps


def _enlarged_with_zeros(logits: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Interpolate each class among the cells that allow it, and weigh it by their share."""
    possible = np.isfinite(logits)
    logits = np.where(possible, logits - logits.max(axis=-1, keepdims=True), 0)
    shares = _enlarged(possible.astype(logits.dtype), shape)
    with np.errstate(divide="ignore"):
        return _enlarged(logits, shape) / np.where(shares > 0, shares, 1) + np.log(shares)
