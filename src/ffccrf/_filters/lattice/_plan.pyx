"""A built lattice, as the native stages read it."""

from libc.math cimport M_PI, sqrt

from ffccrf._filters.lattice._native cimport Run, Vertex, address, view_shard

import numpy as np

from ffccrf._filters.lattice.storage import threads_for


cdef extern from "shard.hpp" namespace "ffccrf" nogil:
    void export_simplices(const Shard& shard, Vertex* corners, double* weights)

cdef extern from "chains.hpp" namespace "ffccrf" nogil:
    void export_successors(const Chains& chains, Vertex* next, size_t stride)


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
