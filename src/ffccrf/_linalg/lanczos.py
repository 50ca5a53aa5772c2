"""The Lanczos process on a positive definite M, for several probes at once."""

from typing import NamedTuple

import numpy as np

from ffccrf._linalg.operator import LinearMap
from ffccrf._support.types import Floats


class Krylov(NamedTuple):
    """For each of p probes, a tridiagonal matrix of k steps and its basis."""

    diagonals: Floats  # (p, k)
    off_diagonals: Floats  # (p, k − 1)
    basis: list[Floats]  # k arrays (n, p)
    converged: bool


def lanczos(product: LinearMap, probes: Floats, tol: float, max_steps: int) -> Krylov:
    """Run until the Krylov spaces hold ``M⁻¹ probes`` to a relative residual of `tol`."""
    current, previous = probes / _norms(probes), np.zeros_like(probes)
    coupling = np.zeros(probes.shape[1])
    pivot, residual = np.ones((2, probes.shape[1]))
    diagonals, off_diagonals, basis = [], [], []
    for _ in range(max_steps):
        basis.append(current)
        image = product(current)
        image -= coupling * previous
        diagonal = np.einsum("ij,ij->j", image, current)
        image -= diagonal * current
        # A probe whose space is exhausted goes on as a detached identity.
        diagonal[diagonal <= 0] = 1.0
        pivot = np.maximum(diagonal - coupling**2 / pivot, 1e-300)
        coupling = _norms(image)
        coupling[coupling < 1e-10] = 0.0
        residual = residual * coupling / pivot
        diagonals.append(diagonal)
        off_diagonals.append(coupling)
        if residual.max() <= tol:
            break
        image /= np.where(coupling > 0, coupling, np.inf)
        current, previous = image, current
    converged = bool(residual.max() <= tol)
    return Krylov(np.array(diagonals).T, np.array(off_diagonals).T[:, :-1], basis, converged)


def _norms(columns: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))
