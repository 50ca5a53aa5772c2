"""One pass of the filter: splat, blur in both orders, slice."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cython.parallel cimport prange
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ffccrf._filters.lattice._native cimport ONE, Chains, Shard, Vertex, address, share
from ffccrf._filters.lattice._plan cimport Plan

import numpy as np

from ffccrf._filters.lattice.storage import aligned_empty


cdef extern from "splat.hpp" namespace "ffccrf" nogil:
    enum:
        PACK

    cdef struct Signal:
        void* data
        bint is_double
        size_t stride
        size_t first_channel
        size_t n_channels
        const double* scale
        double factor

    size_t padded_width(size_t n_channels)
    void splat(const Shard& shard, const Signal& values, double* vertices)

cdef extern from "slice.hpp" namespace "ffccrf" nogil:
    void slice(const Shard& shard, const double* vertices, const Signal& out, bint add)

cdef extern from "blur.hpp" namespace "ffccrf" nogil:
    void blur(const Chains& chains, size_t piece, size_t n_pieces, double* values, size_t width)
    void add_values(const double* source, size_t start, size_t stop, double* target)
    void add_to_lattice(
        const Vertex* to_lattice,
        size_t start,
        size_t stop,
        const double* local,
        double* lattice,
        size_t width,
    )
    void copy_from_lattice(
        const Vertex* to_lattice, size_t stop, const double* lattice, double* local, size_t width
    )

cdef enum:
    # Channels go in batches small enough for the vertices to stay in a core's cache.
    BATCH_DOUBLES = 1 << 16
    MAX_BATCH = 64
    # Fewer vertex values than this are not worth waking a thread for.
    VALUES_PER_THREAD = 1 << 13


cdef class Workspace:
    """The values on the vertices: a copy for each order of the blur, and one for each shard."""

    cdef size_t width
    cdef object memory
    cdef double* rising
    cdef double* falling
    cdef vector[double*] local

    def __cinit__(self, Plan plan, size_t width):
        sizes = [plan.n_vertices] * 2
        if plan.shards.size() > 1:
            largest = max([plan.shards[index].n_vertices for index in range(plan.shards.size())])
            sizes += [largest] * plan.shards.size()
        # Whole cache lines, with a gap so that one thread's prefetches leave another's alone.
        starts = np.cumsum([0] + [((size + 1) * width // PACK + 16) * PACK for size in sizes])
        self.width = width
        self.memory = aligned_empty((starts[len(sizes)],), np.float64)
        self.rising = <double*>address(self.memory)
        self.falling = self.rising + <size_t>starts[1]
        for index in range(2, len(sizes)):
            self.local.push_back(self.rising + <size_t>starts[index])


cdef Workspace borrow_workspace(Plan plan, size_t width):
    """Reuse memory, whose first touch is slow. Calls from several threads each get their own."""
    cdef Workspace space
    try:
        space = plan.workspaces.pop()
    except IndexError:
        return Workspace(plan, width)
    return space if space.width >= width else Workspace(plan, width)


cdef void splat_shard(
    const Shard& shard, const Signal& values, double* local, size_t width
) noexcept nogil:
    memset(local, 0, (shard.n_vertices + 1) * width * sizeof(double))
    splat(shard, values, local)


cdef void splat_shards(
    Plan plan, const Signal& values, Workspace space, size_t width, int n_threads
) noexcept nogil:
    """Leave the sums of the values on the vertices in `space.rising`."""
    cdef int lane, piece, n_pieces
    cdef size_t index, size
    cdef double* local
    if plan.shards.size() == 1:
        splat_shard(plan.shards[0], values, space.rising, width)
        return
    if n_threads > 1:
        for lane in prange(n_threads, num_threads=n_threads, schedule="static"):
            for index in range(
                plan.first_shard(lane, n_threads), plan.first_shard(lane + 1, n_threads)
            ):
                splat_shard(plan.shards[index], values, space.local[index], width)
    memset(space.rising, 0, (plan.n_vertices + 1) * width * sizeof(double))
    # One shard after another, so that the sums are the same in every run.
    for index in range(plan.shards.size()):
        # A lone thread goes shard by shard, in one buffer that stays in its cache.
        local = space.local[index if n_threads > 1 else 0]
        if n_threads == 1:
            splat_shard(plan.shards[index], values, local, width)
        size = plan.shards[index].n_vertices + 1
        n_pieces = threads_worth_waking(size * width, n_threads)
        for piece in prange(n_pieces, num_threads=n_pieces, schedule="static"):
            add_to_lattice(
                plan.shards[index].to_lattice,
                share(size, piece, n_pieces),
                share(size, piece + 1, n_pieces),
                local,
                space.rising,
                width,
            )


cdef void blur_both_orders(Plan plan, Workspace space, size_t width, int n_threads) noexcept nogil:
    """Blur `space.rising` along the axes in rising and in falling order, and add the two.

    Only their sum is symmetric.
    """
    cdef size_t start, size = (plan.n_vertices + 1) * width
    cdef int stage, task
    n_threads = threads_worth_waking(size, n_threads)
    cdef int n_pieces = max(1, n_threads // 2)
    memcpy(space.falling, space.rising, size * sizeof(double))
    if n_pieces == 1:
        for task in prange(2, num_threads=n_threads, schedule="static"):
            for stage in range(plan.d + 1):
                blur_piece(plan, space, width, stage, task, 1)
    else:
        for stage in range(plan.d + 1):
            for task in prange(2 * n_pieces, num_threads=n_threads, schedule="static"):
                blur_piece(plan, space, width, stage, task, n_pieces)
    for task in prange(n_threads, num_threads=n_threads, schedule="static"):
        start = share(size, task, n_threads)
        add_values(space.falling, start, share(size, task + 1, n_threads), space.rising)


cdef inline void blur_piece(
    Plan plan, Workspace space, size_t width, int stage, int task, int n_pieces
) noexcept nogil:
    if task < n_pieces:
        blur(plan.chains[stage], task, n_pieces, space.rising, width)
    else:
        blur(plan.chains[plan.d - stage], task - n_pieces, n_pieces, space.falling, width)


cdef void slice_shards(
    Plan plan, Workspace space, size_t width, const Signal& out, bint add, int n_threads
) noexcept nogil:
    """Interpolate `space.rising` at the points."""
    cdef int lane
    cdef size_t index, first
    cdef const Shard* shard
    if plan.shards.size() == 1:
        slice(plan.shards[0], space.rising, out, add)
        return
    for lane in prange(n_threads, num_threads=n_threads, schedule="static"):
        first = plan.first_shard(lane, n_threads)
        for index in range(first, plan.first_shard(lane + 1, n_threads)):
            shard = &plan.shards[index]
            copy_from_lattice(
                shard.to_lattice, shard.n_vertices + 1, space.rising, space.local[first], width
            )
            slice(shard[0], space.local[first], out, add)


cdef inline int threads_worth_waking(size_t n_values, int n_threads) noexcept nogil:
    return max(1, <int>min(<size_t>n_threads, n_values // VALUES_PER_THREAD))


cdef Signal view_signal(array, size_t n_points, int flags) except *:
    """Return a pointer into a C-ordered array of floats, valid while the array lives."""
    cdef Py_buffer buffer
    cdef Signal signal
    if array.dtype.char not in "fd" or array.ndim > 2 or <size_t>len(array) != n_points:
        raise ValueError(f"Expected {n_points} rows of floats, not {array.shape} {array.dtype}.")
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS | flags)
    signal.data = buffer.buf
    signal.is_double = buffer.itemsize == sizeof(double)
    signal.stride = signal.n_channels = buffer.shape[1] if buffer.ndim == 2 else 1
    signal.first_channel = 0
    signal.scale = NULL
    signal.factor = 1
    PyBuffer_Release(&buffer)
    return signal


def apply(Plan plan, values, out, double factor, scale, bint add):
    """Add or write ``factor * S K S values`` to `out`, where S is `scale` or the identity."""
    cdef Signal source = view_signal(values, plan.n_points, 0)
    cdef Signal target = view_signal(out, plan.n_points, PyBUF_WRITABLE)
    cdef Signal weights
    if source.stride != target.stride:
        raise ValueError("values and out must have matching shapes.")
    if scale is not None:
        weights = view_signal(scale, plan.n_points, 0)
        if weights.stride != 1 or not weights.is_double:
            raise ValueError("scale must be a vector of float64.")
        source.scale = target.scale = <double*>weights.data
    source.factor = 1.0 / ONE
    target.factor = factor * plan.gain / 2 / ONE

    # Each batch walks the caller's rows again, so many rows justify more room on the vertices.
    cdef size_t room = max(<size_t>BATCH_DOUBLES, 2 * plan.n_points)
    cdef size_t width, batch = room // (plan.n_vertices + 1) // PACK * PACK
    batch = min(max(batch, <size_t>PACK), <size_t>MAX_BATCH, source.stride)
    cdef int n_threads = plan.thread_count()
    cdef Workspace space = borrow_workspace(plan, padded_width(batch))
    with nogil:
        while source.first_channel < source.stride:
            source.n_channels = min(batch, source.stride - source.first_channel)
            target.n_channels = source.n_channels
            width = padded_width(source.n_channels)
            splat_shards(plan, source, space, width, n_threads)
            blur_both_orders(plan, space, width, n_threads)
            slice_shards(plan, space, width, target, add, n_threads)
            source.first_channel += batch
            target.first_channel += batch
    plan.workspaces.append(space)


def splat_values(Plan plan, values):
    """Return the (n_vertices + 1, c) sums of (n, c) values on the vertices."""
    cdef Signal source = view_signal(values, plan.n_points, 0)
    cdef size_t width = padded_width(source.n_channels)
    cdef int n_threads = plan.thread_count()
    cdef Workspace space = Workspace(plan, width)
    source.factor = 1.0 / ONE
    if width:
        with nogil:
            splat_shards(plan, source, space, width, n_threads)
    sums = space.memory[:(plan.n_vertices + 1) * width]
    return sums.reshape(plan.n_vertices + 1, width)[:, :source.n_channels].copy()
