"""The types that the lattice's stages share."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

ctypedef uint32_t Vertex
ctypedef uint64_t Word


cdef extern from "ffccrf/_support/support.hpp" namespace "ffccrf" nogil:
    enum:
        ONE
        BLOCK
        MAX_DIMENSIONS


cdef extern from "embedding.hpp" namespace "ffccrf" nogil:
    cdef struct Column:
        const char* data
        ptrdiff_t stride
        bint is_double

    cdef struct Cloud:
        size_t n_points
        int d
        Column* columns
        const ptrdiff_t* groups

    cdef struct Frame:
        const double* centres
        const double* factors
        const double* reach
        const Word* steps
        const Word* group_step
        const Word* origin
        int n_words


cdef extern from "vertex_table.hpp" namespace "ffccrf" nogil:
    cdef cppclass VertexTable:
        int n_words
        size_t size
        bint reserve(size_t extra)
        const Word* key(size_t vertex)

    void find_all(
        const VertexTable& table, const Word* keys, size_t count, const Word* step, Vertex* found
    )
    void insert_missing(
        VertexTable& table,
        const Word* keys,
        size_t count,
        const Word* step,
        const uint8_t* wanted,
        Vertex* found,
    )


cdef extern from "shard.hpp" namespace "ffccrf" nogil:
    cdef struct Shard:
        int d
        size_t start
        size_t stop
        size_t n_vertices
        uint16_t* blocks
        Vertex* to_lattice


cdef extern from "chains.hpp" namespace "ffccrf" nogil:
    cdef struct Run:
        uint32_t stop

    cdef struct Chains:
        const Vertex* members
        const Run* runs
        size_t n_runs


cdef inline void* address(array) except? NULL:
    """Return the data of a C-ordered array, valid while the array lives.

    Typed memoryviews would triple the time that each stage takes to compile.
    """
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS)
    cdef void* data = buffer.buf
    PyBuffer_Release(&buffer)
    return data


cdef inline Shard view_shard(arrays, int d) except *:
    """Return pointers into a ShardArrays."""
    return Shard(
        d=d,
        start=arrays.start,
        stop=arrays.stop,
        n_vertices=len(arrays.to_lattice) - 1,
        blocks=<uint16_t*>address(arrays.blocks),
        to_lattice=<Vertex*>address(arrays.to_lattice),
    )


cdef inline size_t share(size_t total, size_t index, size_t n_shares) noexcept nogil:
    """Return where one of `n_shares` even shares of `total` starts."""
    return <uint64_t>total * index // n_shares
