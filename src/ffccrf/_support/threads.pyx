"""The threads of native loops, and how many of them a loop may use."""

import os

from ffccrf._support.thread_limits import thread_limit


cdef extern from "pool.hpp" namespace "ffccrf" nogil:
    """
    static ffccrf::Team pooled_team(int size) { return {size, ffccrf::share_out}; }
    """
    void* pool
    void abandon_pool()
    Team pooled_team "pooled_team"(int size)


def _note_fork():
    abandon_pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def thread_count(Py_ssize_t work, Py_ssize_t work_per_thread):
    """Return the threads to use, so that each has at least `work_per_thread` to do."""
    cdef Py_ssize_t useful = work // work_per_thread
    return min(useful, thread_limit()) if useful > 1 and pool else 1


cdef Team team_of(int n_threads) noexcept nogil:
    return pooled_team(max(1, n_threads))
