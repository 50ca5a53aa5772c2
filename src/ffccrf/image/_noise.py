"""Estimating white noise from the flattest parts of a picture, after Ponomarenko et al. (2007)."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import dctn

from ffccrf._support.types import Floats, Mask

# The side of a block, and the least i + j of a frequency that counts as noise. The smaller blocks
# serve a picture that has few of the larger ones free of gaps.
_BLOCKS = ((8, 9), (4, 4), (2, 2))
_FLATTEST = 0.03
_COEFFICIENTS_PER_CHANNEL = 600
_ENOUGH_BLOCKS = 100
_MAX_BLOCKS, _MAX_VALUES = 40_000, 2**23


def noise_covariance(channels: NDArray[Any], known: Mask) -> Floats | None:
    """Return the noise's covariance between (n_channels, height, width) channels, if it shows.

    Blocks are chosen by their low frequencies, and measured by their high ones. The two are
    independent in white noise, so the choice does not bias the measurement.
    """
    for side, least_frequency in _BLOCKS:
        blocks = _complete_blocks(channels, known, side)
        if blocks.shape[1] >= _ENOUGH_BLOCKS:
            return _covariance(blocks, least_frequency)
    return None


def _complete_blocks(channels: NDArray[Any], known: Mask, side: int) -> Floats:
    """Return a sample of the blocks without gaps, as (n_channels, n_blocks, side, side)."""
    if min(known.shape) < side:
        return np.empty((len(channels), 0, side, side))
    complete = known
    for axis in (0, 1):
        complete = reduce(
            np.logical_and, sliding_window_view(complete, side, axis).transpose(2, 0, 1)
        )
    places = np.flatnonzero(complete)
    count = min(len(places), _MAX_BLOCKS, _MAX_VALUES // (len(channels) * side**2) + 1)
    places = np.sort(np.random.default_rng(0).choice(places, count, replace=False))
    rows, columns = np.unravel_index(places, complete.shape)
    return sliding_window_view(channels, (side, side), (1, 2))[:, rows, columns].astype(np.float64)


def _covariance(blocks: Floats, least_frequency: int) -> Floats:
    low, high = blocks.min(axis=(2, 3)), blocks.max(axis=(2, 3))
    # Clipping hides noise, as in a burnt-out sky or a black border. Constant channels do not count.
    least, greatest = low.min(axis=1, keepdims=True), high.max(axis=1, keepdims=True)
    is_clipped = ((low == least) | (high == greatest)) & (least < greatest)
    usable = ~is_clipped.any(axis=0)
    # Constant blocks show that there is no noise if they are the rule, and are padding if not.
    is_varied = usable & (low < high).any(axis=0)
    if is_varied.sum() > usable.sum() / 2:
        usable = is_varied
    blocks = blocks[:, usable] if usable.any() else blocks
    side = blocks.shape[-1]
    spectra = dctn(blocks, axes=(2, 3), norm="ortho").reshape(*blocks.shape[:2], -1)
    frequency = np.add.outer(np.arange(side), np.arange(side)).ravel()
    is_high = frequency >= least_frequency
    energy = np.square(spectra[..., ~is_high & (frequency > 0)]).sum(axis=2)
    # Each channel counts by its usual energy, so that its unit does not matter.
    usual = np.median(energy, axis=1, keepdims=True)
    score = np.divide(energy, usual, out=np.sign(energy), where=usual > 0).sum(axis=0)
    count = max(
        int(_FLATTEST * len(score)), _COEFFICIENTS_PER_CHANNEL * len(blocks) // is_high.sum()
    )
    flattest = np.argsort(score)[: min(count, len(score) // 2 + 1)]
    noise = spectra[:, flattest][..., is_high].reshape(len(blocks), -1)
    return noise @ noise.T / noise.shape[1]
