"""Kernel sums over a cloud of points: one interface, and the back ends behind it."""

from ffccrf._filters.backends import BACKENDS
from ffccrf._filters.interface import (
    Backend,
    Evaluator,
    Filter,
    Messages,
    NonFinitePointsError,
    PointCloud,
    SpreadError,
)
from ffccrf._filters.lattice.factor import LatticeFactor
from ffccrf._filters.lattice.mesh import LatticeMesh

__all__ = [
    "BACKENDS",
    "Backend",
    "Evaluator",
    "Filter",
    "LatticeFactor",
    "LatticeMesh",
    "Messages",
    "NonFinitePointsError",
    "PointCloud",
    "SpreadError",
]
