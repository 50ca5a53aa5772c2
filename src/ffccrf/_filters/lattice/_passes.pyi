from typing import Any

from numpy.typing import NDArray

from ffccrf._filters.lattice._plan import Plan
from ffccrf._support.types import Floats

def apply(
    plan: Plan,
    values: NDArray[Any],
    out: NDArray[Any],
    factor: float,
    scale: Floats | None,
    add: bool,
) -> None: ...
def splat_values(plan: Plan, values: Floats) -> Floats: ...
def slice_values(plan: Plan, sums: Floats, out: Floats) -> None: ...
