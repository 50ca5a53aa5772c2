"""The permutohedral lattice of Adams, Baek and Davis (2010)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ffccrf._filters.interface import Filter, Messages, PointCloud
from ffccrf._filters.lattice import _build, _diagonal, _mean_field, _passes
from ffccrf._filters.lattice._plan import Plan
from ffccrf._filters.lattice.frame import UNSCRAMBLE, frame_cloud
from ffccrf._filters.lattice.storage import ShardArrays, threads_for
from ffccrf._support.threads import thread_count
from ffccrf._support.types import Floats

VERTICES_PER_THREAD = 2**11
CACHED_VERTICES = 2**12


def _is_scattered(n_vertices: int, shards: list[ShardArrays]) -> bool:
    """Return whether sorting the vertices would spare a pass many cache misses.

    Vertices are numbered as the rows meet them. That already keeps neighbours close if the rows
    are in some spatial order or far apart, and in both cases shards share few vertices.
    """
    n_copies = sum(len(shard.to_lattice) for shard in shards)
    return n_vertices > CACHED_VERTICES and n_copies > 1.25 * n_vertices


class LatticeFilter(Filter):
    """Splat, blur and slice over the vertices next to the points."""

    def __init__(self, cloud: PointCloud, centred: bool = True) -> None:
        columns, frame = frame_cloud(cloud, centred)
        d = len(cloud.columns)
        n_threads = threads_for(len(cloud), d)
        vertices, shards = _build.locate_points(columns, frame, n_threads)
        if len(frame.origin) == 1 and _is_scattered(len(vertices), shards):
            _build.sort_vertices(vertices, shards, d, UNSCRAMBLE, n_threads)
        n_threads = min(n_threads, thread_count(len(vertices), VERTICES_PER_THREAD))
        chains = _build.link_vertices(vertices, frame.steps, n_threads)
        self.n_points = len(cloud)
        self.n_vertices = len(vertices)
        self._plan = Plan(d, len(vertices), shards, chains)

    def diagonal(self) -> Floats:
        return _diagonal.self_weights(self._plan)

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        out = np.empty_like(values)
        _passes.apply(self._plan, values, out, 1.0, None, False)
        return out

    def add_product(self, values: Floats, out: Floats, factor: float, scale: Floats | None) -> None:
        _passes.apply(self._plan, values, out, factor, scale, True)

    def add_messages(
        self,
        beliefs: NDArray[Any],
        logits: NDArray[Any],
        out: NDArray[Any],
        messages: Messages,
        normalize: bool,
    ) -> None:
        if not self.take_steps([(self, messages)], beliefs, logits, out, 1, normalize):
            super().add_messages(beliefs, logits, out, messages, normalize)

    @classmethod
    def take_steps(
        cls,
        terms: Sequence[tuple[Filter, Messages]],
        beliefs: NDArray[Any] | None,
        logits: NDArray[Any],
        out: NDArray[Any],
        n_steps: int,
        normalize: bool,
    ) -> bool:
        plans = [each._plan for each, _ in terms if isinstance(each, LatticeFilter)]
        messages = [each for _, each in terms]
        return len(plans) == len(terms) and _mean_field.take_steps(
            plans, messages, beliefs, logits, out, n_steps, normalize
        )

    def interpolation(self) -> csr_array:
        """Return the (n_points, n_vertices) barycentric weights, whose rows sum to 1."""
        corners, weights = self._plan.simplices()
        index_type = np.int32 if corners.size < 2**31 else np.int64
        starts = np.arange(0, corners.size + 1, corners.shape[1], dtype=index_type)
        columns = (corners.ravel() - 1).astype(index_type)
        return csr_array((weights.ravel(), columns, starts), (len(corners), self.n_vertices))

    def project(self, basis: csr_array) -> csr_array:
        splatted = self.interpolation().T.tocsr() @ basis
        # The blur in the opposite order is this one's transpose.
        one_order = splatted.T.tocsr() @ self._blurred(splatted, 1)
        return csr_array((one_order + one_order.T) * (self._plan.gain / 2))

    def spread(self, basis: csr_array) -> csr_array:
        weights = self.interpolation()
        splatted = weights.T.tocsr() @ basis
        both_orders = self._blurred(splatted, 1) + self._blurred(splatted, -1)
        return csr_array(weights @ (both_orders * (self._plan.gain / 2)))

    def _blurred(self, values: csr_array, direction: int) -> csr_array:
        for successors in self._plan.successors()[1:].T[::direction]:
            linked = np.flatnonzero(successors)
            halves = np.full(len(linked), 0.5)
            shift = csr_array((halves, (linked, successors[linked] - 1)), (self.n_vertices,) * 2)
            values = values + (shift + shift.T) @ values
        return values
