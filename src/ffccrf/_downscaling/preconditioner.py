"""A sparse factor of the inverse covariance of the cells, after Vecchia (1988).

In a random order, each cell is regressed on its nearest earlier cells. The lattices give no single
entries of the covariance cheaply, so the regressions are fitted to random draws from the prior.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

from ffccrf._support.types import Floats, Indices

N_DRAWS = 128
_CELLS_AT_ONCE = 2048


def earlier_neighbors(points: Floats, n_neighbors: int) -> Indices:
    """Return each point's nearest among those before it in one random order, padded with −1."""
    order = np.random.default_rng(0).permutation(len(points))
    neighbors, start = np.full((len(points), n_neighbors), -1), 1
    while start < len(points):
        stop = min(max(start * 3 // 2, 2 * n_neighbors), len(points))
        tree = KDTree(points[order[:stop]])
        found = tree.query(tree.data[start:], [*range(1, min(2 * n_neighbors, stop) + 1)], eps=0.5)[
            1
        ]
        is_later = found >= np.arange(start, stop)[:, None]
        first = np.argsort(is_later, axis=1, kind="stable")[:, :n_neighbors]
        chosen = np.take_along_axis(np.where(is_later, -1, order[found]), first, axis=1)
        neighbors[order[start:stop], : chosen.shape[1]], start = chosen, stop
    return neighbors


def inverse_factor(draws: NDArray[np.float32], noise: Floats, neighbors: Indices) -> csr_array:
    """Return U, for which ``Uᵀ U`` is near the inverse of ``draws @ draws.T + diag(noise)``."""
    neighbors = np.sort(neighbors, axis=1)
    neighbors[:, 1:][neighbors[:, 1:] == neighbors[:, :-1]] = -1
    members = np.column_stack([neighbors, np.arange(len(draws))])
    is_real, size = members >= 0, members.shape[1]
    weights, diagonal = np.empty(members.shape), np.arange(size)
    for batch in gen_batches(len(members), _CELLS_AT_ONCE):
        own = draws[members[batch]].astype(np.float64) * is_real[batch, :, None]
        covariance = own @ own.transpose(0, 2, 1)
        covariance[:, diagonal, diagonal] += noise[members[batch]]
        weights[batch] = np.linalg.solve(covariance, np.eye(size)[None, :, -1:])[..., 0]
    weights /= np.sqrt(weights[:, -1:])
    return csr_array((weights[is_real], (np.nonzero(is_real)[0], members[is_real])))
