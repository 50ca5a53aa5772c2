"""A model's kernels with their back end: from the values of columns to the rows of a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ffccrf._filters import BACKENDS, Backend
from ffccrf._filters.sparse import graph_backend
from ffccrf._graph.rows import Geometry, Link, Rows
from ffccrf._kernels.gaussian_kernel import Kernel, geometry_of, kernel_points, order_of
from ffccrf._kernels.graph_kernel import GraphKernel, check_nodes
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Indices


@dataclass(frozen=True)
class KernelSet(Stored):
    named: list[tuple[str, Any]]
    backend: str

    def where(self, keep: Callable[[str, Kernel], bool]) -> "KernelSet":
        return replace(self, named=[pair for pair in self.named if keep(*pair)])

    def rows(self, values: dict[Column, Floats], n_rows: int, groups: Indices | None) -> Rows:
        """Return the rows whose kernel columns hold `values`. Equal matrices are shared."""
        for name, kernel in self.named:
            if isinstance(kernel, GraphKernel):
                check_nodes(f"Kernel {name!r}", kernel, values[kernel.column])
        distinct, links = self._layout
        geometries = tuple(
            Geometry(kernel_points(kernel, values, groups), backend, kernel.normalize)
            for kernel, backend in distinct
        )
        return Rows(n_rows, groups, geometries, links)

    @cached_property
    def _layout(self) -> tuple[list[tuple[Kernel, Backend]], tuple[Link, ...]]:
        """One kernel and back end for each distinct matrix, and every kernel's link to one."""
        keys: list[Any] = []
        distinct, links = [], []
        for _, kernel in self.named:
            if (key := geometry_of(kernel)) not in keys:
                keys.append(key)
                backend = BACKENDS[self.backend]
                if isinstance(kernel, GraphKernel):
                    backend = graph_backend(kernel.adjacency, backend)
                distinct.append((kernel, backend))
            links.append(Link(keys.index(key), kernel.on == "residuals", order=order_of(kernel)))
        return distinct, tuple(links)
