"""What the target of `refine` says about each pixel of the guide, and how far to believe it."""

import numpy as np

from ffccrf._support.types import Floats
from ffccrf.image import _resampling
from ffccrf.image._statistics import complete_windows, noise_level, sample_of

# The spacing is how far a value must travel, in pixels: at least this,
LEAST_SPACING = 6
# or this multiple of the typical distance to a known pixel,
GAP_SPACING = 2.5
# but no more than this multiple of their distance if they were spread evenly.
MAX_GAP_SPACING = 8.0
# Shares of the target's deviation: noise above the first matters, and a slope below the second
# does not.
NOISY, FLAT = 0.03, 0.02
# A slope of this many times the noise halves a pixel's confidence.
STEP = 4.0
# The residual of an outlier: in median residuals, and at least in deviations.
OUTLIER_MEDIANS, OUTLIER_DEVIATIONS = 9.0, 0.5
# A residual of more than this many times the noise is detail.
DETAIL = 4.0
# Detail is at most this multiple of how far a coarse pixel lies beyond the estimates under it.
BEYOND = 4.0
_UNSEEN_DEVIATION = 0.01
# Noise is measured if this share of the known pixels has no gap beside it, or this share is known.
_USUAL_WINDOWS, _DENSE = 0.05, 0.3
_MAX_PIXELS = 100_000


class Target:
    """Channels that share their `weights`, which are 0 in the gaps, for a guide of some `shape`."""

    def __init__(
        self, channels: list[Floats], weights: Floats, shape: tuple[int, ...], has_outliers: bool
    ) -> None:
        self.channels, self.weights, self.shape = channels, weights, shape
        self.known = weights > 0
        n_known = int(np.count_nonzero(self.known))
        self.is_coarse, self.has_gaps = weights.shape != shape, n_known < weights.size
        self.filled, self._sample, distance = channels, sample_of(n_known), 0.0
        if self.has_gaps:
            self._places = np.flatnonzero(self.known)
            self._sample = self._places[self._sample]
            self.filled, distance = _resampling.rough_fill(channels, weights)
            for rough, channel in zip(self.filled, channels, strict=True):
                rough.ravel()[self._places] = channel.take(self._places)
        # Without the limit, one wide gap would set the scale for the whole picture.
        gap = min(GAP_SPACING * distance, MAX_GAP_SPACING * np.sqrt(weights.size / n_known))
        self.spacing = max(LEAST_SPACING, np.sqrt(np.prod(shape) / weights.size) * max(1, gap))
        self.noise, self.deviation = self._noise(n_known), self._deviation()
        self.is_noisy = self.noise > NOISY * self.deviation
        # If nothing else is wrong with a target, its edges must be.
        self.is_misaligned = not (self.is_coarse or self.has_gaps or self.is_noisy or has_outliers)

    def enlarged(self, pictures: list[Floats]) -> list[Floats]:
        """Return pictures of the target's size at the guide's size."""
        if not self.is_coarse:
            return pictures
        return list(map(_resampling.bicubic(self.weights.shape, self.shape), pictures))

    def confidence(self) -> Floats:
        """Return the weight of each of the guide's pixels. Near a step, the guide should decide."""
        if self.is_coarse:
            weights = self.weights * self._flatness(self.filled)
            return _resampling.bumps(self.weights.shape, self.shape)(weights)
        if not self.is_misaligned:
            return self.weights
        blocks = _resampling.blocks_of(self.shape, LEAST_SPACING)
        reduced = list(map(_resampling.block_means(blocks, self.shape), self.channels))
        logarithms = _resampling.bicubic(blocks, self.shape)(np.log(self._flatness(reduced)))
        return self.weights * np.exp(logarithms)

    def residuals(self, estimates: list[Floats]) -> list[Floats]:
        """Return what the estimates leave unexplained at each known pixel, and 0 elsewhere."""
        if self.is_coarse:
            reduce = _resampling.block_means(self.weights.shape, self.shape)
            estimates = list(map(reduce, estimates))
        return [(c - e) * self.known for c, e in zip(self.channels, estimates, strict=True)]

    def trust(self, estimates: list[Floats], deviation: float) -> Floats:
        """Return Tukey's factor for each weight: near 1, but 0 for an outlier."""
        squares = _squared_norms(self.residuals(estimates))
        usual = np.median(squares.ravel()[self._sample])
        limit = max(OUTLIER_MEDIANS**2 * usual, (OUTLIER_DEVIATIONS * deviation) ** 2)
        return np.maximum(1 - squares / limit, 0) ** 2

    def lost_detail(self, estimates: list[Floats]) -> list[Floats]:
        """Return the part of a coarse target that the estimates miss, at the guide's size.

        A coarse pixel may be its area's mean or one sample of it. Adding a sample's residual would
        leave a halo around a step, so only a value beyond all the estimates in its area counts.
        """
        residuals = self.residuals(estimates)
        for residual, channel, estimate in zip(residuals, self.channels, estimates, strict=True):
            low, high = _resampling.block_ranges(estimate, channel.shape)
            limit = BEYOND * np.abs(channel - channel.clip(low, high))
            residual.clip(-limit, limit, out=residual)
        squares = _squared_norms(residuals)
        excess = np.maximum(squares - (DETAIL * self.noise) ** 2, 0)
        share = np.minimum(self.weights, 1) * excess / np.maximum(squares, np.finfo(float).tiny)
        return self.enlarged([share * residual for residual in residuals])

    def keep_sure_pixels(self, estimates: list[Floats], least_weight: float) -> None:
        """Write the known pixels of at least this weight over the estimates. It must have gaps."""
        sure = self._places[self.weights.take(self._places) >= least_weight]
        for estimate, channel in zip(estimates, self.channels, strict=True):
            estimate.ravel()[sure] = channel.take(sure)

    def _noise(self, n_known: int) -> float:
        windows = complete_windows(self.known, self._sample)
        if len(windows) < _USUAL_WINDOWS * len(self._sample):
            # Among many scattered gaps, the few complete windows are a fair sample. Among a few
            # thin strokes they are only the crossings.
            if not self.has_gaps or n_known < _DENSE * self.known.size:
                return 0.0
            windows = complete_windows(self.known, self._places[:: 1 + n_known // _MAX_PIXELS])
        return float(np.linalg.norm([noise_level(channel, windows) for channel in self.channels]))

    def _deviation(self) -> float:
        weights = self.weights.ravel()[self._sample]
        values = np.array([channel.ravel()[self._sample] for channel in self.channels])
        values -= np.average(values, axis=1, weights=weights)[:, None]
        variance = np.average((values**2).sum(axis=0), weights=weights)
        # The sample of a nearly constant target can miss its few other pixels.
        return float(np.sqrt(variance)) or _UNSEEN_DEVIATION

    def _flatness(self, pictures: list[Floats]) -> Floats:
        squares = np.zeros(pictures[0].shape)
        for axis in np.flatnonzero(np.greater(squares.shape, 1)):
            squares += _squared_norms([np.gradient(picture, axis=axis) for picture in pictures])
        return 1 / (1 + squares / (STEP**2 * (self.noise**2 + (FLAT * self.deviation) ** 2)))


def _squared_norms(channels: list[Floats]) -> Floats:
    squares = channels[0] ** 2
    for channel in channels[1:]:
        squares += channel**2
    return squares
