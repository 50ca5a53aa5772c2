"""The two kernels of Krähenbühl and Koltun (2011) over the pixels of a picture or volume.

The smoothness kernel compares positions, and the appearance kernel positions and colours.
"""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ffccrf._filters import Backend, PointCloud
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats
from ffccrf.image._pixel_field import point_cloud

# The settings of pydensecrf's examples, in pixels and in levels of 0 to 255.
SMOOTHNESS_BANDWIDTH, SMOOTHNESS_WEIGHT = 3.0, 3.0
APPEARANCE_BANDWIDTH, COLOR_BANDWIDTH, APPEARANCE_WEIGHT = 80.0, 13.0, 10.0
N_STEPS = 5
WEIGHT_NAMES = ("smoothness_weight", "appearance_weight")

# Resizing and noise take an image past the ends of its scale, by up to this share of it.
_OVERSHOOT = 0.5
# Glints and hot pixels may lie further out, and be up to this share of its values.
_STRAY_SHARE = 0.01
# A kernel's messages, and the sums on the way to them, are less than this many times its weight.
_HEADROOM = 1e8


def kernel_clouds(
    positions: NDArray[Any],
    colors: NDArray[Any],
    smoothness_bandwidth: ArrayLike,
    appearance_bandwidth: ArrayLike,
    color_bandwidth: ArrayLike | None,
    spacing: ArrayLike,
) -> tuple[PointCloud, PointCloud]:
    """Return the two kernels' points, for (n, d) positions and (n, n_channels) colours."""
    n_axes = positions.shape[1]
    steps = positive_numbers(spacing, n_axes, "spacing")
    near = positive_numbers(smoothness_bandwidth, n_axes, "smoothness_bandwidth") / steps
    far = positive_numbers(appearance_bandwidth, n_axes, "appearance_bandwidth") / steps
    if color_bandwidth is None:
        alike = np.full(colors.shape[1], COLOR_BANDWIDTH * color_level(colors))
    else:
        alike = positive_numbers(color_bandwidth, colors.shape[1], "color_bandwidth")
        check_color_bandwidth(colors, alike.min())
    return point_cloud(positions, near), point_cloud(positions, far, colors, alike)


def color_level(colors: NDArray[Any]) -> float:
    """Return one level of 255 in a picture's units, and warn if its scale is not a usual one."""
    low, high = _ordinary_range(colors)
    is_float = colors.dtype.kind in "bf"
    if is_float and _fits(low, 1) and _fits(high, 1):
        return 1 / 255
    if is_float and (0 < high - low < COLOR_BANDWIDTH or _share_past_one(colors) < 0.5):
        _warn_of_scale(low, high, COLOR_BANDWIDTH, "wide")
    elif not (_fits(low, 255) and _fits(high, 255)):
        _warn_of_scale(low, high, COLOR_BANDWIDTH, "narrow")
    return 1.0


def check_color_bandwidth(colors: NDArray[Any], bandwidth: float) -> None:
    """Warn if a given bandwidth spans a whole float image, which has then been rescaled."""
    if colors.dtype.kind in "bf":
        low, high = _ordinary_range(colors)
        if 0 < high - low < bandwidth:
            _warn_of_scale(low, high, bandwidth, "wide")


def _fits(values: Any, top: float) -> Any:
    return (-_OVERSHOOT * top <= values) & (values <= (1 + _OVERSHOOT) * top)


def _share_past_one(colors: NDArray[Any]) -> float:
    """Return the share of values outside 0–1. Black fits every scale, and does not count."""
    return int(np.count_nonzero(~_fits(colors, 1))) / max(1, int(np.count_nonzero(colors)))


def _ordinary_range(colors: NDArray[Any]) -> tuple[float, float]:
    """Return the least and greatest value, leaving out the strays of a picture in 0–1."""
    low, high = float(colors.min()), float(colors.max())
    is_past_one = colors.dtype.kind == "f" and not (_fits(low, 1) and _fits(high, 1))
    if is_past_one and _share_past_one(colors) <= _STRAY_SHARE:
        rest = colors[_fits(colors, 1)]
        if (rest % 1).any():  # whole numbers may be the darkest of 255 levels
            return float(rest.min()), float(rest.max())
    return low, high


def _warn_of_scale(low: float, high: float, bandwidth: float, verdict: str) -> None:
    warn_user(
        f"The image's values run from {low:.3g} to {high:.3g}, and a color_bandwidth of "
        f"{bandwidth:.3g} is probably too {verdict} for most of them. Give color_bandwidth in "
        "the image's own units: about a twentieth of their usual range."
    )


def positive_numbers(given: ArrayLike, count: int, name: str) -> Floats:
    """Return one number, or one for each of `count` axes or channels, as `count` floats."""
    numbers = np.asarray(given)
    is_real = numbers.dtype.kind in "iuf" and numbers.shape in ((), (count,))
    if not is_real or not np.all((numbers > 0) & np.isfinite(numbers)):
        raise ValueError(
            f"{name} must be a positive, finite number or {count} of them, got {given!r}."
        )
    return np.full(count, numbers, np.float64)


def check_weight(weight: float, name: str) -> float:
    if not isinstance(weight, Real) or not 0 <= weight < np.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, got {weight!r}.")
    return float(weight)


def check_strength(strength: float, dtype: Any, name: str) -> None:
    """Refuse a weight, times its largest compatibility, that would overflow the logits."""
    limit = float(np.finfo(dtype).max) / _HEADROOM
    if not strength <= limit:
        raise ValueError(
            f"{name}, times any compatibility, is {strength:.3g}, which would overflow "
            f"{np.dtype(dtype)}. Keep it under {limit:.0e}; usual weights are from 1 to 10."
        )


def check_dimensions(n_dimensions: int, backend: Backend) -> None:
    if n_dimensions > backend.accurate_dimensions:
        problem = (
            f"The image's axes and channels make {n_dimensions} dimensions, and {backend.title} "
            f"is accurate in at most {backend.accurate_dimensions}. Reduce the channels with PCA, "
            "or if they are on the wrong axis, move them: dense_crf takes them last."
        )
        if n_dimensions > backend.max_dimensions:
            raise ValueError(problem)
        warn_user(problem)
