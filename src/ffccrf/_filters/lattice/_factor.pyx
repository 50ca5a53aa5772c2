"""The loops of `LatticeFactor`."""

from libc.stdint cimport int32_t, int64_t

from ffccrf._filters.lattice._native cimport Chains, Shard, address
from ffccrf._filters.lattice._plan cimport Plan

import numpy as np
from scipy.sparse import csr_array


cdef extern from "factor.hpp" namespace "ffccrf" nogil:
    cdef struct Rows:
        size_t size
        int64_t* starts
        int32_t* columns
        double* values

    # A template, whose type Cython 3.1 cannot deduce.
    void add_neighbors(const Chains&, bint next, float* values, size_t width)
    void add_neighbors(const Chains&, bint next, double* values, size_t width)
    void weigh_corners(const Shard*, const Rows& weights, int64_t* last, const Rows& product)


def blur(Plan plan, values, steps):
    """For each (axis, onward) in turn, add to each vertex its next or its previous neighbour."""
    if values.dtype not in (np.float32, np.float64) or len(values) != plan.n_vertices + 1:
        raise ValueError("Expected a row of floats for each vertex, and one before them.")
    cdef void* data = address(values)
    cdef size_t axis, width = values.size // len(values)
    cdef bint onward, is_double = values.dtype == np.float64
    for axis, onward in steps:
        with nogil:
            if is_double:
                add_neighbors(plan.chains[axis], onward, <double*>data, width)
            else:
                add_neighbors(plan.chains[axis], onward, <float*>data, width)


cdef Rows view_rows(starts, columns, values) except *:
    cdef Rows rows = Rows(len(starts) - 1, <int64_t*>address(starts), NULL, NULL)
    if columns is not None:
        rows.columns, rows.values = <int32_t*>address(columns), <double*>address(values)
    return rows


def averaged(Plan plan, averages):
    """Return ``averages @ S`` for a CSR matrix, with a first column for the missing vertex."""
    if averages.shape[1] != plan.n_points or max(plan.n_points, plan.n_vertices) >= 2**31 - 1:
        raise ValueError("Expected a column for each point, and under 2³¹ points and vertices.")
    given = (
        np.ascontiguousarray(averages.indptr, np.int64),
        np.ascontiguousarray(averages.indices, np.int32),
        np.ascontiguousarray(averages.data, np.float64),
    )
    cdef Rows product, weights = view_rows(given[0], given[1], given[2])
    cdef int64_t* last
    starts, columns, values = np.empty_like(given[0]), None, None
    for is_counted in (False, True):
        if is_counted:
            values = np.zeros(starts[weights.size])
            columns = np.empty(len(values), np.int32)
        marks = np.zeros(plan.n_vertices + 1, np.int64)
        product, last = view_rows(starts, columns, values), <int64_t*>address(marks)
        with nogil:
            weigh_corners(plan.shards.data(), weights, last, product)
    # SciPy would widen the columns to match.
    starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
    return csr_array((values, columns, starts), (weights.size, plan.n_vertices + 1))
