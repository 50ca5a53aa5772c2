cimport cython

from ffccrf._filters.lattice._plan cimport Plan, Workspace
from ffccrf._support.threads cimport Team


cdef extern from "layout.hpp" namespace "ffccrf" nogil:
    cdef cppclass Layout:
        size_t width
        size_t bytes()

cdef extern from "signal.hpp" namespace "ffccrf" nogil:
    cdef cppclass Signal:
        void* data
        bint is_double
        size_t stride
        size_t first_channel
        size_t n_channels
        const double* scale
        double factor
        Layout layout()

cdef extern from "blur.hpp" namespace "ffccrf" nogil:
    cdef cppclass Planes:
        Layout layout
        size_t n_planes
        size_t n_rows
        size_t plane_bytes()
        void* plane(size_t index)


@cython.final
cdef class Pass:
    cdef Plan plan
    cdef Workspace space
    cdef Team team
    cdef bint is_double
    cdef Planes sums
    # What the threads of the current stage work on.
    cdef Signal* signal
    cdef size_t shard
    cdef void* local
    cdef void* plane
    cdef int first_stage, last_stage, n_pieces
    cdef bint adds

    cdef finish(self)
    cdef Team team_for(self, size_t n_bytes) noexcept nogil
    cdef void splat(self, Signal& values) noexcept nogil
    cdef void gather(self, Layout layout, bint splats) noexcept nogil
    cdef void splat_part(self, int part) noexcept nogil
    cdef void splat_shard(self, size_t index, size_t first_of_part, void* sums) noexcept nogil
    cdef void merge_piece(self, size_t piece) noexcept nogil
    cdef void blur(self) noexcept nogil
    cdef void blur_plane(self) noexcept nogil
    cdef void blur_piece(self, int task) noexcept nogil
    cdef void join_piece(self, size_t piece) noexcept nogil
    cdef void slice(self, Signal& out, bint add) noexcept nogil
    cdef void slice_part(self, int part) noexcept nogil


cdef Signal view_signal(array, size_t n_points, int flags) except *
cdef Signal view_alike(array, Signal& model, size_t n_points, int flags) except *
cdef const double* view_row_factors(array, size_t n_points) except? NULL
