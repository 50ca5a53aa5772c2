from libcpp.vector cimport vector

from ffccrf._filters.lattice._native cimport Chains, Shard


cdef extern from "crowding.hpp" namespace "ffccrf" nogil:
    cdef struct Handover:
        pass

    cdef struct Handovers:
        const Handover* items
        size_t size
        size_t n_totals


cdef class Workspace:
    cdef size_t vertex_bytes
    cdef object memory
    cdef void* rising
    cdef void* falling
    cdef vector[void*] local
    cdef vector[double*] totals


cdef class Plan:
    cdef readonly int d
    cdef readonly size_t n_points
    cdef readonly size_t n_vertices
    cdef readonly double gain
    cdef vector[Shard] shards
    cdef vector[Chains] chains
    cdef vector[Handovers] handovers
    cdef tuple arrays
    cdef list handover_arrays
    cdef list workspaces

    cdef Workspace borrow_workspace(self, size_t vertex_bytes, bint is_double)
    cdef plan_handovers(self)
    cdef int thread_count(self) except -1
    cdef size_t first_shard(self, int lane, int n_lanes) noexcept nogil
