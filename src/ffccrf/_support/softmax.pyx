"""The softmax of each row of a table."""

from cython cimport floating
from cython.parallel cimport prange

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "softmax.hpp" namespace "ffccrf" nogil:
    enum:
        SOFTMAX_ROWS

    # A template, whose type Cython 3.1 cannot deduce.
    void softmax_rows(const float* logits, size_t rows, size_t classes, float* scratch, float* out)
    void softmax_rows(
        const double* logits, size_t rows, size_t classes, double* scratch, double* out
    )

cdef enum:
    # Fewer logits than this are not worth waking a thread for.
    LOGITS_PER_THREAD = 1 << 16


def softmax_into(const floating[:, ::1] logits, floating[:, ::1] out):
    """Write the softmax of each row to `out`, which may be `logits`."""
    cdef Py_ssize_t start, stop, n_rows = logits.shape[0], n_classes = logits.shape[1]
    if out.shape[0] != n_rows or out.shape[1] != n_classes:
        raise ValueError("logits and out must have matching shapes.")
    if n_rows == 0 or n_classes == 0:
        return
    cdef int piece, n_threads = min(n_rows, thread_count(n_rows * n_classes, LOGITS_PER_THREAD))
    # The spare column keeps two threads' scratch off one cache line.
    cdef floating[:, ::1] scratch = np.empty(
        (n_threads, SOFTMAX_ROWS * (n_classes + 1)), np.asarray(out).dtype
    )
    for piece in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        start = n_rows * piece // n_threads
        stop = n_rows * (piece + 1) // n_threads
        softmax_rows(&logits[start, 0], stop - start, n_classes, &scratch[piece, 0], &out[start, 0])
