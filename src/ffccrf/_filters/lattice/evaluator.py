"""Kernel sums at new points, from a lattice that is blurred once."""

import numpy as np

from ffccrf._filters.interface import PointCloud
from ffccrf._filters.lattice import _build, _passes, _queries
from ffccrf._filters.lattice._plan import Plan
from ffccrf._filters.lattice.frame import frame_cloud
from ffccrf._filters.lattice.storage import threads_for
from ffccrf._filters.operator import with_scales
from ffccrf._support.types import Floats

# Growth stops at the larger of these, in vertices and in multiples of the points' own vertices.
VERTEX_BUDGET = 2**22
GROWTH_BUDGET = 4


def growth_depth(d: int) -> int:
    """Return how many steps from the points' own vertices the blur may make new ones."""
    # A lone point reaches about 3^(d + 1) vertices, which only few dimensions can afford.
    return d + 1 if d <= 3 else 1


class LatticeEvaluator:
    """The sums of fixed values, at a cost for each new point that is independent of their number.

    New points add no vertices, so they cannot affect each other. To have vertices where they may
    fall, the blur makes those that it reaches.
    """

    def __init__(self, points: PointCloud, values: Floats) -> None:
        d = len(points.columns)
        columns, self._frame = frame_cloud(points)
        n_threads = threads_for(len(points), d)
        self._vertices, shards = _build.locate_points(columns, self._frame, n_threads)
        plan = Plan(d, len(self._vertices), shards, [])
        sums = plan.gain * _passes.splat_values(plan, np.ascontiguousarray(values, np.float64))
        depths = np.zeros(len(sums), np.uint8)
        budget = max(VERTEX_BUDGET, GROWTH_BUDGET * len(sums))
        for step in self._frame.steps:
            wanted = depths < growth_depth(d)
            if len(sums) + 2 * np.count_nonzero(wanted) > budget:
                wanted[:] = False
            sides = [_queries.neighbors(self._vertices, side, wanted) for side in (step, -step)]
            sums, depths = _queries.blur_onto(sides, sums, depths, len(self._vertices))
        self._sums, self._scales = sums, points.scales

    def __call__(self, points: PointCloud) -> Floats:
        columns = self._frame.read_queries(with_scales(points, self._scales))
        n_threads = threads_for(len(points), len(points.columns))
        return _queries.slice_at(columns, self._frame, self._vertices, self._sums, n_threads)
