"""Building a lattice: boxes, then simplices and vertices, then chains."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.parallel cimport prange
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint16_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from ffccrf._filters.lattice._native cimport (
    BLOCK,
    MAX_DIMENSIONS,
    MAX_WORDS,
    CornerTable,
    Run,
    Shard,
    Vertex,
    Word,
    address,
    find_all,
    insert_missing,
    share,
    view_shard,
)

import numpy as np

from ffccrf._filters.lattice.storage import ChainArrays, ShardArrays, aligned_empty


cdef extern from "chains.hpp" namespace "ffccrf" nogil:
    size_t max_runs(size_t n_vertices)
    ptrdiff_t link_chains(const VertexTable& table, const Word* step, Vertex* members, Run* runs)

cdef extern from "shard.hpp" namespace "ffccrf" nogil:
    bint widen_boxes(const Cloud& cloud, size_t start, size_t stop, double* low, double* high)
    bint fill_shard(const Cloud& cloud, const Frame& frame, CornerTable& table, Shard& shard)

cdef extern from "ordering.hpp" namespace "ffccrf" nogil:
    bint sort_table(VertexTable& table, Word unscramble, Vertex* numbers)
    bint sort_shard(const Shard& shard, const Vertex* numbers)

cdef enum:
    # Several shards let a lattice that was built on one thread be applied on more.
    MAX_SHARD_ROWS = 1 << 18

# One thread's part of the build.
cdef struct Lane:
    size_t start
    size_t stop
    uint16_t* blocks
    VertexTable* table
    Vertex* numbers  # For one shard after another, its vertices' numbers in the table.
    Shard* shards
    size_t n_shards

cdef Word[MAX_WORDS] NO_STEP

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


cdef bint absorb(
    VertexTable* table, const Word* keys, size_t count, Vertex* numbers, int n_threads
) noexcept nogil:
    """Add keys to a table and write their numbers. Return false if memory runs out."""
    cdef size_t index, start, n_missing = 0
    cdef int piece
    for piece in prange(n_threads, num_threads=n_threads, schedule="static"):
        start = share(count, piece, n_threads)
        find_all(
            table[0],
            keys + start * table.n_words,
            share(count, piece + 1, n_threads) - start,
            NO_STEP,
            numbers + start,
        )
    for index in range(count):
        n_missing += numbers[index] == 0
    if not table.reserve(n_missing):
        return False
    insert_missing(table[0], keys, count, NO_STEP, NULL, numbers)
    return True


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
        require(absorb(&self.table, <Word*>address(keys), len(keys), <Vertex*>address(numbers), 1))

    def merge(self, Vertices other, int n_threads):
        """Add the vertices of `other`, and return the number that each of them has here."""
        numbers = np.zeros(other.table.size + 1, np.uint32)
        cdef Vertex* found = <Vertex*>address(numbers)
        cdef bint done
        with nogil:
            done = absorb(&self.table, other.table.key(1), other.table.size, found + 1, n_threads)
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
    cdef size_t n_points = points.cloud.n_points
    cdef int piece, n_failures = 0
    # The spare rows keep two threads' boxes off one cache line.
    shape = (n_threads, n_groups + 16 * (n_threads > 1), points.cloud.d)
    lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
    cdef size_t size = lows.size // n_threads
    cdef double* low = <double*>address(lows)
    cdef double* high = <double*>address(highs)
    for piece in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        n_failures += not widen_boxes(
            points.cloud,
            share(n_points, piece, n_threads),
            share(n_points, piece + 1, n_threads),
            low + piece * size,
            high + piece * size,
        )
    if n_failures:
        return None
    return lows.min(axis=0)[:n_groups], highs.max(axis=0)[:n_groups]


cdef bint fill_lane(const Cloud& cloud, const Frame& frame, Lane* lane) noexcept nogil:
    """Cut a lane's rows into shards and gather their vertices. Return false if memory runs out."""
    cdef CornerTable corners
    cdef Shard* shard
    cdef Vertex* numbers = lane.numbers
    cdef size_t start = lane.start
    corners.n_words = frame.n_words
    while start < lane.stop:
        shard = &lane.shards[lane.n_shards]
        shard.d = cloud.d
        shard.start = start
        shard.stop = min(lane.stop, start + MAX_SHARD_ROWS)
        shard.blocks = lane.blocks + (start - lane.start) * (2 * cloud.d + 1)
        corners.clear()
        if not fill_shard(cloud, frame, corners, shard[0]):
            return False
        numbers[0] = 0
        if not absorb(lane.table, corners.key(1), corners.size, numbers + 1, 1):
            return False
        numbers += shard.n_vertices + 1
        start = shard.stop
        lane.n_shards += 1
    return True


def locate_points(Columns points, frame, int n_threads):
    """Find each point's simplex. Return the vertices, and the shards in order of their rows."""
    cdef Frame frame_view = view_frame(frame)
    cdef size_t position, n_points = points.cloud.n_points
    cdef int d = points.cloud.d, index, n_failures = 0
    cdef vector[Lane] lanes = vector[Lane](n_threads)
    cdef Lane* lane
    cdef Shard shard

    storage = []
    for index in range(n_threads):
        lane = &lanes[index]
        lane.start = share(n_points, index, n_threads)
        lane.stop = share(n_points, index + 1, n_threads)
        n_blocks = (lane.stop - lane.start + BLOCK - 1) // BLOCK
        vertices = Vertices(frame_view.n_words)
        blocks = aligned_empty((n_blocks, 2 * d + 1, BLOCK), np.uint16)
        # These two are sized for the worst case. Pages that are never written take no memory.
        numbers = np.empty((n_blocks + 1) * ((d + 1) * BLOCK + 1), np.uint32)
        records = np.empty((n_blocks + 1) * sizeof(Shard), np.uint8)
        lane.table = &(<Vertices>vertices).table
        lane.blocks = <uint16_t*>address(blocks)
        lane.numbers = <Vertex*>address(numbers)
        lane.shards = <Shard*>address(records)
        storage.append((vertices, blocks, numbers, records))

    for index in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        n_failures += not fill_lane(points.cloud, frame_view, &lanes[index])
    require(n_failures == 0)

    all_vertices = storage[0][0]
    shards = []
    for index, (vertices, blocks, numbers, _) in enumerate(storage):
        renumbering = all_vertices.merge(vertices, n_threads) if index else None
        for position in range(lanes[index].n_shards):
            shard = lanes[index].shards[position]
            n_blocks = (shard.stop - shard.start + BLOCK - 1) // BLOCK
            own = numbers[:shard.n_vertices + 1]
            to_lattice = renumbering.take(own) if index else own.copy()
            shards.append(ShardArrays(shard.start, shard.stop, blocks[:n_blocks], to_lattice))
            blocks, numbers = blocks[n_blocks:], numbers[len(own):]
    return all_vertices, shards


def sort_vertices(Vertices vertices, list shards, int d, Word unscramble, int n_threads):
    """Renumber, in place, the lattice's and each shard's vertices by their coordinates."""
    cdef vector[Shard] views
    cdef int index, n_failures = 0
    for arrays in shards:
        views.push_back(view_shard(arrays, d))
    storage = np.empty(len(vertices) + 1, np.uint32)
    cdef Vertex* numbers = <Vertex*>address(storage)
    with nogil:
        if sort_table(vertices.table, unscramble, numbers):
            for index in prange(<int>views.size(), num_threads=n_threads, schedule="dynamic"):
                n_failures += not sort_shard(views[index], numbers)
        else:
            n_failures = 1
    require(n_failures == 0)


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
    for axis in prange(n_axes, nogil=True, num_threads=n_threads, schedule="dynamic"):
        n_runs[axis] = link_chains(
            vertices.table,
            step + axis * vertices.table.n_words,
            members + axis * n_vertices,
            runs + axis * run_limit,
        )

    chains = []
    for axis in range(n_axes):
        require(n_runs[axis] >= 0)
        n_members = runs[axis * run_limit + n_runs[axis] - 1].stop if n_runs[axis] else 0
        chains.append(ChainArrays(all_members[axis, :n_members], all_runs[axis, :n_runs[axis]]))
    return chains
