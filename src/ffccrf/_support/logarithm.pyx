"""Logarithms in single precision. NumPy's take a tenth of the time of `dense_crf`."""

from cython cimport floating

from ffccrf._support.threads cimport Team, team_of

from ffccrf._support.threads import thread_count


cdef extern from "logarithm.hpp" namespace "ffccrf" nogil:
    # A template, whose type Cython 3.1 cannot deduce.
    void log_all(Team, const float*, size_t, float*)
    void log_all(Team, const double*, size_t, float*)

cdef enum:
    # Fewer values than this are not worth waking a thread for.
    VALUES_PER_THREAD = 1 << 17


def log_into(const floating[::1] values, float[::1] out):
    """Write the logarithms to `out`. The values must be positive, and normal as float32."""
    cdef Py_ssize_t count = values.shape[0]
    if out.shape[0] != count:
        raise ValueError("values and out must have matching shapes.")
    cdef Team team = team_of(thread_count(count, VALUES_PER_THREAD))
    if count:
        with nogil:
            log_all(team, &values[0], count, &out[0])
