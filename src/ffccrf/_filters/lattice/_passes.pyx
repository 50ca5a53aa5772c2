"""One pass of the filter: splat, blur in both orders, slice."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cython.parallel cimport prange
from libc.string cimport memcpy, memset

from ffccrf._filters.lattice._native cimport ONE, Chains, Shard, Vertex, address, share
from ffccrf._filters.lattice._plan cimport Handovers, Plan, Workspace

import numpy as np


cdef extern from "layout.hpp" namespace "ffccrf" nogil:
    enum:
        MAX_CHANNELS

    cdef cppclass Layout:
        size_t width
        size_t bytes()

cdef extern from "splat.hpp" namespace "ffccrf" nogil:
    cdef cppclass Signal:
        void* data
        bint is_double
        size_t stride
        size_t first_channel
        size_t n_channels
        const double* scale
        double factor
        Layout layout()

    void splat(const Shard&, const Signal& values, const Handovers&, double* scratch, void* sums)

cdef extern from "slice.hpp" namespace "ffccrf" nogil:
    void slice(const Shard&, const void* sums, const Signal& out, bint add)

cdef extern from "messages.hpp" namespace "ffccrf" nogil:
    cdef struct Update:
        const void* logits
        const void* beliefs
        const double* self_weights
        double weight
        const void* compatibility
        bint normalize

    void slice_messages(const Shard&, const void* sums, const Signal& out, const Update&)

cdef extern from "blur.hpp" namespace "ffccrf" nogil:
    cdef cppclass Planes:
        Layout layout
        size_t n_planes
        size_t n_rows
        size_t plane_bytes()
        void* plane(size_t index)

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

CLASS_LIMIT = MAX_CHANNELS


cdef class Pass:
    """The stages of a product, over memory borrowed from the plan until `finish`."""

    cdef Plan plan
    cdef Workspace space
    cdef int n_threads
    cdef bint is_double
    cdef Planes sums

    def __cinit__(self, Plan plan, bint is_double, size_t vertex_bytes):
        self.plan = plan
        self.is_double = is_double
        self.n_threads = plan.thread_count()
        self.space = plan.borrow_workspace(vertex_bytes, is_double)

    cdef finish(self):
        self.plan.workspaces.append(self.space)

    cdef int threads_for(self, size_t n_bytes) noexcept nogil:
        return max(1, <int>min(<size_t>self.n_threads, n_bytes // BYTES_PER_THREAD))

    cdef void splat_shard(self, size_t index, Signal& values, int lane, void* sums) noexcept nogil:
        cdef Handovers handovers = Handovers(NULL, 0, 0)
        cdef double* scratch = NULL
        if not self.is_double:
            handovers = self.plan.handovers[index]
            scratch = self.space.totals[self.plan.first_shard(lane, self.n_threads)]
        splat(self.plan.shards[index], values, handovers, scratch, sums)

    cdef void splat(self, Signal& values) noexcept nogil:
        """Leave the sums of the values on the vertices in `self.sums`."""
        cdef int lane, piece, n_pieces, n_threads = self.n_threads
        cdef size_t index, size
        cdef Layout layout = values.layout()
        cdef void* local
        # A lone shard works on the lattice's own vertices, and so needs them in one plane.
        self.sums = planes_of(
            self.space.rising, layout, self.plan.n_vertices + 1, self.plan.shards.size() > 1
        )
        if self.plan.shards.size() == 1:
            self.splat_shard(0, values, 0, self.space.rising)
            return
        if n_threads > 1:
            for lane in prange(n_threads, num_threads=n_threads, schedule="static"):
                for index in range(
                    self.plan.first_shard(lane, n_threads),
                    self.plan.first_shard(lane + 1, n_threads),
                ):
                    self.splat_shard(index, values, lane, self.space.local[index])
        memset(self.space.rising, 0, (self.plan.n_vertices + 1) * layout.bytes())
        # One shard after another, so that the sums are the same in every run.
        for index in range(self.plan.shards.size()):
            # A lone thread goes shard by shard, in one buffer that stays in its cache.
            local = self.space.local[index if n_threads > 1 else 0]
            if n_threads == 1:
                self.splat_shard(index, values, 0, local)
            size = self.plan.shards[index].n_vertices + 1
            n_pieces = self.threads_for(size * layout.bytes())
            for piece in prange(n_pieces, num_threads=n_pieces, schedule="static"):
                add_to_lattice(
                    self.plan.shards[index].to_lattice,
                    share(size, piece, n_pieces),
                    share(size, piece + 1, n_pieces),
                    local,
                    self.sums,
                )

    cdef void blur(self) noexcept nogil:
        cdef size_t index
        for index in range(self.sums.n_planes):
            self.blur_plane(self.sums.plane(index))

    cdef void blur_plane(self, void* plane) noexcept nogil:
        """Blur along the axes in rising and in falling order, and add the two.

        Only their sum is symmetric.
        """
        cdef size_t start, stop
        cdef int stage, task, n_threads = self.threads_for(self.sums.plane_bytes())
        cdef int n_pieces = max(1, n_threads // 2)
        memcpy(self.space.falling, plane, self.sums.plane_bytes())
        if n_pieces == 1:
            for task in prange(2, num_threads=n_threads, schedule="static"):
                for stage in range(self.plan.d + 1):
                    self.blur_piece(plane, stage, task, 1)
        else:
            for stage in range(self.plan.d + 1):
                for task in prange(2 * n_pieces, num_threads=n_threads, schedule="static"):
                    self.blur_piece(plane, stage, task, n_pieces)
        for task in prange(n_threads, num_threads=n_threads, schedule="static"):
            start = share(self.sums.n_rows, task, n_threads)
            stop = share(self.sums.n_rows, task + 1, n_threads)
            add_vertices(self.space.falling, start, stop, plane, self.sums.layout)

    cdef void blur_piece(self, void* plane, int stage, int task, int n_pieces) noexcept nogil:
        """Do one task of a stage: the first `n_pieces` are the rising order's."""
        cdef int axis = stage if task < n_pieces else self.plan.d - stage
        cdef void* sums = plane if task < n_pieces else self.space.falling
        # Every other stage goes backwards, to start on what the last one left in the cache.
        cdef size_t done, n_strides = 1
        if stage % 2 == 0:
            n_strides += self.sums.plane_bytes() // (n_pieces * STRIDE_BYTES)
        cdef size_t last = (task % n_pieces + 1) * n_strides - 1
        for done in range(n_strides):
            blur(self.plan.chains[axis], last - done, n_pieces * n_strides, sums, self.sums.layout)

    cdef void slice(self, Signal& out, bint add, const Update* update) noexcept nogil:
        """Interpolate `self.sums` at the points, and apply the `update` if there is one."""
        cdef int lane, n_threads = self.n_threads
        cdef size_t index, first
        cdef const Shard* shard
        cdef void* sums
        for lane in prange(n_threads, num_threads=n_threads, schedule="static"):
            first = self.plan.first_shard(lane, n_threads)
            for index in range(first, self.plan.first_shard(lane + 1, n_threads)):
                shard = &self.plan.shards[index]
                sums = self.space.rising
                if self.plan.shards.size() > 1:
                    sums = self.space.local[first]
                    copy_from_lattice(shard.to_lattice, shard.n_vertices + 1, self.sums, sums)
                if update:
                    slice_messages(shard[0], sums, out, update[0])
                else:
                    slice(shard[0], sums, out, add)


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
            stages.slice(target, add, NULL)
            source.first_channel += batch
            target.first_channel += batch
    stages.finish()


def add_messages(Plan plan, beliefs, logits, out, messages, bint normalize):
    """Do what `Filter.add_messages` describes, for 2 to CLASS_LIMIT classes."""
    cdef Signal source = view_signal(beliefs, plan.n_points, 0)
    cdef Signal target = view_alike(out, source, plan.n_points, PyBUF_WRITABLE)
    if not 2 <= source.stride <= MAX_CHANNELS:
        raise ValueError(f"Expected 2 to {MAX_CHANNELS} classes, not {source.stride}.")
    source.scale = target.scale = view_row_factors(messages.scale, plan.n_points)
    target.factor *= messages.weight * plan.gain / 2
    cdef Update update = Update(
        logits=view_alike(logits, source, plan.n_points, 0).data,
        beliefs=source.data,
        self_weights=view_row_factors(messages.self_weights, plan.n_points),
        weight=messages.weight,
        compatibility=NULL,
        normalize=normalize,
    )
    if messages.compatibility is not None:
        table = np.zeros((source.stride, source.layout().width), beliefs.dtype)
        table[:, :source.stride] = messages.compatibility
        update.compatibility = address(table)
    cdef Pass stages = Pass(plan, source.is_double, source.layout().bytes())
    with nogil:
        stages.splat(source)
        stages.blur()
        stages.slice(target, False, &update)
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
        planes = np.ndarray(shape, sums.dtype, stages.space.memory)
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
        stages.slice(target, False, NULL)
    stages.finish()
