"""The softmax of each row of a table."""

from cython cimport floating

from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "softmax.hpp" namespace "ffccrf" nogil:
    enum:
        SOFTMAX_ROWS

    # A template, whose type Cython 3.1 cannot deduce.
    void softmax_table(Team, const float*, size_t, size_t, float*, size_t, float*)
    void softmax_table(Team, const double*, size_t, size_t, double*, size_t, double*)

cdef enum:
    # Fewer logits than this are not worth waking a thread for.
    LOGITS_PER_THREAD = 1 << 16


def softmax_into(const floating[:, ::1] logits, floating[:, ::1] out):
    """Write the softmax of each row to `out`, which may be `logits`."""
    cdef Py_ssize_t n_rows = logits.shape[0], n_classes = logits.shape[1]
    if out.shape[0] != n_rows or out.shape[1] != n_classes:
        raise ValueError("logits and out must have matching shapes.")
    if n_rows == 0 or n_classes == 0:
        return
    cdef Team team = team_of(thread_count(n_rows * n_classes, LOGITS_PER_THREAD))
    # The spare column keeps two threads' scratch off one cache line.
    cdef floating[:, ::1] scratch = np.empty(
        (team.size, SOFTMAX_ROWS * (n_classes + 1)), np.asarray(out).dtype
    )
    with nogil:
        softmax_table(
            team, &logits[0, 0], n_rows, n_classes, &scratch[0, 0], scratch.shape[1], &out[0, 0]
        )
