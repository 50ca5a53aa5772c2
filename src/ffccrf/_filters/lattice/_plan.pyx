"""A built lattice, as the native stages read it."""

from libc.math cimport M_PI, sqrt

from ffccrf._filters.lattice._native cimport Run, Vertex, address, view_shard
from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._filters.lattice.storage import CACHE_LINE, aligned_empty, threads_for


cdef extern from "shard.hpp" namespace "ffccrf" nogil:
    void export_simplices(const Shard& shard, Vertex* corners, double* weights)

cdef extern from "chains.hpp" namespace "ffccrf" nogil:
    void export_successors(const Chains& chains, Vertex* next, size_t stride)

cdef extern from "crowding.hpp" namespace "ffccrf" nogil:
    size_t max_handovers(const Shard& shard)
    void list_all_handovers(
        Team, const Shard*, size_t n_shards, void** scratch, void** items, Handovers* found
    )

# Buffers lie this many cache lines apart, so that one thread's prefetches leave another's alone.
GAP = 16


cdef class Workspace:
    """The values on the vertices: a copy for each order of the blur, and one for each shard.

    Once the plan has served floats, each shard also has room for its crowded vertices' totals.
    """

    def __cinit__(self, Plan plan, size_t vertex_bytes):
        cdef size_t index, n_shards = plan.shards.size(), largest = 0, n_totals = 0
        for index in range(n_shards):
            largest = max(largest, plan.shards[index].n_vertices)
        for index in range(plan.handovers.size()):
            n_totals = max(n_totals, plan.handovers[index].n_totals)
        n_local = n_shards if n_shards > 1 else 0
        sizes = [plan.n_vertices + 1] * 2 + [largest + 1] * n_local
        sizes += [2 * n_totals] * plan.handovers.size()
        lines = [size * vertex_bytes // CACHE_LINE + GAP for size in sizes]
        starts = CACHE_LINE * np.cumsum([0, *lines])
        self.vertex_bytes = vertex_bytes
        self.memory = aligned_empty((starts[len(sizes)],), np.uint8)
        cdef char* base = <char*>address(self.memory)
        self.rising = base
        self.falling = base + <size_t>starts[1]
        for index in range(2, 2 + n_local):
            self.local.push_back(base + <size_t>starts[index])
        for index in range(2 + n_local, len(sizes)):
            self.totals.push_back(<double*>(base + <size_t>starts[index]))


cdef class Plan:
    """Pointers into a lattice's arrays, taken once so that a pass starts at no cost."""

    def __cinit__(self, int d, size_t n_vertices, list shards, list chains):
        self.d = d
        self.n_vertices = n_vertices
        # Makes a blur by (½, 1, ½) along each axis integrate to the same as the Gaussian.
        self.gain = (4 * M_PI / 3) ** (d / 2.0) * sqrt(d + 1) / 2.0 ** (d + 1)
        self.arrays = (shards, chains)
        self.workspaces = []
        for arrays in shards:
            self.shards.push_back(view_shard(arrays, d))
            self.n_points = arrays.stop
        for members, runs in chains:
            self.chains.push_back(Chains(<Vertex*>address(members), <Run*>address(runs), len(runs)))

    def __reduce__(self):
        return Plan, (self.d, self.n_vertices, *self.arrays)

    cdef Workspace borrow_workspace(self, size_t vertex_bytes, bint is_double):
        """Reuse memory, whose first touch is slow. Several threads' calls each get their own."""
        cdef Workspace space
        if not is_double and self.handovers.empty():
            self.plan_handovers()
        try:
            space = self.workspaces.pop()
        except IndexError:
            return Workspace(self, vertex_bytes)
        if space.vertex_bytes < vertex_bytes or space.totals.size() < self.handovers.size():
            return Workspace(self, max(vertex_bytes, space.vertex_bytes))
        return space

    cdef plan_handovers(self):
        """Find when sums of floats must move to doubles, as crowding.hpp describes."""
        cdef Py_ssize_t index, n_shards = self.shards.size()
        cdef Team team = team_of(self.thread_count())
        cdef vector[Handovers] found = vector[Handovers](n_shards)
        cdef vector[void*] items, scratch
        arrays, zeros = [], []
        for index in range(n_shards):
            arrays.append(np.empty(max_handovers(self.shards[index]) * sizeof(Handover), np.uint8))
            zeros.append(np.zeros(2 * (self.shards[index].n_vertices + 1), np.uint32))
            items.push_back(address(arrays[index]))
            scratch.push_back(address(zeros[index]))
        with nogil:
            list_all_handovers(
                team, self.shards.data(), n_shards, scratch.data(), items.data(), found.data()
            )
        # Another Python thread may have been quicker, and be reading its lists by now.
        if self.handovers.empty():
            self.handovers.swap(found)
            self.handover_arrays = arrays

    cdef int thread_count(self) except -1:
        """Return the threads for a pass over the shards."""
        if self.shards.size() <= 1:
            return 1
        return min(self.shards.size(), threads_for(self.n_points, self.d))

    cdef size_t first_shard(self, int lane, int n_lanes) noexcept nogil:
        """Return where a thread's shards start, so that each thread has about as many rows."""
        cdef size_t index
        for index in range(self.shards.size()):
            if (self.shards[index].start + self.shards[index].stop) * n_lanes >= (
                2 * self.n_points * lane + (lane > 0)
            ):
                return index
        return self.shards.size()

    def simplices(self):
        """Return the (n, d + 1) corners of the points' simplices, and their weights."""
        cdef size_t index
        shape = (self.n_points, self.d + 1)
        result = np.empty(shape, np.uint32), np.empty(shape)
        cdef Vertex* corners = <Vertex*>address(result[0])
        cdef double* weights = <double*>address(result[1])
        with nogil:
            for index in range(self.shards.size()):
                export_simplices(self.shards[index], corners, weights)
        return result

    def successors(self):
        """Return each vertex's successor along each axis, in shape (n_vertices + 1, d + 1)."""
        cdef size_t axis
        result = np.zeros((self.n_vertices + 1, self.d + 1), np.uint32)
        cdef Vertex* successors = <Vertex*>address(result)
        with nogil:
            for axis in range(self.chains.size()):
                export_successors(self.chains[axis], successors + axis, self.d + 1)
        return result
