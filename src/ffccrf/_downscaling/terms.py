"""The prior of the fine values: a sum of terms ``F w``, each with independent normal weights w.

Only the cells' means are observed, so each term keeps ``A F``. Solves then take a time that depends
on the cells and the lattices' vertices, and the rows are visited once more, at the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.covariates import Covariates
from ffccrf._downscaling.places import Places, Smoother
from ffccrf._filters import LatticeFactor
from ffccrf._support.types import Floats, Indices

# Bandwidths in cell widths, of the kernels on position. More are added for cells of uneven sizes.
_POSITION_BANDWIDTHS, _RUNG, _MAX_ADDED_RUNGS = (0.3, 0.7, 1.6, 4.0), 2.5, 3
# Those of the kernels on position and covariates; the second is in deviations within cells.
_JOINT_BANDWIDTHS = ((0.7, 3.0), (2.5, 1.0), (10.0, 2.0))
# Noisy covariates scatter the rows over many vertices, at much cost and little gain. A joint kernel
# is widened until it has no more than the larger of these.
_VERTICES_PER_ROW, _FREE_VERTICES = 0.2, 100_000
# Slopes between cells overstate those within them. Smoothed copies of the covariates take up the
# difference, and the likelihood can tell them from the covariates by the neighbouring cells.
_COPY_BANDWIDTHS = (0.125, 0.35, 1.0)
_CHANNELS_AT_ONCE = 8
# For each byte, its eight bits as −1 or 1.
_SIGNS = 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) - np.float32(1)


class KernelTerm:
    """A Gaussian kernel over some points."""

    def __init__(self, factor: LatticeFactor, cells: Cells) -> None:
        self._factor = factor
        self._averaged = self._factor.averaged(cells.averages)
        self.n_weights = self._factor.n_weights

    def weights(self, of_cells: Floats) -> Floats:
        """Return ``(A F)ᵀ @ of_cells``."""
        return self._factor.blur(self._averaged.T @ of_cells, transposed=True, overwrite=True)

    def on_cells(self, weights: Floats) -> Floats:
        """Return ``A F @ weights``."""
        return self._averaged @ self._factor.blur(weights)

    def between_cells(self, of_cells: Floats) -> Floats:
        """Return ``on_cells(weights(of_cells))``, in one array over the vertices."""
        return self._averaged @ self._factor.blur(self.weights(of_cells), overwrite=True)

    def on_rows(self, weights: Floats) -> Floats:
        """Return ``F @ weights`` for a vector."""
        return self._factor.slice(self._factor.blur(weights))

    def draws(self, n_draws: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Return (n_cells, n_draws) means, whose products along a row estimate the covariance."""
        # astype would first sort the entries of each row.
        exact = self._averaged
        scaled = np.divide(exact.data, n_draws**0.5, dtype=np.float32)
        averaged = csr_array((scaled, exact.indices, exact.indptr), exact.shape)
        draws: NDArray[np.float32] = np.empty((averaged.shape[0], n_draws), np.float32)
        signs: NDArray[np.float32] = np.empty((self.n_weights, _SIGNS.shape[1]), np.float32)
        for batch in gen_batches(n_draws, signs.shape[1]):
            _SIGNS.take(rng.integers(256, size=len(signs), dtype=np.uint8), 0, signs, "clip")
            draws[:, batch] = averaged @ self._factor.blur(signs, overwrite=True)
        return draws

    def covariance(self, patch: Indices) -> Floats:
        """Return the covariance of some cells' means."""
        rows = self._factor.blur_rows(self._averaged[patch])
        is_used = np.zeros(self.n_weights, bool)
        is_used[rows.indices] = True
        dense = rows[:, np.flatnonzero(is_used)].toarray()
        return dense @ dense.T


class LinearTerm:
    """Slopes on the covariates, or on a smoothed copy of them. See `KernelTerm` for the methods."""

    def __init__(self, columns: NDArray[Any], cells: Cells) -> None:
        self._columns, self.n_weights = columns, columns.shape[1]
        self.means = cells.averages @ columns

    def weights(self, of_cells: Floats) -> Floats:
        return self.means.T @ of_cells

    def on_cells(self, weights: Floats) -> Floats:
        return self.means @ weights

    def between_cells(self, of_cells: Floats) -> Floats:
        return self.on_cells(self.weights(of_cells))

    def on_rows(self, weights: Floats) -> Floats:
        return np.einsum("ij,j->i", self._columns, weights)

    def covariance(self, patch: Indices) -> Floats:
        return self.means[patch] @ self.means[patch].T


Term = KernelTerm | LinearTerm


@dataclass(frozen=True)
class Prior:
    """The terms with their variances, and the `nugget`: the variance that no two rows share."""

    terms: dict[Term, float]
    nugget: float


def position_terms(places: Places, cells: Cells) -> Iterator[KernelTerm]:
    """Yield the kernels on position, from the narrowest to the widest."""
    bandwidths = list(_POSITION_BANDWIDTHS)
    widths = places.widths[places.widths > 0]
    small, large = np.quantile(widths, [0.1, 0.95]) if len(widths) else (1, 1)
    for _ in range(_MAX_ADDED_RUNGS):
        if bandwidths[0] > 0.7 * small:
            bandwidths.insert(0, bandwidths[0] / _RUNG)
        if bandwidths[-1] < 1.6 * large:
            bandwidths.append(bandwidths[-1] * _RUNG)
    for bandwidth in bandwidths:
        # The facets of a wide kernel's lattice would show in a smooth map.
        n_sweeps = 1 if bandwidth < 0.5 else 2 if bandwidth < 1 else 4
        yield KernelTerm(LatticeFactor(places.cloud(bandwidth), n_sweeps), cells)


def linear_terms(covariates: Covariates, places: Places, cells: Cells) -> Iterator[LinearTerm]:
    yield LinearTerm(covariates.linear, cells)
    for bandwidth in _COPY_BANDWIDTHS:
        smoother = Smoother(places.cloud(bandwidth))
        copy: NDArray[np.float32] = np.empty(covariates.linear.shape, np.float32)
        for batch in gen_batches(copy.shape[1], _CHANNELS_AT_ONCE):
            copy[:, batch] = smoother(covariates.linear[:, batch])
        yield LinearTerm(copy, cells)


def joint_terms(covariates: Covariates, places: Places, cells: Cells) -> Iterator[KernelTerm]:
    """Yield the kernels under which rows are alike if they are near and have like covariates."""
    for in_space, in_covariates in _JOINT_BANDWIDTHS:
        cloud = places.cloud(in_space, covariates.in_kernels / in_covariates)
        budget = max(_VERTICES_PER_ROW * len(cloud), _FREE_VERTICES)
        yield KernelTerm(LatticeFactor(cloud, max_vertices=budget), cells)
