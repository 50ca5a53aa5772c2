"""The plain arrays in which a built lattice is kept, and how threads divide it."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ffccrf._support.threads import thread_count

CORNERS_PER_THREAD = 2**16
CACHE_LINE = 64
HUGE_PAGE = 2 * 2**20


class ShardArrays(NamedTuple):
    """The simplices of rows `start` to `stop`, laid out as shard.hpp describes."""

    start: int
    stop: int
    blocks: NDArray[np.uint16]
    to_lattice: NDArray[np.uint32]


class ChainArrays(NamedTuple):
    """The lines of vertices along one axis, laid out as chains.hpp describes."""

    members: NDArray[np.uint32]
    runs: NDArray[np.uint32]


def threads_for(n_points: int, d: int) -> int:
    """Return the threads that a cloud is large enough to keep busy."""
    return thread_count(n_points * (d + 1), CORNERS_PER_THREAD)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised array that starts a cache line, or if large fills huge pages."""
    size = prod(shape) * np.dtype(dtype).itemsize
    alignment = HUGE_PAGE if size >= HUGE_PAGE else CACHE_LINE
    memory = np.empty(size + -size % alignment + alignment, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % alignment)
