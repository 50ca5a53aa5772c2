"""A model's kernels with their back end: from the values of columns to the rows of a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ffccrf._filters import BACKENDS
from ffccrf._graph.rows import Geometry, Link, Rows
from ffccrf._kernels.gaussian_kernel import GaussianKernel, geometry_of, kernel_points
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Indices


@dataclass(frozen=True)
class KernelSet(Stored):
    named: list[tuple[str, GaussianKernel]]
    backend: str

    def where(self, keep: Callable[[str, GaussianKernel], bool]) -> "KernelSet":
        return replace(self, named=[pair for pair in self.named if keep(*pair)])

    def rows(self, values: dict[Column, Floats], n_rows: int, groups: Indices | None) -> Rows:
        """Return the rows whose kernel columns hold `values`. Equal matrices are shared."""
        keys: list[Any] = []
        geometries, links = [], []
        for _, kernel in self.named:
            if (key := geometry_of(kernel)) not in keys:
                keys.append(key)
                points = kernel_points(kernel, values, groups)
                geometries.append(Geometry(points, BACKENDS[self.backend], kernel.normalize))
            links.append(Link(keys.index(key), kernel.on == "residuals"))
        return Rows(n_rows, groups, tuple(geometries), tuple(links))
