"""Moving between a coarse picture and a fine one of the same scene, and filling gaps roughly."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, uniform_filter
from scipy.sparse import csc_array, csr_array

from ffccrf._support.types import Floats

Shape = tuple[int, ...]

# A coarse pixel speaks mostly for its middle: this is the deviation of its say, in its own sides.
BUMP_WIDTH = 0.25
# Gaps are measured and filled on blocks of this side, since the distance transform is slow.
_BLOCK = 4


@dataclass(frozen=True)
class Separable:
    """A linear map of pictures that treats rows and columns apart."""

    rows: csr_array | csc_array
    columns: csr_array | csc_array

    def __call__(self, picture: Floats) -> Floats:
        # The product along the rows needs no transpose, so it takes the larger picture.
        if self.rows.shape[0] > self.rows.shape[1]:
            return self.rows @ np.ascontiguousarray((self.columns @ picture.T).T)
        return np.ascontiguousarray((self.columns @ (self.rows @ picture).T).T)


def bicubic(coarse: Shape, fine: Shape) -> Separable:
    """Return the enlargement by Keys's cubic kernel."""
    return Separable(*map(_cubic, coarse, fine))


def bumps(coarse: Shape, fine: Shape) -> Separable:
    """Return the map that shares each coarse pixel's value among the fine ones near its middle."""
    return Separable(*map(_bumps, coarse, fine))


def block_means(coarse: Shape, fine: Shape) -> Separable:
    """Return the reduction that averages the fine pixels under each coarse one."""
    return Separable(*map(_means, coarse, fine))


def block_ranges(picture: Floats, coarse: Shape) -> tuple[Floats, Floats]:
    """Return the least and the greatest of the fine pixels under each coarse one."""
    rows, columns = (np.arange(m) * n // m for m, n in zip(coarse, picture.shape, strict=True))
    low, high = (
        extreme.reduceat(
            np.array([extreme.reduce(b) for b in np.split(picture, rows[1:])]), columns, 1
        )
        for extreme in (np.minimum, np.maximum)
    )
    return low, high


def blocks_of(shape: Shape, side: int) -> Shape:
    """Return the shape of a picture whose pixels are blocks of at most this side."""
    return tuple(-(-length // side) for length in shape)


def rough_fill(pictures: list[Floats], weights: Floats) -> tuple[list[Floats], float]:
    """Return smooth pictures that follow the nearest pixels of positive weight.

    Also return the typical distance to such a pixel.
    """
    blocks = blocks_of(weights.shape, _BLOCK)
    reduce, enlarge = block_means(blocks, weights.shape), bicubic(blocks, weights.shape)
    totals = reduce(weights)
    distances, indices = distance_transform_edt(totals == 0, return_indices=True)
    nearest = np.ravel_multi_index(indices, blocks)
    totals = totals.take(nearest)
    filled = [reduce(weights * picture).take(nearest) / totals for picture in pictures]
    distance = _BLOCK * float(np.median(distances))
    side = 1 + 2 * round(distance / _BLOCK)
    return [enlarge(uniform_filter(picture, side)) for picture in filled], distance


def _taps(n_coarse: int, n_fine: int) -> tuple[np.ndarray, Floats]:
    """Return the four coarse pixels around each fine one, and how far it is from each."""
    places = (np.arange(n_fine)[:, None] + 0.5) * (n_coarse / n_fine) - 0.5
    taps = np.floor(places).astype(np.intp) + np.arange(-1, 3)
    return taps, np.abs(places - taps)


def _matrix(weights: Floats, taps: np.ndarray, n_coarse: int) -> csr_array:
    """Return the (n_fine, n_coarse) matrix. A tap beyond the border reads the last pixel."""
    starts = np.arange(0, taps.size + 1, taps.shape[1])
    entries = weights.ravel(), taps.clip(0, n_coarse - 1).ravel(), starts
    matrix = csr_array(entries, (len(taps), n_coarse))
    matrix.eliminate_zeros()
    return matrix


def _unit_columns(matrix: csr_array) -> csr_array:
    matrix.data /= np.bincount(matrix.indices, matrix.data)[matrix.indices]
    return matrix


def _cubic(n_coarse: int, n_fine: int) -> csr_array:
    taps, x = _taps(n_coarse, n_fine)
    weights = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, -0.5 * (x - 1) * (x - 2) ** 2)
    return _matrix(weights, taps, n_coarse)


def _bumps(n_coarse: int, n_fine: int) -> csr_array:
    taps, x = _taps(n_coarse, n_fine)
    weights = np.exp(-0.5 * (x / BUMP_WIDTH) ** 2) * (x < 0.75)
    return _unit_columns(_matrix(weights, taps, n_coarse))


def _means(n_coarse: int, n_fine: int) -> csc_array:
    taps, x = _taps(n_coarse, n_fine)
    width = n_coarse / n_fine
    overlaps = np.clip((1 + width) / 2 - x, 0, width)
    return _unit_columns(_matrix(overlaps, taps, n_coarse)).T
