"""Blurring onto new vertices, and slicing at new points."""

from libc.stdint cimport uint8_t

from ffccrf._filters.lattice._build cimport Columns, Vertices, view_frame
from ffccrf._filters.lattice._native cimport (
    Cloud,
    Frame,
    Vertex,
    VertexTable,
    Word,
    address,
    find_all,
    insert_missing,
)
from ffccrf._support.threads cimport Team, team_of

import numpy as np


cdef extern from "queries.hpp" namespace "ffccrf" nogil:
    void prefetch(const void* address)
    void slice_queries(
        Team team,
        const Cloud& cloud,
        const Frame& frame,
        const VertexTable& table,
        const double* values,
        size_t n_channels,
        double* out,
    )


def neighbors(Vertices vertices, step, wanted):
    """Return the neighbour one `step` from each of the first ``len(wanted)`` vertices, or 0.

    A missing neighbour is made for the vertices that the mask `wanted` marks. Entry 0 of both
    arrays stands for the missing vertex.
    """
    cdef size_t count = len(wanted) - 1
    result = np.zeros(count + 1, np.uint32)
    cdef const Word* offset = <Word*>address(step)
    cdef const uint8_t* marks = <uint8_t*>address(wanted)
    cdef Vertex* found = <Vertex*>address(result)
    with nogil:
        find_all(vertices.table, vertices.table.key(1), count, offset, found + 1)
    vertices.reserve(np.count_nonzero(wanted & (result == 0)))
    with nogil:
        insert_missing(vertices.table, vertices.table.key(1), count, offset, marks + 1, found + 1)
    return result


def blur_onto(sides, values, depths, size_t n_vertices):
    """Add half of each vertex's values to its neighbours on both `sides`.

    Return the values and depths of all `n_vertices`, the new ones included. A vertex's depth is
    the fewest steps that the blur has taken to reach it.
    """
    cdef size_t vertex, channel, count = len(values), n_channels = values.shape[1]
    cdef const Vertex* targets
    cdef size_t target
    new_values = np.zeros((n_vertices + 1, n_channels))
    new_depths = np.full(n_vertices + 1, 255, np.uint8)
    new_values[:count], new_depths[:count] = values, depths
    cdef const double* value = <double*>address(values)
    cdef const uint8_t* depth = <uint8_t*>address(depths)
    cdef double* new_value = <double*>address(new_values)
    cdef uint8_t* new_depth = <uint8_t*>address(new_depths)
    for side in sides:
        targets = <Vertex*>address(side)
        with nogil:
            for vertex in range(1, count):
                target = targets[min(vertex + 32, count - 1)]
                prefetch(new_value + target * n_channels)
                prefetch(new_depth + target)
                target = targets[vertex]
                new_depth[target] = min(new_depth[target], depth[vertex] + 1)
                for channel in range(n_channels):
                    new_value[target * n_channels + channel] += (
                        0.5 * value[vertex * n_channels + channel]
                    )
    new_values[0] = 0
    return new_values, new_depths


def slice_at(Columns points, frame, Vertices vertices, values, int n_threads):
    """Interpolate the (n_vertices + 1, c) float64 `values` at the points."""
    cdef Frame frame_view = view_frame(frame)
    cdef size_t n_channels = values.shape[1]
    result = np.zeros((points.cloud.n_points, n_channels))
    cdef const double* source = <double*>address(values)
    cdef double* out = <double*>address(result)
    with nogil:
        slice_queries(
            team_of(n_threads), points.cloud, frame_view, vertices.table, source, n_channels, out
        )
    return result
