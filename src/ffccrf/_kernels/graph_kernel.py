"""GraphKernel, and the checks of its matrix and of its column of nodes."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Indices

# Weights that were computed in float32, once from each end, may differ by this share.
_ASYMMETRY = 1e-5
# A matrix holds a few bytes for each number up to its greatest node.
_MAX_LABEL = 10**7


class GraphKernel(Stored, BaseEstimator):
    """A similarity between rows that a graph gives: ``adjacency[node_i, node_j]``.

    Any number of rows may lie at one node. A row with a gap in `column` has no edges in this
    kernel.

    Parameters
    ----------
    adjacency : sparse matrix, array-like or data frame of shape (n_nodes, n_nodes)
        Symmetric, non-negative weights. It covers the nodes of new rows too. The diagonal joins
        rows at the same node; where it is 0, the node's strongest edge takes its place, or 1 if
        the node has no edge. A pandas frame is read by its labels, in whatever order, if they are
        the whole numbers in `column`; otherwise node i is its i-th row.
    column : str or int
        The name or position of the column that holds each row's node, from 0 to ``n_nodes − 1``.
    on : {"outputs", "residuals"}, default="outputs"
        What joined rows share: their outputs, or the errors of the blended base predictions.
    normalize : bool, default=True
        Whether to divide each edge by ``√(s_i s_j)``, where ``s`` is a row's sum of weights, its
        node's diagonal included. Without it the weights count as given: for two classes, an Ising
        coupling J is ``β = 2 J``.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.sparse import diags_array
    >>> from ffccrf import FFCCRFRegressor, GraphKernel, PredictionColumn
    >>> road = diags_array([1.0, 1.0], offsets=[-1, 1], shape=(200, 200))
    >>> rng = np.random.default_rng(0)
    >>> segment = rng.integers(0, 200, 600)
    >>> y = np.sin(segment / 10) + rng.normal(0, 0.2, 600)
    >>> X = np.column_stack([segment, y + rng.normal(0, 0.5, 600)])
    >>> model = FFCCRFRegressor([("sensor", PredictionColumn(1))], [("road", GraphKernel(road, 0))])
    >>> model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.85
    True
    """

    def __init__(
        self,
        adjacency: Any,
        column: Column,
        *,
        on: Literal["outputs", "residuals"] = "outputs",
        normalize: bool = True,
    ) -> None:
        self.adjacency = adjacency
        self.column = column
        self.on = on
        self.normalize = normalize

    def _describe(self) -> str:
        name = self.column if isinstance(self.column, str) else f"x{self.column}"
        return f"kernel on {self.on}: {name}, in a graph of {self.adjacency.shape[0]:,} nodes"


def checked_adjacency(user: str, given: Any, nodes: Floats) -> csr_array:
    """Return the weights in float64, exactly symmetric, with node i in row i."""
    labels = None
    if hasattr(given, "loc") and given.ndim == 2:
        given, labels = _by_label(given)
    matrix = given if issparse(given) else np.asarray(given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(
            f"{user} has an adjacency of shape {matrix.shape}, which is not square. Pass a SciPy "
            "sparse matrix with a row and a column for each node."
        )
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{user} has an adjacency of {matrix.dtype}. Use real numbers.")
    matrix = csr_array(matrix.astype(np.float64))
    matrix.check_format(full_check=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{user} has NaN or infinity in its adjacency. Use 0 for no edge.")
    if (matrix.data < 0).any():
        raise ValueError(
            f"{user} has negative weights in its adjacency. Pass non-negative similarities, not a "
            "Laplacian, with 0 for no edge."
        )
    if (abs(matrix - matrix.T) - _ASYMMETRY * matrix).max() > 0:
        raise ValueError(
            f"{user} has an adjacency that is not symmetric. Pass adjacency.maximum(adjacency.T), "
            "which joins two nodes if either lists the other."
        )
    matrix = csr_array(matrix.maximum(matrix.T))
    if labels is None or not np.isin(nodes[~np.isnan(nodes)], labels).all():
        return matrix
    edges, size = matrix.tocoo(), labels.max() + 1
    return csr_array((edges.data, (labels[edges.row], labels[edges.col])), shape=(size, size))


def _by_label(frame: Any) -> tuple[Any, Indices | None]:
    """Return a frame's weights, columns in the rows' order, and its labels if they are nodes."""
    # A CSV file gives the columns' labels back as text.
    rows, columns = (labels.map(lambda v: str(v).removesuffix(".0")) for labels in frame.axes)
    if not rows.is_unique:
        return frame, None
    if sorted(rows) == sorted(columns):
        frame = frame.iloc[:, columns.get_indexer(rows)]
    if not all(label.isdecimal() and int(label) < _MAX_LABEL for label in rows):
        return frame, None
    return frame, rows.astype(np.intp).to_numpy()


def check_nodes(user: str, kernel: GraphKernel, nodes: Floats) -> None:
    n_nodes = kernel.adjacency.shape[0]
    wrong = (nodes < 0) | (nodes >= n_nodes) | (nodes > np.floor(nodes))
    if wrong.any():
        raise ValueError(
            f"{user} finds the index {nodes[wrong.argmax()]:.15g} in column {kernel.column!r}, "
            f"outside its adjacency. Use whole numbers from 0 to {n_nodes - 1}, and NaN for a row "
            "that is at no node."
        )
