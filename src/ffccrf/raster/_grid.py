"""The dimensions and chunks of a predicted map."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ffccrf.raster._reference_system import plane_axes

Chunks = dict[Hashable, tuple[int, ...]]


def grid_sizes(raster: Any, names: list[Hashable]) -> dict[Hashable, int]:
    """Return the dimensions that the named variables span, in the order that the raster has."""
    spanned = {dim for name in names for dim in raster.variables[name].dims}
    ranked = sorted(raster.variables, key=lambda name: (-raster[name].ndim, name not in names))
    dims = [dim for name in ranked for dim in raster.variables[name].dims if dim in spanned]
    # A time axis that no layer has goes before the axes of the plane.
    plane = raster.variables[ranked[0]].dims
    ordered = sorted(dict.fromkeys(dims), key=lambda dim: len(plane) > 1 and dim in plane)
    return {dim: raster.sizes[dim] for dim in ordered}


def grid_chunks(raster: Any, names: list[Hashable], sizes: dict[Hashable, int]) -> Chunks | None:
    """Return the result's chunks, or None if the raster is in memory."""
    ranked = sorted(raster.variables, key=lambda name: (name not in names, -raster[name].ndim))
    lazy = [raster.variables[name] for name in ranked if raster.variables[name].chunks]
    if not lazy:
        return None
    found = {dim: lengths for layer in lazy[::-1] for dim, lengths in layer.chunksizes.items()}
    # A further axis must not multiply the size of the chunks that the user chose.
    return {dim: found.get(dim, (1,) * size or (0,)) for dim, size in sizes.items()}


def overlap_depths(overlap: Any, raster: Any, sizes: dict[Hashable, int]) -> dict[Hashable, int]:
    if not isinstance(overlap, Mapping):
        plane = [axis for axis in plane_axes(raster) if axis in sizes] or list(sizes)[-2:]
        overlap = dict.fromkeys(plane, overlap)
    if not all(
        d in sizes and isinstance(n, int | np.integer) and n >= 0 for d, n in overlap.items()
    ):
        raise ValueError(
            f"overlap={overlap!r} is not understood. Pass a number of pixels that is not negative, "
            f"or a dict of them by dimension, among {list(sizes)}."
        )
    return {dim: min(int(overlap.get(dim, 0)), size) for dim, size in sizes.items()}
