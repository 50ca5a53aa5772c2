"""GaussianKernel, and how kernels turn columns into points."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ffccrf._filters import PointCloud
from ffccrf._filters.bandwidths import scaled_points
from ffccrf._kernels.graph_kernel import GraphKernel
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Axis, Column, Floats, Indices
from ffccrf._table.sphere import on_sphere

Bandwidth = float | timedelta | np.timedelta64


class GaussianKernel(Stored, BaseEstimator):
    """A similarity between rows, ``exp(−½ Σ_c ((x_ic − x_jc) / bandwidth_c)²)``.

    A row with a gap in any of the kernel's columns has no edges in this kernel.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Names or positions of numeric or date columns. A base model's name stands for its
        prediction. By default, every numeric column but the group, or none beside `latlon`.
    bandwidth : "auto", float, timedelta or a sequence of them, default="auto"
        The distance over which rows are alike, in each column's units: one for all columns or
        one for each, where `latlon` takes one, first. A date column takes a timedelta.
        ``"auto"`` learns them by pseudo-likelihood.
    precision : array-like of shape (n_columns, n_columns), optional
        A symmetric, positive definite matrix Λ in place of `bandwidth`, for the kernel
        ``exp(−½ (x_i − x_j)ᵀ Λ (x_i − x_j))``.
    latlon : pair of str or int, optional
        The latitude and longitude columns, in degrees. Their bandwidth is in kilometres, along
        the chord between two places on a spherical Earth.
    on : {"outputs", "residuals"}, default="outputs"
        What similar rows share: their outputs, or the errors of the blended base predictions.
    normalize : bool, default=True
        Whether to divide each edge by ``√(s_i s_j)``, where ``s`` is a row's kernel sum. Without
        it the kernel's pull grows with the number of rows, so a weight learned on one size of
        graph is wrong on another.
    order : {1, 2}, default=1
        1 penalises the differences between similar rows. 2 penalises each row's difference from
        the mean of similar rows, which is curvature, and so carries slopes into gaps. Give it a
        first-order kernel of the same shape as a companion. For the regressor only.

    Examples
    --------
    >>> from ffccrf import GaussianKernel
    >>> GaussianKernel(latlon=("lat", "lon"), bandwidth=2.0, on="residuals")
    GaussianKernel(bandwidth=2.0, latlon=('lat', 'lon'), on='residuals')
    """

    # For pickles that lack this parameter.
    order: int = 1

    def __init__(
        self,
        columns: Sequence[Column] | None = None,
        bandwidth: Literal["auto"] | Bandwidth | Sequence[Bandwidth] = "auto",
        *,
        precision: ArrayLike | None = None,
        latlon: tuple[Column, Column] | None = None,
        on: Literal["outputs", "residuals"] = "outputs",
        normalize: bool = True,
        order: Literal[1, 2] = 1,
    ) -> None:
        self.columns = columns
        self.bandwidth = bandwidth
        self.precision = precision
        self.latlon = latlon
        self.on = on
        self.normalize = normalize
        self.order = order

    def _describe(self) -> str:
        names = [c if isinstance(c, str) else f"x{c}" for c in used_columns(self)]
        title = f"{'second-order ' if self.order == 2 else ''}kernel on {self.on}: "
        if self.precision is not None:
            return f"{title}{', '.join(names)}, with a full precision"
        widths = [f"{b:.3g}" if isinstance(b, float) else str(b) for b in listed_bandwidths(self)]
        if self.latlon is not None:
            names[:2], widths[0] = [f"({names[0]}, {names[1]})"], f"{widths[0]} km"
        return title + ", ".join(map(" ± ".join, zip(names, widths, strict=True)))


Kernel = GaussianKernel | GraphKernel


def used_columns(kernel: Kernel) -> list[Column]:
    if isinstance(kernel, GraphKernel):
        return [kernel.column]
    return [*(kernel.latlon or ()), *(kernel.columns or ())]


def order_of(kernel: Kernel) -> int:
    return 1 if isinstance(kernel, GraphKernel) else kernel.order


def n_bandwidths(kernel: GaussianKernel) -> int:
    return (kernel.latlon is not None) + len(kernel.columns or ())


def learns_bandwidth(kernel: Kernel) -> bool:
    if isinstance(kernel, GraphKernel):
        return False
    return kernel.precision is None and isinstance(kernel.bandwidth, str)


def listed_bandwidths(kernel: GaussianKernel) -> list[Any]:
    """Return the bandwidths as given, with a single one repeated for each column."""
    given: Any = kernel.bandwidth
    return list(given) if np.ndim(given) else [given] * n_bandwidths(kernel)


def is_duration(bandwidth: object) -> bool:
    return isinstance(bandwidth, timedelta | np.timedelta64)


def numeric_bandwidths(kernel: GaussianKernel) -> Floats:
    """Return a number for each bandwidth, with durations in seconds."""
    second = np.timedelta64(1, "s")
    given = listed_bandwidths(kernel)
    return np.array([np.timedelta64(b) / second if is_duration(b) else b for b in given], float)


def geometry_of(kernel: Kernel) -> tuple[Any, ...]:
    """Return a value that is equal for kernels with the same matrix."""
    if isinstance(kernel, GraphKernel):
        graph = kernel.adjacency
        parts = (part.tobytes() for part in (graph.indptr, graph.indices, graph.data))
        return kernel.column, *parts, kernel.normalize
    shape = numeric_bandwidths(kernel) if kernel.precision is None else kernel.precision
    return kernel.latlon, kernel.columns, np.asarray(shape).tolist(), kernel.normalize


def kernel_axes(kernel: GaussianKernel, values: Mapping[Column, Floats]) -> list[Axis]:
    """Return, for each of the kernel's bandwidths, the coordinates that it divides."""
    axes = [[values[column]] for column in kernel.columns or ()]
    if kernel.latlon is not None:
        axes.insert(0, on_sphere(*(values[column] for column in kernel.latlon)))
    return axes


def kernel_points(
    kernel: Kernel, values: Mapping[Column, Floats], groups: Indices | None
) -> PointCloud:
    """Return points whose distances are in the kernel's bandwidths, or a graph's nodes."""
    if isinstance(kernel, GraphKernel):
        return PointCloud((values[kernel.column],), (1.0,), groups)
    axes = kernel_axes(kernel, values)
    if kernel.precision is None:
        return scaled_points(axes, numeric_bandwidths(kernel), groups)
    root = np.linalg.cholesky(np.asarray(kernel.precision, dtype=np.float64))
    whitened = root.T @ np.array([axis[0] for axis in axes], dtype=np.float64)
    return PointCloud(tuple(whitened), (1.0,) * len(whitened), groups)
