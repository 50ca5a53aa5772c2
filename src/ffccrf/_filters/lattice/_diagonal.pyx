"""The diagonal of the matrix that a lattice applies."""

from cython.parallel cimport prange

from ffccrf._filters.lattice._native cimport Shard, Vertex, Word, address
from ffccrf._filters.lattice._plan cimport Plan

import numpy as np


cdef extern from "diagonal.hpp" namespace "ffccrf" nogil:
    enum:
        MAX_TABULATED_DIMENSIONS

    size_t path_words(int d)
    void tabulate_paths(const Vertex* next, size_t n_vertices, int d, bint rising, Word* paths)
    void fill_diagonal(
        const Shard& shard, const Vertex* next, const Word* counts, double gain, double* diagonal
    )


cdef count_paths(Plan plan, const Vertex* successors, int n_threads):
    """Return the table of the blur's paths from each vertex."""
    cdef int order
    cdef size_t size = (plan.n_vertices + 1) * path_words(plan.d)
    tables = np.zeros((2, size), np.uint64)
    cdef Word* paths = <Word*>address(tables)
    for order in prange(2, nogil=True, num_threads=n_threads, schedule="static"):
        tabulate_paths(successors, plan.n_vertices, plan.d, order == 0, paths + order * size)
    return np.add(tables[0], tables[1], out=tables[0])


def self_weights(Plan plan):
    """Return each point's weight on itself."""
    cdef int lane, n_threads = plan.thread_count()
    cdef size_t index, first
    successor_table = plan.successors()
    cdef const Vertex* successors = <Vertex*>address(successor_table)
    cdef const Word* counts = NULL
    # The table doubles in size with each dimension.
    if plan.d <= MAX_TABULATED_DIMENSIONS:
        count_table = count_paths(plan, successors, n_threads)
        counts = <Word*>address(count_table)
    result = np.empty(plan.n_points)
    cdef double* diagonal = <double*>address(result)
    for lane in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        first = plan.first_shard(lane, n_threads)
        for index in range(first, plan.first_shard(lane + 1, n_threads)):
            fill_diagonal(plan.shards[index], successors, counts, plan.gain, diagonal)
    return result
