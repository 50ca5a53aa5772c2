"""How many OpenMP threads a native loop may use."""

import os

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    static int omp_get_max_threads(void) { return 1; }
    #endif
    """
    int omp_get_max_threads() noexcept nogil

cdef bint forked = False


def _note_fork():
    global forked
    forked = True


# GNU OpenMP's pool does not survive a fork: a child that asks for two threads hangs.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def thread_count(Py_ssize_t work, Py_ssize_t work_per_thread):
    """Return the threads to use, so that each has at least `work_per_thread` to do."""
    if forked:
        return 1
    return max(1, min(omp_get_max_threads(), work // work_per_thread))
