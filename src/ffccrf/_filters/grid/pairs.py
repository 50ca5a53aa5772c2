"""The grid's matrix written out, for points so scattered that it is smaller than the grid."""

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.spatial import KDTree

from ffccrf._filters.grid.tiles import Placement, Tiling

_PAIRS_AT_ONCE = 2**14


def pair_matrix(tiling: Tiling, points: Placement, max_entries: float) -> csr_array | None:
    """Return the matrix that spreading, blurring and gathering apply, unless it is too large."""
    stencil, n = tiling.stencil, len(points.rows)
    # A tile splits into so many boxes whose points all meet. That rules a dense cloud out at once.
    n_boxes = (stencil.cells // (stencil.reach + 1) + 1) ** stencil.d
    if n == 0 or np.square(np.diff(points.starts), dtype=float).sum() > n_boxes * max_entries:
        return None
    cells, groups = tiling.cells_of(points)
    tree = KDTree(np.column_stack([cells.T, groups * (stencil.reach + 1)]))
    if tree.count_neighbors(tree, stencil.reach, p=np.inf) > max_entries:
        return None
    pairs = tree.query_pairs(stencil.reach, p=np.inf, output_type="ndarray").T
    entries = np.ones(pairs.shape[1])
    for along, offsets in zip(cells, points.offsets, strict=True):
        weights = stencil.weights(offsets)
        for start in range(0, len(entries), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            i, j = pairs[:, part]
            entries[part] *= stencil.between(weights[i], weights[j], along[j] - along[i])
    upper = coo_array((entries, tuple(points.rows[pairs])), (n, n)).tocsr()
    return csr_array(upper + upper.T + diags_array(points.self_weights(stencil)))
