import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.lattice.storage import ChainArrays, ShardArrays
from ffccrf._support.types import Floats

class Plan:
    d: int
    n_points: int
    n_vertices: int
    gain: float
    def __init__(
        self, d: int, n_vertices: int, shards: list[ShardArrays], chains: list[ChainArrays]
    ) -> None: ...
    def simplices(self) -> tuple[NDArray[np.uint32], Floats]: ...
    def successors(self) -> NDArray[np.uint32]: ...
