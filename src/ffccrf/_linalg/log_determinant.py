"""The log-determinant of a positive definite M with a unit diagonal, by Lanczos quadrature.

It is ``tr f(M)``, with ``f(x) = log x − x + 1``, taken as the mean of ``zᵀ f(M) z`` over fixed
probes z; the linear part of f has trace 0, and takes most of the noise away. The derivative is
that of the estimate itself, by the Daleckii–Krein formula in the Lanczos basis, so that line
searches see a consistent function.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ffccrf._linalg.lanczos import lanczos
from ffccrf._linalg.operator import LinearMap
from ffccrf._support.types import Floats

_MAX_STEPS, _MAX_RANK = 300, 12


class Estimate(NamedTuple):
    """A change dM changes `value` by ``Σ_r strengths[r] u_rᵀ dM u_r``, over the columns u."""

    value: float
    vectors: Floats
    strengths: Floats
    converged: bool


def estimate_log_determinant(product: LinearMap, probes: Floats) -> Estimate:
    """`probes` are (n, p) random signs."""
    krylov = lanczos(product, probes, tol=1e-3, max_steps=_MAX_STEPS)
    n_rows, n_probes = probes.shape
    traces, strengths, mixes = map(
        np.array, zip(*map(_quadrature, krylov.diagonals, krylov.off_diagonals), strict=True)
    )
    rank = np.sum(np.abs(strengths) > 1e-6 * np.abs(strengths[:, :1]), axis=1).max()
    vectors = np.empty((n_rows, n_probes, rank))
    for probe in range(n_probes):
        basis = np.array([step[:, probe] for step in krylov.basis])
        vectors[:, probe] = basis.T @ mixes[probe, :, :rank]
    scale = n_rows / n_probes
    strengths = scale * strengths[:, :rank].ravel()
    return Estimate(scale * traces.sum(), vectors.reshape(n_rows, -1), strengths, krylov.converged)


def _quadrature(diagonal: Floats, off_diagonal: Floats) -> tuple[float, Floats, Floats]:
    """Return ``f(T)₁₁``, and the leading eigenpairs of its derivative in T."""
    nodes, vectors = eigh_tridiagonal(diagonal, off_diagonal)
    nodes, first = np.maximum(nodes, 1e-14), vectors[0]
    ratio = nodes[:, None] / nodes
    close = np.abs(ratio - 1) < 1e-8
    slopes = np.where(close, 1.0, np.log(ratio) / np.where(close, 1.0, ratio - 1)) / nodes - 1
    strengths, directions = np.linalg.eigh(np.outer(first, first) * slopes)
    leading = np.argsort(-np.abs(strengths))[:_MAX_RANK]
    trace = first**2 @ (np.log(nodes) - nodes + 1)
    return trace, strengths[leading], vectors @ directions[:, leading]
