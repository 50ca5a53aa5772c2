from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray
from scipy.sparse import csr_array

from ffccrf._filters.lattice._plan import Plan

def blur(plan: Plan, values: NDArray[Any], steps: Iterable[tuple[int, bool]]) -> None: ...
def averaged(plan: Plan, averages: csr_array) -> csr_array: ...
