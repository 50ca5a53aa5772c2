"""The denoising field, for pictures whose noise has a standard deviation of 1.

Several filters predict each pixel. Their weights depend on how busy the picture is nearby, and the
field then draws near pixels of a like estimate together.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from ffccrf._gaussian.field import Field
from ffccrf._gaussian.mean import Solver
from ffccrf._graph.edges import Edges
from ffccrf._support.types import Floats
from ffccrf.image._denoiser_weights import BETA, MIXING
from ffccrf.image._denoising import nl_means
from ffccrf.image._pixel_field import pixel_cloud, pixel_edges, pixel_field
from ffccrf.image._sliding_dct import shrink_patches

Picture = NDArray[Any]

THRESHOLD = 2.9
# The logarithms of the local variances at which `MIXING` has its rows, from flat to busy.
ACTIVITIES = np.linspace(-5.5, 1, 4)
POSITION_BANDWIDTH, LEVEL_BANDWIDTH = 6.0, 0.4
SOLVER = Solver(tol=1e-2)
# The kernel compares this many channels, the strongest.
KERNEL_CHANNELS = 3


class Predictions(NamedTuple):
    """The best single filter's estimate of a channel, and the others'."""

    main: Picture
    others: list[Picture]
    activity: Picture

    @classmethod
    def of(cls, noisy: Picture) -> "Predictions":
        fine = shrink_patches(noisy, None, size=4, step=1, threshold=THRESHOLD)
        broad = shrink_patches(noisy, None, size=16, step=3, threshold=THRESHOLD)
        matched = [
            nl_means(noisy, 1, patch_size=patch, search_size=search, h=h).astype(np.float32)
            for patch, search, h in [(5, 13, 0.55), (3, 15, 0.6)]
        ]
        pilot = 0.25 * fine + 0.2 * broad + 0.55 * matched[0]
        main, *wiener = (
            shrink_patches(noisy, pilot, size, step, threshold=1)
            for size, step in [(16, 3), (4, 1), (32, 6)]
        )
        variance = gaussian_filter((pilot - gaussian_filter(pilot, 2)) ** 2, 2)
        return cls(main, [*wiener, broad, *matched, noisy], np.log(variance + 0.003))

    def mixed(self, mixing: Floats) -> Floats:
        """Return the main estimate plus each other's departure from it, times its weight."""
        total = self.main.astype(np.float64)
        for other, weights in zip(self.others, mixing.T, strict=True):
            total += np.interp(self.activity, ACTIVITIES, weights) * (other - self.main)
        return total


def kernel_of(estimates: list[Picture]) -> Edges:
    levels = np.stack(estimates[:KERNEL_CHANNELS], axis=-1)
    return pixel_edges(pixel_cloud(levels.shape[:2], POSITION_BANDWIDTH, levels, LEVEL_BANDWIDTH))


def field_of(mixed: Floats, kernel: Edges, beta: float) -> Field:
    return pixel_field(mixed.reshape(-1, 1), [1.0], [kernel], [beta])


def denoise_channels(channels: Picture, mixing: Floats = MIXING, beta: float = BETA) -> Floats:
    """Denoise (n_channels, height, width) float32 values, with the strongest channels first."""
    mains, result = [], np.empty(channels.shape)
    for noisy, out in zip(channels, result, strict=True):
        predictions = Predictions.of(noisy)
        out[...] = predictions.mixed(mixing)
        mains.append(predictions.main)
    kernel = kernel_of(mains)
    for out in result:
        out[...] = SOLVER.mean(field_of(out, kernel, beta)).x.reshape(out.shape)
    return result
