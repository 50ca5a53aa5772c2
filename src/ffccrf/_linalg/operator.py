"""What the solvers ask of a matrix."""

from collections.abc import Callable
from typing import Protocol

from ffccrf._support.types import Floats

# A linear map of vectors (n,), or of several (n, c).
LinearMap = Callable[[Floats], Floats]


class SplitOperator(Protocol):
    """A positive definite ``A = diag(stiffness) + coupling``, split so that vector work fuses."""

    @property
    def stiffness(self) -> Floats: ...

    def add_coupling(self, values: Floats, out: Floats) -> None:
        """Turn `out` from ``stiffness * values`` into ``A @ values``."""

    def product(self, values: Floats) -> Floats:
        """Return ``A @ values``."""


def per_row(factors: Floats | float, values: Floats) -> Floats | float:
    """Shape one factor a row to broadcast against `values` of shape (n,) or (n, c)."""
    return factors if isinstance(factors, float) or values.ndim == 1 else factors[:, None]
