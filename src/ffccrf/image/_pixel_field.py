"""The Gaussian field over the pixels of a picture, from plain arrays with a row for each pixel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ffccrf._filters import BACKENDS, Backend, PointCloud
from ffccrf._gaussian.field import Field, Graph
from ffccrf._gaussian.terms import Term
from ffccrf._graph.edges import Edges, edges_among
from ffccrf._graph.rows import Geometry
from ffccrf._support.types import Floats


def pixel_cloud(
    shape: Sequence[int],
    position_bandwidth: ArrayLike,
    features: NDArray[Any] | None = None,
    feature_bandwidth: ArrayLike = 1.0,
) -> PointCloud:
    """Return the pixels in C order, placed by their position and any (*shape, ...) `features`.

    Each bandwidth is one number, or one for each axis or feature. Positions are in pixels.
    """
    places = np.indices(shape, np.float32).reshape(len(shape), -1).T
    return point_cloud(places, position_bandwidth, features, feature_bandwidth)


def point_cloud(
    positions: NDArray[Any],
    position_bandwidth: ArrayLike,
    features: NDArray[Any] | None = None,
    feature_bandwidth: ArrayLike = 1.0,
) -> PointCloud:
    """Do the same for points at any (n, d) positions."""
    # The lattice's error depends on the order of the axes. x before y is pydensecrf's.
    columns = [*positions.T[::-1]]
    bandwidths = [*np.broadcast_to(position_bandwidth, len(columns))[::-1]]
    if features is not None:
        table = features.reshape(len(columns[0]), -1)
        columns += [*table.T.astype(np.result_type(table, np.float32), order="C", copy=False)]
        bandwidths += [*np.broadcast_to(feature_bandwidth, table.shape[1])]
    return PointCloud(tuple(columns), tuple(1 / float(width) for width in bandwidths))


def pixel_edges(
    cloud: PointCloud, backend: Backend = BACKENDS["lattice"], normalize: bool = True
) -> Edges:
    """Return the kernel matrix K of finite points, or if `normalize`, ``k_ij / √(s_i s_j)``."""
    edges = edges_among(Geometry(cloud, backend, normalize))
    assert edges is not None
    return edges


def pixel_field(
    predictions: Floats,
    alpha: ArrayLike,
    kernels: Sequence[Edges],
    beta: ArrayLike,
    confidences: Floats | None = None,
) -> Field:
    """Return the field whose mean `Solver.mean` finds, for (n_pixels, n_predictions) predictions.

    Its energy is ``Σ_m α_m Σ_i c_im (y_i − R_im)² + Σ_l β_l Σ_{i≠j} k_l,ij (y_i − y_j)²``. The
    `confidences` c have the shape of the predictions, and each pixel needs one that is positive.
    """
    n_pixels = len(predictions)
    if confidences is None:
        bases = [Term(1.0, column) for column in predictions.T]
    else:
        bases = [Term(c, c * r) for c, r in zip(confidences.T, predictions.T, strict=True)]
    laplacians = [Term(edges.product(np.ones(n_pixels), 2.0), coupling=edges) for edges in kernels]
    weights = np.append(alpha, beta).astype(np.float64)
    return Field(Graph((*bases, *laplacians), len(bases), len(weights), n_pixels, None), weights)
