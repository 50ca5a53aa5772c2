from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.lattice.frame import Frame
from ffccrf._filters.lattice.storage import ChainArrays, ShardArrays
from ffccrf._support.types import Floats, Indices

DIMENSION_LIMIT: int

class Columns:
    def __init__(
        self, columns: list[NDArray[np.floating[Any]]], groups: Indices | None
    ) -> None: ...

class Vertices:
    def __init__(self, n_words: int) -> None: ...
    def __len__(self) -> int: ...
    def merge(self, other: Vertices, n_threads: int) -> NDArray[np.uint32]: ...
    def reserve(self, extra: int) -> None: ...

def bounding_boxes(
    points: Columns, n_groups: int, n_threads: int
) -> tuple[Floats, Floats] | None: ...
def locate_points(
    points: Columns, frame: Frame, n_threads: int
) -> tuple[Vertices, list[ShardArrays]]: ...
def sort_vertices(
    vertices: Vertices, shards: list[ShardArrays], d: int, unscramble: int, n_threads: int
) -> None: ...
def link_vertices(
    vertices: Vertices, steps: NDArray[np.uint64], n_threads: int
) -> list[ChainArrays]: ...
