"""One pass of the filter: splat, blur in both orders, slice."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy, memset

from ffccrf._filters.lattice._native cimport ONE, Chains, Shard, Vertex, address, share
from ffccrf._filters.lattice._plan cimport Handovers, Plan
from ffccrf._support.threads cimport Team, team_of

import numpy as np


cdef extern from "splat.hpp" namespace "ffccrf" nogil:
    void splat(const Shard&, const Signal& values, const Handovers&, double* scratch, void* sums)

cdef extern from "slice.hpp" namespace "ffccrf" nogil:
    void slice(const Shard&, const void* sums, const Signal& out, bint add)

cdef extern from "blur.hpp" namespace "ffccrf" nogil:
    Planes planes_of(void* data, Layout, size_t n_rows, bint split)
    void blur(const Chains&, size_t piece, size_t n_pieces, void* sums, Layout)
    void add_vertices(const void* source, size_t start, size_t stop, void* target, Layout)
    void add_to_lattice(const Vertex*, size_t start, size_t stop, void* own, const Planes&)
    void copy_from_lattice(const Vertex*, size_t stop, const Planes&, void* own)

cdef enum:
    # Channels go in batches small enough for the vertices to stay in a core's cache,
    BATCH_BYTES = 1 << 19
    # but each batch walks the caller's rows again, so many rows justify more room on the vertices.
    BATCH_BYTES_PER_POINT = 16
    # These bound a vertex's bytes in a batch. Halving one gives the other, through whole packs.
    MIN_BATCH = 96
    MAX_BATCH = 384
    # Fewer bytes of vertices than this are not worth waking a thread for.
    BYTES_PER_THREAD = 1 << 16
    # The blur goes backwards in strides of this many bytes, and forwards within each.
    STRIDE_BYTES = 1 << 19


@cython.final
@cython.auto_pickle(False)
cdef class Pass:
    """The stages of a product, over memory borrowed from the plan until `finish`."""

    def __cinit__(self, Plan plan, bint is_double, size_t vertex_bytes):
        self.plan = plan
        self.is_double = is_double
        self.team = team_of(plan.thread_count())
        self.space = plan.borrow_workspace(vertex_bytes, is_double)

    cdef finish(self):
        self.plan.workspaces.append(self.space)

    cdef Team team_for(self, size_t n_bytes) noexcept nogil:
        return self.team.at_most(n_bytes // BYTES_PER_THREAD)

    cdef void splat(self, Signal& values) noexcept nogil:
        """Leave the sums of the values on the vertices in `self.sums`."""
        self.signal = &values
        if self.plan.shards.size() == 1:
            self.splat_shard(0, 0, self.space.falling)
        elif self.team.size > 1:
            self.team.run(self.team.size, splat_task, <void*>self)
        self.gather(values.layout(), self.team.size == 1)

    cdef void gather(self, Layout layout, bint splats) noexcept nogil:
        """Add up the shards' sums in `self.sums`. If it `splats`, they are yet to be made."""
        cdef size_t index
        cdef bint is_lone = self.plan.shards.size() == 1
        # A lone shard has the lattice's own vertices, in one plane, and left them in `falling`.
        if is_lone:
            self.space.rising, self.space.falling = self.space.falling, self.space.rising
        self.sums = planes_of(self.space.rising, layout, self.plan.n_vertices + 1, not is_lone)
        if is_lone:
            return
        memset(self.space.rising, 0, (self.plan.n_vertices + 1) * layout.bytes())
        # One shard after another, so that the sums are the same in every run.
        for index in range(self.plan.shards.size()):
            self.shard = index
            # A lone thread goes shard by shard, in one buffer that stays in its cache.
            self.local = self.space.local[0 if splats else index]
            if splats:
                self.splat_shard(index, 0, self.local)
            self.n_pieces = self.team_for(
                (self.plan.shards[index].n_vertices + 1) * layout.bytes()
            ).size
            self.team.run(self.n_pieces, merge_task, <void*>self)

    cdef void splat_part(self, int part) noexcept nogil:
        cdef size_t index, first = self.plan.first_shard(part, self.team.size)
        for index in range(first, self.plan.first_shard(part + 1, self.team.size)):
            self.splat_shard(index, first, self.space.local[index])

    cdef void splat_shard(self, size_t index, size_t first_of_part, void* sums) noexcept nogil:
        cdef Handovers handovers = Handovers(NULL, 0, 0)
        cdef double* scratch = NULL
        if not self.is_double:
            handovers = self.plan.handovers[index]
            scratch = self.space.totals[first_of_part]
        splat(self.plan.shards[index], self.signal[0], handovers, scratch, sums)

    cdef void merge_piece(self, size_t piece) noexcept nogil:
        """Add some of the current shard's sums to the lattice's."""
        cdef const Shard* shard = &self.plan.shards[self.shard]
        cdef size_t start = share(shard.n_vertices + 1, piece, self.n_pieces)
        cdef size_t stop = share(shard.n_vertices + 1, piece + 1, self.n_pieces)
        add_to_lattice(shard.to_lattice, start, stop, self.local, self.sums)

    cdef void blur(self) noexcept nogil:
        cdef size_t index
        for index in range(self.sums.n_planes):
            self.plane = self.sums.plane(index)
            self.blur_plane()

    cdef void blur_plane(self) noexcept nogil:
        """Blur along the axes in rising and in falling order, and add the two.

        Only their sum is symmetric.
        """
        cdef Team team = self.team_for(self.sums.plane_bytes())
        self.n_pieces = max(1, team.size // 2)
        memcpy(self.space.falling, self.plane, self.sums.plane_bytes())
        # Threads that share an order must wait for each other after every stage.
        self.first_stage = 0
        while self.first_stage <= self.plan.d:
            self.last_stage = self.plan.d if self.n_pieces == 1 else self.first_stage
            team.run(2 * self.n_pieces, blur_task, <void*>self)
            self.first_stage = self.last_stage + 1
        self.n_pieces = team.size
        team.run(self.n_pieces, join_task, <void*>self)

    cdef void blur_piece(self, int task) noexcept nogil:
        """Do one task of the current stages: the first `n_pieces` are the rising order's."""
        cdef int stage, axis, n_pieces = self.n_pieces
        cdef void* sums = self.plane if task < n_pieces else self.space.falling
        cdef size_t done, last, n_strides
        for stage in range(self.first_stage, self.last_stage + 1):
            axis = stage if task < n_pieces else self.plan.d - stage
            # Every other stage goes backwards, to start on what the last one left in the cache.
            n_strides = 1
            if stage % 2 == 0:
                n_strides += self.sums.plane_bytes() // (n_pieces * STRIDE_BYTES)
            last = (task % n_pieces + 1) * n_strides - 1
            for done in range(n_strides):
                blur(
                    self.plan.chains[axis], last - done, n_pieces * n_strides, sums,
                    self.sums.layout,
                )

    cdef void join_piece(self, size_t piece) noexcept nogil:
        """Add some of the falling order's sums to the rising order's."""
        cdef size_t start = share(self.sums.n_rows, piece, self.n_pieces)
        cdef size_t stop = share(self.sums.n_rows, piece + 1, self.n_pieces)
        add_vertices(self.space.falling, start, stop, self.plane, self.sums.layout)

    cdef void slice(self, Signal& out, bint add) noexcept nogil:
        """Interpolate `self.sums` at the points, and add or write that to `out`."""
        self.signal, self.adds = &out, add
        self.team.run(self.team.size, slice_task, <void*>self)

    cdef void slice_part(self, int part) noexcept nogil:
        cdef size_t index, first = self.plan.first_shard(part, self.team.size)
        cdef const Shard* shard
        cdef void* sums = self.space.rising
        for index in range(first, self.plan.first_shard(part + 1, self.team.size)):
            shard = &self.plan.shards[index]
            if self.plan.shards.size() > 1:
                sums = self.space.local[first]
                copy_from_lattice(shard.to_lattice, shard.n_vertices + 1, self.sums, sums)
            slice(shard[0], sums, self.signal[0], self.adds)


cdef void splat_task(void* stages, size_t task, int lane) noexcept nogil:
    (<Pass>stages).splat_part(task)


cdef void merge_task(void* stages, size_t task, int lane) noexcept nogil:
    (<Pass>stages).merge_piece(task)


cdef void blur_task(void* stages, size_t task, int lane) noexcept nogil:
    (<Pass>stages).blur_piece(task)


cdef void join_task(void* stages, size_t task, int lane) noexcept nogil:
    (<Pass>stages).join_piece(task)


cdef void slice_task(void* stages, size_t task, int lane) noexcept nogil:
    (<Pass>stages).slice_part(task)


cdef Signal view_signal(array, size_t n_points, int flags) except *:
    """Return a pointer into a C-ordered array of floats, valid while the array lives."""
    cdef Py_buffer buffer
    cdef Signal signal
    if array.dtype not in (np.float32, np.float64) or array.ndim > 2 or len(array) != n_points:
        raise ValueError(f"Expected {n_points} rows of floats, not {array.shape} {array.dtype}.")
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS | flags)
    signal.data = buffer.buf
    signal.is_double = buffer.itemsize == sizeof(double)
    signal.stride = signal.n_channels = buffer.shape[1] if buffer.ndim == 2 else 1
    signal.first_channel = 0
    signal.scale = NULL
    signal.factor = 1.0 / ONE
    PyBuffer_Release(&buffer)
    return signal


cdef Signal view_alike(array, Signal& model, size_t n_points, int flags) except *:
    cdef Signal signal = view_signal(array, n_points, flags)
    if signal.stride != model.stride or signal.is_double != model.is_double:
        raise ValueError("The arrays of a product must have matching shapes and types.")
    return signal


cdef const double* view_row_factors(array, size_t n_points) except? NULL:
    if array is None:
        return NULL
    cdef Signal factors = view_signal(array, n_points, 0)
    if factors.stride != 1 or not factors.is_double:
        raise ValueError("The rows' factors must be a vector of float64.")
    return <double*>factors.data


cdef size_t batch_size(Plan plan, Signal& values):
    """Return how many channels go through the lattice at a time."""
    cdef size_t room = max(<size_t>BATCH_BYTES, BATCH_BYTES_PER_POINT * plan.n_points)
    cdef size_t n_bytes = MAX_BATCH
    while n_bytes > MIN_BATCH and n_bytes * plan.n_vertices > room:
        n_bytes //= 2
    return min(n_bytes // (sizeof(double) if values.is_double else sizeof(float)), values.stride)


def apply(Plan plan, values, out, double factor, scale, bint add):
    """Add or write ``factor * S K S values`` to `out`, where S is `scale` or the identity."""
    cdef Signal source = view_signal(values, plan.n_points, 0)
    cdef Signal target = view_alike(out, source, plan.n_points, PyBUF_WRITABLE)
    source.scale = target.scale = view_row_factors(scale, plan.n_points)
    target.factor *= factor * plan.gain / 2
    cdef size_t batch = batch_size(plan, source)
    source.n_channels = batch
    cdef Pass stages = Pass(plan, source.is_double, source.layout().bytes())
    with nogil:
        while source.first_channel < source.stride:
            source.n_channels = min(batch, source.stride - source.first_channel)
            target.n_channels = source.n_channels
            stages.splat(source)
            stages.blur()
            stages.slice(target, add)
            source.first_channel += batch
            target.first_channel += batch
    stages.finish()


def splat_values(Plan plan, values):
    """Return the (n_vertices + 1, c) sums of (n, c) values on the vertices."""
    cdef Signal source = view_signal(values, plan.n_points, 0)
    cdef size_t first, batch = batch_size(plan, source)
    source.n_channels = batch
    cdef Pass stages = Pass(plan, source.is_double, source.layout().bytes())
    sums = np.empty((plan.n_vertices + 1, source.stride), values.dtype)
    while source.first_channel < source.stride:
        first = source.first_channel
        source.n_channels = min(batch, source.stride - first)
        with nogil:
            stages.splat(source)
        shape = (stages.sums.n_planes, len(sums), stages.sums.layout.width)
        offset = <char*>stages.space.rising - <char*>address(stages.space.memory)
        planes = np.ndarray(shape, sums.dtype, stages.space.memory, offset)
        sums[:, first:first + batch] = np.hstack(planes)[:, :source.n_channels]
        source.first_channel += batch
    return sums


def slice_values(Plan plan, const double[::1] sums, out):
    """Write to the vector `out` what its points read from n_vertices + 1 values on the vertices."""
    cdef Signal target = view_signal(out, plan.n_points, PyBUF_WRITABLE)
    if target.stride != 1 or not target.is_double or <size_t>len(sums) != plan.n_vertices + 1:
        raise ValueError("Expected a float64 for each point, and one more than for each vertex.")
    cdef Pass stages = Pass(plan, True, sizeof(double))
    with nogil:
        stages.sums = planes_of(stages.space.rising, target.layout(), plan.n_vertices + 1, False)
        memcpy(stages.space.rising, &sums[0], stages.sums.plane_bytes())
        stages.slice(target, False)
    stages.finish()
