"""Reading the pictures that `refine` and `denoise` are given."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# No picture has fewer rows than this and more channels than rows, unless its channels come first.
FEW_CHANNELS = 4


def read_picture(given: ArrayLike, name: str) -> NDArray[Any]:
    """Return a picture of real numbers, with NaN at its masked pixels. It may be `given` itself."""
    array: NDArray[Any] = np.ma.asanyarray(given)
    if array.dtype.kind not in "biuf" or array.size == 0 or array.ndim not in (2, 3):
        raise ValueError(
            f"{name} must be a non-empty array of real numbers with two axes, or three if it has "
            f"channels, but has dtype {array.dtype} and shape {array.shape}. Pass one picture."
        )
    if np.ma.is_masked(array):
        return read_picture(np.ma.filled(array.astype(result_type(array)), np.nan), name)
    picture = np.asarray(array)
    if picture.dtype.kind == "f" and np.isinf(picture).any():
        raise ValueError(
            f"{name} contains infinity. Replace it with a number or, where a pixel may be "
            f"unknown, with NaN: np.where(np.isinf({name}), np.nan, {name})."
        )
    return picture


def result_type(picture: NDArray[Any]) -> type[np.floating[Any]]:
    is_narrow = picture.dtype.kind == "f" and picture.dtype.itemsize <= 4
    return np.float32 if is_narrow else np.float64


def optional_positive(value: float | None, name: str) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
        raise ValueError(f"{name} must be a positive, finite number or None, got {value!r}.")
    return None if value is None else float(value)
