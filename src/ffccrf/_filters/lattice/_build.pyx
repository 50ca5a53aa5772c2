"""Building a lattice: boxes, then simplices and vertices, then chains."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint16_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from ffccrf._filters.lattice._native cimport (
    BLOCK,
    MAX_DIMENSIONS,
    Run,
    Shard,
    Vertex,
    Word,
    address,
    share,
    view_shard,
)
from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._filters.lattice.storage import ChainArrays, ShardArrays, aligned_empty


cdef extern from "build.hpp" namespace "ffccrf" nogil:
    cdef struct Part:
        size_t start
        size_t stop
        uint16_t* blocks
        VertexTable* table
        Vertex* numbers
        Shard* shards
        size_t n_shards

    size_t max_runs(size_t n_vertices)
    bint absorb(Team, VertexTable&, const Word* keys, size_t count, Vertex* numbers)
    bint widen_all_boxes(Team, const Cloud&, size_t stride, double* low, double* high)
    bint fill_parts(Team, const Cloud&, const Frame&, Part* parts)
    bint sort_table(VertexTable&, Word unscramble, Vertex* numbers)
    bint sort_shards(Team, const Shard* shards, size_t n_shards, const Vertex* numbers)
    bint link_axes(
        Team, const VertexTable&, const Word* steps, int n_axes, Vertex*, Run*, ptrdiff_t* n_runs
    )

DIMENSION_LIMIT = MAX_DIMENSIONS


cdef int require(bint allocated) except -1:
    if not allocated:
        raise MemoryError(
            "Not enough memory for the lattice's vertices. Use fewer points or dimensions."
        )
    return 0


@cython.auto_pickle(False)
cdef class Columns:
    """Pointers into aligned float columns of equal length, and into their group codes."""

    def __init__(self, columns, groups):
        cdef Py_buffer buffer
        cdef int j
        self.arrays = [columns, groups]
        self.cloud.n_points = len(columns[0])
        self.cloud.d = len(columns)
        for j in range(self.cloud.d):
            PyObject_GetBuffer(columns[j], &buffer, PyBUF_STRIDES)
            self.cloud.columns[j].data = <const char*>buffer.buf
            self.cloud.columns[j].stride = buffer.strides[0]
            self.cloud.columns[j].is_double = buffer.itemsize == sizeof(double)
            PyBuffer_Release(&buffer)
        if groups is not None:
            self.cloud.groups = <const ptrdiff_t*>address(groups)


cdef class Vertices:
    """A set of vertices, numbered from 1 and found by their keys."""

    def __cinit__(self, int n_words):
        self.table.n_words = n_words
        require(self.table.reserve(0))

    def __len__(self):
        return self.table.size

    def __reduce__(self):
        keys = np.empty((self.table.size, self.table.n_words), np.uint64)
        memcpy(address(keys), self.table.key(1), keys.nbytes)
        return Vertices, (self.table.n_words,), (keys,)

    def __setstate__(self, state):
        (keys,) = state
        numbers = np.empty(len(keys), np.uint32)
        cdef Vertex* found = <Vertex*>address(numbers)
        require(absorb(team_of(1), self.table, <Word*>address(keys), len(keys), found))

    def merge(self, Vertices other, int n_threads):
        """Add the vertices of `other`, and return the number that each of them has here."""
        numbers = np.zeros(other.table.size + 1, np.uint32)
        cdef Vertex* found = <Vertex*>address(numbers)
        cdef Team team = team_of(n_threads)
        cdef bint done
        with nogil:
            done = absorb(team, self.table, other.table.key(1), other.table.size, found + 1)
        require(done)
        return numbers

    def reserve(self, size_t extra):
        """Make room for `extra` more vertices."""
        cdef bint done
        with nogil:
            done = self.table.reserve(extra)
        require(done)


cdef Frame view_frame(frame) except *:
    """Return pointers into a frame's arrays, valid while the frame lives."""
    return Frame(
        centres=<double*>address(frame.centres),
        factors=<double*>address(frame.factors),
        reach=<double*>address(frame.reach),
        steps=<Word*>address(frame.steps),
        group_step=<Word*>address(frame.group_step),
        origin=<Word*>address(frame.origin),
        n_words=len(frame.origin),
    )


def bounding_boxes(Columns points, size_t n_groups, int n_threads):
    """Return each group's lowest and highest coordinates, or None if there is a NaN."""
    cdef bint valid
    # The spare rows keep two threads' boxes off one cache line.
    shape = (n_threads, n_groups + 16 * (n_threads > 1), points.cloud.d)
    lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
    cdef size_t size = lows.size // n_threads
    cdef double* low = <double*>address(lows)
    cdef double* high = <double*>address(highs)
    with nogil:
        valid = widen_all_boxes(team_of(n_threads), points.cloud, size, low, high)
    if not valid:
        return None
    return lows.min(axis=0)[:n_groups], highs.max(axis=0)[:n_groups]


def locate_points(Columns points, frame, int n_threads):
    """Find each point's simplex. Return the vertices, and the shards in order of their rows."""
    cdef Frame frame_view = view_frame(frame)
    cdef size_t position, n_points = points.cloud.n_points
    cdef int d = points.cloud.d, index
    cdef bint done
    cdef vector[Part] parts = vector[Part](n_threads)
    cdef Part* part
    cdef Shard shard

    storage = []
    for index in range(n_threads):
        part = &parts[index]
        part.start = share(n_points, index, n_threads)
        part.stop = share(n_points, index + 1, n_threads)
        n_blocks = (part.stop - part.start + BLOCK - 1) // BLOCK
        vertices = Vertices(frame_view.n_words)
        blocks = aligned_empty((n_blocks, 2 * d + 1, BLOCK), np.uint16)
        # These two are sized for the worst case. Pages that are never written take no memory.
        numbers = np.empty((n_blocks + 1) * ((d + 1) * BLOCK + 1), np.uint32)
        records = np.empty((n_blocks + 1) * sizeof(Shard), np.uint8)
        part.table = &(<Vertices>vertices).table
        part.blocks = <uint16_t*>address(blocks)
        part.numbers = <Vertex*>address(numbers)
        part.shards = <Shard*>address(records)
        storage.append((vertices, blocks, numbers, records))

    with nogil:
        done = fill_parts(team_of(n_threads), points.cloud, frame_view, parts.data())
    require(done)

    all_vertices = storage[0][0]
    shards = []
    for index, (vertices, blocks, numbers, _) in enumerate(storage):
        renumbering = all_vertices.merge(vertices, n_threads) if index else None
        for position in range(parts[index].n_shards):
            shard = parts[index].shards[position]
            n_blocks = (shard.stop - shard.start + BLOCK - 1) // BLOCK
            own = numbers[:shard.n_vertices + 1]
            to_lattice = renumbering.take(own) if index else own.copy()
            shards.append(ShardArrays(shard.start, shard.stop, blocks[:n_blocks], to_lattice))
            blocks, numbers = blocks[n_blocks:], numbers[len(own):]
    return all_vertices, shards


def sort_vertices(Vertices vertices, list shards, int d, Word unscramble, int n_threads):
    """Renumber, in place, the lattice's and each shard's vertices by their coordinates."""
    cdef vector[Shard] views
    cdef bint done
    for arrays in shards:
        views.push_back(view_shard(arrays, d))
    storage = np.empty(len(vertices) + 1, np.uint32)
    cdef Vertex* numbers = <Vertex*>address(storage)
    with nogil:
        done = sort_table(vertices.table, unscramble, numbers) and sort_shards(
            team_of(n_threads), views.data(), views.size(), numbers
        )
    require(done)


def link_vertices(Vertices vertices, steps, int n_threads):
    """Return the chains of vertices along each of `steps`."""
    cdef int axis, n_axes = len(steps)
    cdef size_t n_vertices = vertices.table.size, run_limit = max_runs(n_vertices)
    cdef ptrdiff_t[MAX_DIMENSIONS + 1] n_runs
    all_members = aligned_empty((n_axes, n_vertices), np.uint32)
    all_runs = np.empty((n_axes, run_limit, sizeof(Run) // sizeof(Vertex)), np.uint32)
    cdef const Word* step = <Word*>address(steps)
    cdef Vertex* members = <Vertex*>address(all_members)
    cdef Run* runs = <Run*>address(all_runs)
    cdef bint done
    with nogil:
        done = link_axes(team_of(n_threads), vertices.table, step, n_axes, members, runs, n_runs)
    require(done)

    chains = []
    for axis in range(n_axes):
        n_members = runs[axis * run_limit + n_runs[axis] - 1].stop if n_runs[axis] else 0
        chains.append(ChainArrays(all_members[axis, :n_members], all_runs[axis, :n_runs[axis]]))
    return chains
