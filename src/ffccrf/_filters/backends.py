"""What each value of the `backend` parameter stands for. The first is the default."""

from ffccrf._filters.exact import ExactBackend
from ffccrf._filters.grid import GridBackend
from ffccrf._filters.interface import Backend
from ffccrf._filters.lattice import LatticeBackend

BACKENDS: dict[str, Backend] = {
    "lattice": LatticeBackend(),
    "grid": GridBackend(),
    "exact": ExactBackend(stand_in=LatticeBackend()),
}
