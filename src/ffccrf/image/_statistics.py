"""What `refine` measures on a sample of pixels: principal components, and the noise level."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.utils.extmath import svd_flip

from ffccrf._support.types import Floats, Indices, Mask

# Where the sample lies, as shares of the whole. A stride could beat with a pattern in the picture.
_SAMPLE = np.sort(np.random.default_rng(0).random(4096))
# With the position, three components make five dimensions, in which the lattice is still quick.
_MAX_COMPONENTS = 3
# A component this much weaker than the first is rounding, as in a grey picture stored as RGB.
_NEGLIGIBLE = 4e-3
_BATCH_VALUES = 2**16
# Fewer complete 3×3 windows than this say nothing about the noise.
_LEAST_WINDOWS = 32
# This filter gives 0 for a plane or an edge along an axis, and leaves white noise as large.
_SECOND_DIFFERENCE = np.outer([1, -2, 1], [1, -2, 1]).ravel() / 6


def sample_of(count: int) -> Indices:
    """Return some thousands of the numbers below `count`, or all of them."""
    return np.arange(count) if count <= len(_SAMPLE) else (count * _SAMPLE).astype(np.intp)


def principal_components(picture: NDArray[Any]) -> tuple[NDArray[np.float32], Floats, float]:
    """Return the (H, W, G) picture's main components as (k, H, W), their deviations and unit.

    A constant picture has none. A few wild pixels do not widen the deviations.
    """
    table = picture.reshape(-1, picture.shape[2])
    extremes = np.array([table.argmin(), table.argmax()]) // table.shape[1]
    sample = table[np.append(sample_of(len(table)), extremes)].astype(np.float64)
    low, middle, high = np.quantile(sample, [0.002, 0.5, 0.998], axis=0)
    unit = float(np.max(high - low) or np.ptp(sample, axis=0).max() or 1)
    sample = np.clip((sample - middle) / unit, -2, 2)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
    deviations = np.sqrt(variances[::-1][:_MAX_COMPONENTS].clip(0))
    deviations = deviations[deviations > _NEGLIGIBLE * deviations[0]]
    axes, _ = svd_flip(axes[:, ::-1], None)
    axes = axes[:, : len(deviations)].T / unit
    components = np.empty((len(deviations), len(table)), np.float32)
    batch = max(1, _BATCH_VALUES // table.shape[1])
    for start in range(0, len(table), batch):
        rows = slice(start, start + batch)
        centred = np.subtract(table[rows].T, middle[:, None], order="C")
        # Clipped, so that the lattice can number the vertices between the extremes.
        np.clip(np.dot(axes, centred), -100, 100, out=components[:, rows])
    return components.reshape(-1, *picture.shape[:2]), deviations, unit


def complete_windows(known: Mask, pixels: Indices) -> Indices:
    """Return the (n, 9) flat indices of those 3×3 windows around `pixels` that have no gap."""
    height, width = known.shape
    rows, columns = np.divmod(pixels, width)
    pixels = pixels[(rows > 0) & (rows < height - 1) & (columns > 0) & (columns < width - 1)]
    offsets = np.add.outer([-width, 0, width], [-1, 0, 1]).ravel()
    for offset in offsets:
        pixels = pixels[known.ravel().take(pixels + offset)]
    return pixels[:, None] + offsets


def noise_level(picture: NDArray[Any], windows: Indices) -> float:
    """Return the deviation of white noise in a picture, or 0 if there are too few windows."""
    if len(windows) < _LEAST_WINDOWS:
        return 0.0
    differences = picture.ravel().take(windows) @ _SECOND_DIFFERENCE
    return float(np.median(np.abs(differences)) / ndtri(0.75))
