import numpy as np
from numpy.typing import NDArray

from ffccrf._filters.lattice._build import Columns, Vertices
from ffccrf._filters.lattice.frame import Frame
from ffccrf._support.types import Floats, Mask

def neighbors(vertices: Vertices, step: NDArray[np.uint64], wanted: Mask) -> NDArray[np.uint32]: ...
def blur_onto(
    sides: list[NDArray[np.uint32]], values: Floats, depths: NDArray[np.uint8], n_vertices: int
) -> tuple[Floats, NDArray[np.uint8]]: ...
def slice_at(
    points: Columns, frame: Frame, vertices: Vertices, values: Floats, n_threads: int
) -> Floats: ...
