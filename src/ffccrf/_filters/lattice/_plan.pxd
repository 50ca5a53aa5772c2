from libcpp.vector cimport vector

from ffccrf._filters.lattice._native cimport Chains, Shard


cdef class Plan:
    cdef readonly int d
    cdef readonly size_t n_points
    cdef readonly size_t n_vertices
    cdef readonly double gain
    cdef vector[Shard] shards
    cdef vector[Chains] chains
    cdef tuple arrays
    cdef list workspaces

    cdef int thread_count(self) except -1
    cdef size_t first_shard(self, int lane, int n_lanes) noexcept nogil
