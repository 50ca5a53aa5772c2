from typing import Any

from numpy.typing import NDArray

from ffccrf._filters.interface import Messages
from ffccrf._filters.lattice._plan import Plan

def take_steps(
    plans: list[Plan],
    messages: list[Messages],
    beliefs: NDArray[Any] | None,
    logits: NDArray[Any],
    out: NDArray[Any],
    n_steps: int,
    normalize: bool,
) -> bool: ...
