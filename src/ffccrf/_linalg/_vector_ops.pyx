"""The vector work of the iterations, fused so that a step reads each vector few times."""

from cython.parallel cimport prange

import numpy as np

from ffccrf._support.threads import thread_count

cdef enum:
    # Sums are taken block by block, so that they do not depend on the number of threads.
    BLOCK = 4096
    ROWS_PER_THREAD = 50_000


def dot(const double[::1] a, const double[::1] b):
    """Return ``a @ b``, without waking BLAS's threads to compete with OpenMP's."""
    cdef Py_ssize_t n = a.shape[0], block, i
    cdef double[::1] sums = np.empty(n // BLOCK + 1)
    cdef int _threads = thread_count(n, ROWS_PER_THREAD)
    cdef double total
    for block in prange(sums.shape[0], nogil=True, num_threads=_threads, schedule="static"):
        total = 0
        for i in range(block * BLOCK, min(n, (block + 1) * BLOCK)):
            total = total + a[i] * b[i]
        sums[block] = total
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
    cdef Py_ssize_t n = x.shape[0], block, i
    cdef double[::1] sums = np.empty(n // BLOCK + 1)
    cdef int _threads = thread_count(n, ROWS_PER_THREAD)
    cdef double total, r
    for block in prange(sums.shape[0], nogil=True, num_threads=_threads, schedule="static"):
        total = 0
        for i in range(block * BLOCK, min(n, (block + 1) * BLOCK)):
            x[i] += step * direction[i]
            r = residual[i] - step * image[i]
            residual[i] = r
            total = total + r * r / diagonal[i]
        sums[block] = total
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
    cdef Py_ssize_t n = direction.shape[0], i
    cdef int _threads = thread_count(n, ROWS_PER_THREAD)
    cdef bint corrected = correction is not None
    cdef double p
    for i in prange(n, nogil=True, num_threads=_threads, schedule="static"):
        p = keep * direction[i] + residual[i] / diagonal[i]
        if corrected:
            p = p + correction[i]
        direction[i] = p
        image[i] = stiffness[i] * p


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
    cdef Py_ssize_t n = following.shape[0], width = following.shape[1], i, j
    cdef int _threads = thread_count(n * width, ROWS_PER_THREAD)
    cdef bint is_first = previous is None
    cdef double term
    for i in prange(n, nogil=True, num_threads=_threads, schedule="static"):
        for j in range(width):
            term = shift * current[i, j] + stretch * following[i, j]
            if not is_first:
                term = 2 * term - previous[i, j]
            following[i, j] = term
            total[i, j] += coefficient * term
