"""Vecchia's approximation: each label is taken given its nearest among the labels before it."""

import numpy as np
from scipy.sparse import csr_array

from ffccrf._kriging import _native
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.neighbors import earlier_neighbors
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices

# The first rows of a random order lie far apart, and alone tell of the long ranges.
N_COARSE = 200
N_NEIGHBORS, N_NEIGHBORS_WITH_FURTHER_AXES = 16, 24


def conditioned_rows(
    covariance: KrigingCovariance, points: Floats, groups: Indices, count: int
) -> tuple[Indices, Indices]:
    """Return `count` rows of the scaled points, and for each its nearest among all before it."""
    n_coarse = min(N_COARSE, count // 4, len(points))
    sampled = n_coarse + sample_rows(len(points) - n_coarse, count - n_coarse)
    rows = np.concatenate([np.arange(n_coarse), sampled])
    n_neighbors = N_NEIGHBORS_WITH_FURTHER_AXES if covariance.has_further_axes else N_NEIGHBORS
    found = earlier_neighbors(covariance, points, groups, rows, n_neighbors)
    return rows, np.concatenate([nearest for _, nearest in found])


def whitened(
    covariance: KrigingCovariance,
    points: Floats,
    noise: Floats,
    columns: Floats,
    rows: Indices,
    neighbors: Indices,
) -> Floats:
    """Return what the neighbours leave of each row's `columns`, in its own deviations."""
    weights, variances = _native.local_weights(
        covariance.terms, points, noise, points[rows], neighbors
    )
    errors = columns[rows] - weighted_sums(weights, neighbors, columns)
    return errors / np.sqrt(variances + noise[rows])[:, None]


def weighted_sums(weights: Floats, neighbors: Indices, columns: Floats) -> Floats:
    """Sum the `columns` of each row's neighbours. An absent neighbour, −1, has no weight."""
    if columns.shape[1] <= 2:
        return np.einsum("ij,ijk->ik", weights, columns[neighbors])
    starts = np.arange(0, neighbors.size + 1, neighbors.shape[1])
    parts = weights.ravel(), np.maximum(neighbors, 0).ravel(), starts
    return np.asarray(csr_array(parts, shape=(len(weights), len(columns))) @ columns)
