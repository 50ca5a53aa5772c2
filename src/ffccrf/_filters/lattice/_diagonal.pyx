"""The diagonal of the matrix that a lattice applies."""

from ffccrf._filters.lattice._native cimport Shard, Vertex, Word, address
from ffccrf._filters.lattice._plan cimport Plan
from ffccrf._support.threads cimport Team, team_of

import numpy as np


cdef extern from "diagonal.hpp" namespace "ffccrf" nogil:
    enum:
        MAX_TABULATED_DIMENSIONS

    size_t path_words(int d)
    void tabulate_both_orders(Team, const Vertex* next, size_t n_vertices, int d, Word* paths)
    void fill_diagonals(
        Team, const Shard*, size_t n_shards, const Vertex* next, const Word* counts, double gain,
        double* diagonal,
    )


cdef count_paths(Plan plan, const Vertex* successors, Team team):
    """Return the table of the blur's paths from each vertex."""
    cdef size_t size = (plan.n_vertices + 1) * path_words(plan.d)
    tables = np.zeros((2, size), np.uint64)
    cdef Word* paths = <Word*>address(tables)
    with nogil:
        tabulate_both_orders(team, successors, plan.n_vertices, plan.d, paths)
    return np.add(tables[0], tables[1], out=tables[0])


def self_weights(Plan plan):
    """Return each point's weight on itself."""
    cdef Team team = team_of(plan.thread_count())
    successor_table = plan.successors()
    cdef const Vertex* successors = <Vertex*>address(successor_table)
    cdef const Word* counts = NULL
    # The table doubles in size with each dimension.
    if plan.d <= MAX_TABULATED_DIMENSIONS:
        count_table = count_paths(plan, successors, team)
        counts = <Word*>address(count_table)
    result = np.empty(plan.n_points)
    cdef double* diagonal = <double*>address(result)
    with nogil:
        fill_diagonals(
            team, plan.shards.data(), plan.shards.size(), successors, counts, plan.gain, diagonal
        )
    return result
