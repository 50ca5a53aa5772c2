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
from ffccrf.image._pixel_field import pixel_cloud

# The settings of pydensecrf's examples, in pixels and in levels of 0 to 255.
SMOOTHNESS_BANDWIDTH, SMOOTHNESS_WEIGHT = 3.0, 3.0
APPEARANCE_BANDWIDTH, COLOR_BANDWIDTH, APPEARANCE_WEIGHT = 80.0, 13.0, 10.0
N_STEPS = 5

# Resizing and noise take an image past the ends of its scale, by up to this share of it.
_OVERSHOOT = 0.5


def kernel_clouds(
    colors: NDArray[Any],
    smoothness_bandwidth: ArrayLike,
    appearance_bandwidth: ArrayLike,
    color_bandwidth: ArrayLike | None,
    spacing: ArrayLike,
) -> tuple[PointCloud, PointCloud]:
    """Return the two kernels' points for (*shape, n_channels) colours, in C order."""
    shape = colors.shape[:-1]
    steps = positive_numbers(spacing, len(shape), "spacing")
    near = positive_numbers(smoothness_bandwidth, len(shape), "smoothness_bandwidth") / steps
    far = positive_numbers(appearance_bandwidth, len(shape), "appearance_bandwidth") / steps
    alike = color_bandwidths(colors, color_bandwidth)
    return pixel_cloud(shape, near), pixel_cloud(shape, far, colors, alike)


def color_bandwidths(colors: NDArray[Any], given: ArrayLike | None) -> Floats:
    """Return each channel's bandwidth in the image's units, and warn if it suits another scale."""
    low, high = float(colors.min()), float(colors.max())
    may_be_rescaled = colors.dtype.kind in "bf"

    def fits(top: float) -> bool:
        return -_OVERSHOOT * top <= low and high <= (1 + _OVERSHOOT) * top

    default = COLOR_BANDWIDTH / 255 if may_be_rescaled and fits(1) else COLOR_BANDWIDTH
    bandwidths = positive_numbers(
        default if given is None else given, colors.shape[-1], "color_bandwidth"
    )
    too_wide = may_be_rescaled and 0 < high - low < bandwidths.min()
    if too_wide or (given is None and not fits(255)):
        warn_user(
            f"The image's values run from {low:.3g} to {high:.3g}, so a color_bandwidth of "
            f"{bandwidths.min():.3g} is probably too {'wide' if too_wide else 'narrow'}. Give "
            "color_bandwidth in the image's own units: about a twentieth of their range."
        )
    return bandwidths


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


def check_dimensions(n_dimensions: int, backend: Backend) -> None:
    if n_dimensions > backend.accurate_dimensions:
        problem = (
            f"The image's axes and channels make {n_dimensions} dimensions, and {backend.title} "
            f"is accurate in at most {backend.accurate_dimensions}. Reduce the channels with PCA."
        )
        if n_dimensions > backend.max_dimensions:
            raise ValueError(problem)
        warn_user(problem)
