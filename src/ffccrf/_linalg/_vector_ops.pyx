"""The vector work of the iterations, fused so that a step reads each vector few times."""

from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "vector_ops.hpp" namespace "ffccrf::linalg" nogil:
    const size_t BLOCK

    void dot_blocks "ffccrf::linalg::dot"(Team, size_t, const double*, const double*, double*)
    void advance_blocks "ffccrf::linalg::advance"(
        Team, size_t, double*, double*, const double*, const double*, const double*, double, double*
    )
    void turn_items "ffccrf::linalg::turn"(
        Team, size_t, double*, double*, const double*, const double*, const double*, const double*,
        double,
    )
    void chebyshev_items "ffccrf::linalg::chebyshev_step"(
        Team, size_t, double*, const double*, const double*, double*, double, double, double
    )

cdef enum:
    ROWS_PER_THREAD = 50_000


cdef Team team_for(size_t n) except *:
    return team_of(thread_count(n, ROWS_PER_THREAD))


def dot(const double[::1] a, const double[::1] b):
    """Return ``a @ b``, without waking BLAS's threads to compete with ours."""
    cdef size_t n = a.shape[0]
    cdef double[::1] sums = np.empty(n // BLOCK + 1)
    cdef Team team = team_for(n)
    with nogil:
        dot_blocks(team, n, &a[0], &b[0], &sums[0])
    return float(np.sum(sums))


def advance(
    double[::1] x,
    double[::1] residual,
    const double[::1] direction,
    const double[::1] image,
    const double[::1] diagonal,
    double step,
):
    """Move `x` along `direction`, whose product with A is `image`; return ``Σ r² / diagonal``."""
    cdef size_t n = x.shape[0]
    cdef double[::1] sums = np.empty(n // BLOCK + 1)
    cdef Team team = team_for(n)
    with nogil:
        advance_blocks(
            team, n, &x[0], &residual[0], &direction[0], &image[0], &diagonal[0], step, &sums[0]
        )
    return float(np.sum(sums))


def turn(
    double[::1] direction,
    double[::1] image,
    const double[::1] residual,
    const double[::1] diagonal,
    const double[::1] stiffness,
    const double[::1] correction,
    double keep,
):
    """Set ``direction = keep * direction + residual / diagonal + correction``.

    `image` becomes ``stiffness * direction``, the first part of its product with A.
    `correction` may be None.
    """
    cdef size_t n = direction.shape[0]
    cdef Team team = team_for(n)
    cdef const double* extra = NULL
    if correction is not None:
        extra = &correction[0]
    with nogil:
        turn_items(
            team, n, &direction[0], &image[0], &residual[0], &diagonal[0], &stiffness[0], extra,
            keep,
        )


def chebyshev_step(
    double[:, ::1] following,
    const double[:, ::1] current,
    const double[:, ::1] previous,
    double[:, ::1] total,
    double shift,
    double stretch,
    double coefficient,
):
    """Turn `following` from ``X @ current`` into the next term of a series in X, and add it.

    The series is in ``shift + stretch * X``. `previous` is None at the first step.
    """
    cdef size_t n = following.shape[0] * following.shape[1]
    cdef Team team = team_for(n)
    cdef const double* before = NULL
    if previous is not None:
        before = &previous[0, 0]
    with nogil:
        chebyshev_items(
            team, n, &following[0, 0], &current[0, 0], before, &total[0, 0], shift, stretch,
            coefficient,
        )
