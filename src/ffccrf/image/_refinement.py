"""The stages of `refine`, on checked arrays.

docs/benchmarks/images.md says how the constants here and in `_target` were chosen.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ffccrf._support.types import Floats
from ffccrf.image._pixel_field import pixel_cloud
from ffccrf.image._statistics import (
    complete_windows,
    noise_level,
    principal_components,
    sample_of,
)
from ffccrf.image._target import Target
from ffccrf.image._vertex_field import VertexField

# For 0 to 3 components of the guide, the bandwidths in position, in spacings, and in colour, in its
# deviations. The better a guide tells pixels apart, the further it can reach.
BANDWIDTHS = ((1.0, 0.4), (1.0, 0.4), (1.3, 0.33), (1.6, 0.27))
# The least bandwidth in colour, in units of the guide's noise.
GUIDE_NOISE_BANDWIDTH = 1.5
# The strength without noise, and that for a target whose edges are wrong.
LEAST_STRENGTH, MISALIGNED_STRENGTH = 0.3, 3.0
# Noise adds this times its share of the target's variance, up to a limit.
NOISE_STRENGTH, MAX_NOISE_STRENGTH = 150.0, 2.0
# A region that no edge joins to a known pixel follows the rough fill, with this weight.
ANCHOR = 1e-4
ROBUST_ROUNDS = 2
# Where gaps are filled and there is no noise, a pixel with this share of the top weight is kept.
SURE = 0.9
# A solve ends when a step changes the picture by this share of the deviation.
TOLERANCE = 0.05
# The second solve's reach in spacings, its strength over the first's, and its bandwidth in
# deviations of the target.
LEVEL_REACH, LEVEL_STRENGTH, LEVEL_BANDWIDTH = 2.2, 5.0, 0.05


class Settings(NamedTuple):
    robust: bool
    strength: float | None
    spatial_bandwidth: float | None
    color_bandwidth: float | None


def refine_channels(
    channels: list[Floats], weights: Floats, guide: NDArray[Any], settings: Settings
) -> list[Floats]:
    """Return the refined channels. They come within ±1, and finite even where the weight is 0."""
    target = Target(channels, weights, guide.shape[:2], settings.robust)
    # Beyond these limits the result no longer changes, and the solve loses its precision.
    strength = min(max(settings.strength or _strength(target), 1e-9), 1e12)
    target, estimates = _smoothed_along_guide(target, guide, strength, settings)
    if target.is_coarse or target.is_noisy:
        reach = settings.spatial_bandwidth or LEVEL_REACH * target.spacing
        estimates = _smoothed_within_levels(target, estimates, reach, strength)
    if settings.strength:
        return estimates
    if target.is_coarse:
        return _add(target.lost_detail(estimates), estimates)
    if target.has_gaps and not target.is_noisy:
        target.keep_sure_pixels(estimates, SURE * weights.max())
    return estimates


def _strength(target: Target) -> float:
    strength = min(NOISE_STRENGTH * (target.noise / target.deviation) ** 2, MAX_NOISE_STRENGTH)
    return strength + (MISALIGNED_STRENGTH if target.is_misaligned else LEAST_STRENGTH)


def _smoothed_along_guide(
    given: Target, guide: NDArray[Any], strength: float, settings: Settings
) -> tuple[Target, list[Floats]]:
    """Return the target, with its outliers weighed down if robust, and the field's mean."""
    field, target = _guided_field(guide, given.spacing, settings), given
    for rounds_left in range(ROBUST_ROUNDS if settings.robust else 0, -1, -1):
        estimates = _solve(field, target, target.enlarged(target.filled), strength)
        if rounds_left:
            weights = given.weights * given.trust(estimates, target.deviation)
            target = Target(given.channels, weights, given.shape, has_outliers=True)
    return target, estimates


def _guided_field(guide: NDArray[Any], spacing: float, settings: Settings) -> VertexField:
    components, deviations, unit = principal_components(guide)
    spatial, color = BANDWIDTHS[len(components)]
    reach = settings.spatial_bandwidth or spatial * spacing
    if settings.color_bandwidth is not None:
        return _field(components, reach, settings.color_bandwidth / unit)
    # Weak components are mostly noise, and so are stretched less than whitening would.
    widths = color * np.sqrt(deviations * deviations[:1])
    everywhere = np.ones(guide.shape[:2], bool)
    windows = complete_windows(everywhere, sample_of(everywhere.size))
    noise = np.array([noise_level(component, windows) for component in components])
    return _field(components, reach, np.maximum(widths, GUIDE_NOISE_BANDWIDTH * noise))


def _smoothed_within_levels(
    target: Target, estimates: list[Floats], reach: float, strength: float
) -> list[Floats]:
    """Solve again with the estimate as the guide: it has the right edges, and little texture."""
    components, _, unit = principal_components(np.stack(estimates, axis=-1))
    width = max(target.noise, LEVEL_BANDWIDTH * target.deviation) / unit
    field = _field(components, reach, width)
    values = _add(target.enlarged(target.residuals(estimates)), estimates)
    return _solve(field, target, values, LEVEL_STRENGTH * strength)


def _field(components: NDArray[Any], reach: float, widths: Floats | float) -> VertexField:
    features = np.moveaxis(components, 0, -1) if len(components) else None
    # Narrower bandwidths would part no more pixels, and overflow the lattice.
    reach, widths = max(reach, 0.1), np.maximum(widths, 1e-4)
    return VertexField(pixel_cloud(components.shape[1:], reach, features, widths))


def _solve(
    field: VertexField, target: Target, values: list[Floats], strength: float
) -> list[Floats]:
    confidence = target.confidence() + ANCHOR * strength / target.spacing**2
    return field.means(values, confidence, strength, TOLERANCE * target.deviation)


def _add(changes: list[Floats], pictures: list[Floats]) -> list[Floats]:
    """Return the sums, in the memory of `changes`."""
    return [np.add(c, picture, out=c) for c, picture in zip(changes, pictures, strict=True)]
