from typing import Any

from numpy.typing import NDArray

from ffccrf._filters.grid.stencil import Stencil
from ffccrf._filters.grid.tiles import Placement
from ffccrf._support.types import Floats, Indices

def spread(
    stencil: Stencil,
    placement: Placement,
    bounds: Indices,
    slots: Indices,
    patches: Floats,
    values: NDArray[Any],
    first_channel: int,
    scale: Floats | None,
    n_threads: int,
) -> None: ...
def gather(
    stencil: Stencil,
    placement: Placement,
    bounds: Indices,
    tiles: Indices,
    patches: Floats,
    out: NDArray[Any],
    first_channel: int,
    scale: Floats | None,
    factor: float | None,
    n_threads: int,
) -> None: ...
def blur(
    stencil: Stencil, links: Indices, patches: Floats, out: Floats, n_threads: int
) -> None: ...
