"""Errors and warnings about the kernels that a user gives."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from ffccrf._filters import Backend
from ffccrf._filters.bandwidths import bandwidth_for, spreads_of
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._kernels.gaussian_kernel import (
    GaussianKernel,
    Kernel,
    is_duration,
    kernel_axes,
    learns_bandwidth,
    listed_bandwidths,
    n_bandwidths,
    numeric_bandwidths,
)
from ffccrf._kernels.graph_kernel import GraphKernel, check_nodes, checked_adjacency
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Column, Floats, Indices

# A mean degree below this leaves nearly every row alone.
_LONELY_DEGREE = 0.01
# Where every column spreads over less than this many bandwidths, all edges are near 1.
_CROWDED_SPREAD = 0.05


def resolve_kernel(name: str, given: Kernel, coordinates: Coordinates, backend: Backend) -> Kernel:
    """Return a checked copy of a kernel, with its columns spelled out."""
    user = f"Kernel {name!r}"
    if not isinstance(given, Kernel):
        raise ValueError(f"{user} is {given!r}. Pass a GaussianKernel or a GraphKernel.")
    kernel = clone(given)
    if kernel.on not in ("outputs", "residuals"):
        raise ValueError(f"{user} has on={kernel.on!r}. Use 'outputs' or 'residuals'.")
    if not isinstance(kernel.normalize, bool | np.bool_):
        raise ValueError(f"{user} has normalize={kernel.normalize!r}. Use True or False.")
    for parameter, value in kernel.get_params().items():
        if np.ma.is_masked(value):
            raise ValueError(f"{user} has masked entries in its {parameter}. Fill or drop them.")
    if isinstance(kernel, GraphKernel):
        nodes = coordinates.get(kernel.column, user)
        kernel.adjacency = checked_adjacency(user, kernel.adjacency, nodes)
        check_nodes(user, kernel, nodes)
        return kernel
    if not (isinstance(kernel.order, Integral) and kernel.order in (1, 2)):
        raise ValueError(f"{user} has order={kernel.order!r}. Use 1 or 2.")
    if kernel.latlon is not None:
        if np.shape(kernel.latlon) != (2,):
            raise ValueError(f"{user} has latlon={kernel.latlon!r}. Give (latitude, longitude).")
        kernel.latlon = tuple(_plain_columns(kernel.latlon))
    if kernel.columns is not None:
        kernel.columns = _plain_columns(kernel.columns)
    elif kernel.latlon is None:
        kernel.columns = coordinates.columns_of_kind("number")
    if not n_bandwidths(kernel):
        raise ValueError(f"{user} has no columns. Name numeric or date columns, or give latlon.")
    if kernel.precision is not None:
        _check_precision(user, kernel)
    else:
        _check_bandwidth(user, kernel)
    coordinates.read([(name, kernel)])
    _check_dimensions(user, n_bandwidths(kernel) + 2 * (kernel.latlon is not None), backend)
    return kernel


def warn_of_bandwidth(
    name: str,
    kernel: Kernel,
    mean_degree: float,
    coordinates: Coordinates,
    values: dict[Column, Floats],
    groups: Indices | None,
) -> None:
    """Warn if a given bandwidth links almost no rows, or all of them alike."""
    if isinstance(kernel, GraphKernel) or kernel.precision is not None or learns_bandwidth(kernel):
        return
    axes = kernel_axes(kernel, values)
    spreads = spreads_of(axes)
    group_size = len(axes[0][0]) / (1 if groups is None else groups.max() + 1)
    if not spreads.any() or group_size < 2:
        return  # no bandwidth would do better
    if mean_degree < _LONELY_DEGREE**kernel.order:
        problem = "leaves nearly every row alone"
    elif (spreads < _CROWDED_SPREAD * numeric_bandwidths(kernel)).all():
        problem = "joins all rows alike"
    else:
        return
    listed = coordinates.in_units(kernel, bandwidth_for(10, axes, spreads, group_size))
    warn_user(
        f"Kernel {name!r}: bandwidth={kernel.bandwidth!r} {problem}. "
        f"Try bandwidth={listed[0] if len(listed) == 1 else listed!r}, or 'auto'.",
    )


def _plain_columns(columns: object) -> list[Any]:
    listed = np.array(columns, dtype=object, ndmin=1).tolist()
    return [column.item() if isinstance(column, np.generic) else column for column in listed]


def _check_bandwidth(user: str, kernel: GaussianKernel) -> None:
    if isinstance(kernel.bandwidth, str) and kernel.bandwidth == "auto":
        return
    listed = listed_bandwidths(kernel)
    if len(listed) != n_bandwidths(kernel):
        raise ValueError(
            f"{user} has {len(listed)} bandwidths for {n_bandwidths(kernel)} columns. Give one "
            "bandwidth, or one for each column; latlon takes one, first."
        )
    if all(map(_is_width, listed)):
        widths = numeric_bandwidths(kernel)
        if (np.isfinite(widths) & (widths >= np.finfo(float).tiny)).all():
            return
    raise ValueError(
        f"{user} has bandwidth={kernel.bandwidth!r}. Use positive, finite numbers or timedeltas, "
        "or 'auto'."
    )


def _is_width(width: object) -> bool:
    if isinstance(width, np.timedelta64):
        return np.can_cast(width.dtype, "m8[ns]", "same_kind")  # months and years vary in length
    return isinstance(width, Real) or is_duration(width)


def _check_precision(user: str, kernel: GaussianKernel) -> None:
    if not (isinstance(kernel.bandwidth, str) and kernel.bandwidth == "auto"):
        raise ValueError(f"{user} has both a bandwidth and a precision. Give only one.")
    if kernel.latlon is not None:
        raise ValueError(f"{user} has both latlon and a precision. Give a bandwidth in km.")
    matrix, size = np.asarray(kernel.precision, dtype=np.float64), n_bandwidths(kernel)
    if matrix.shape != (size, size):
        raise ValueError(
            f"{user} has a precision of shape {matrix.shape}. Its columns need {(size, size)}."
        )
    if np.isfinite(matrix).all() and (np.diag(matrix) > 0).all():
        # On a unit diagonal, the test does not depend on the columns' units.
        unit = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        if np.allclose(unit, unit.T, atol=1e-6) and np.linalg.eigvalsh(unit)[0] > 1e-14:
            return
    raise ValueError(
        f"{user} has a precision that is not symmetric and positive definite. Pass the inverse "
        "of a covariance matrix, or a bandwidth instead."
    )


def _check_dimensions(user: str, n_dimensions: int, backend: Backend) -> None:
    remedy = "Use at most 6 columns or principal components, or backend='exact'."
    if n_dimensions > backend.max_dimensions:
        raise ValueError(
            f"{user} has {n_dimensions} dimensions, and {backend.title} takes at most "
            f"{backend.max_dimensions}. {remedy}"
        )
    if n_dimensions > backend.accurate_dimensions:
        warn_user(
            f"{user} has {n_dimensions} dimensions, where {backend.title} is no longer accurate. "
            + remedy
        )
