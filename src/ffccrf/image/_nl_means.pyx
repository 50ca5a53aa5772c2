"""Share the tiles of non-local means among threads."""

from cpython.exc cimport PyErr_CheckSignals
from libcpp cimport bool
from libcpp.atomic cimport atomic

from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "_nl_means_tile.hpp" namespace "ffccrf::nl_means" nogil:
    const Py_ssize_t N_PLANES

    cdef struct Settings:
        Py_ssize_t patch_size, search_radius, stride, plane_size
        float allowance
        bool (*is_interrupted)(void* watch) noexcept nogil
        void* watch

    void denoise_tile(
        Settings settings,
        const float* source,
        Py_ssize_t source_stride,
        Py_ssize_t height,
        Py_ssize_t width,
        float* work,
        float* target,
        Py_ssize_t target_stride,
    ) noexcept


# A tile's work arrays stay in the second-level cache.
cdef enum:
    MAX_TILE_HEIGHT = 64
    MAX_TILE_WIDTH = 256
    # Some tens of milliseconds of work: taking the GIL may mean a wait for another Python thread.
    TERMS_PER_SIGNAL_CHECK = 1 << 27


cdef class SignalWatch:
    """Runs Python's signal handlers on the calling thread, and tells all threads if one raised."""

    cdef Py_ssize_t terms_per_offset, unchecked_terms
    cdef atomic[bool] raised
    cdef object error

    def __cinit__(self, Py_ssize_t terms_per_offset):
        self.terms_per_offset = terms_per_offset
        self.raised.store(False)

    cdef bool count_offset(self) noexcept nogil:
        self.unchecked_terms += self.terms_per_offset
        if self.unchecked_terms >= TERMS_PER_SIGNAL_CHECK:
            self.check()
        return self.raised.load()

    cdef void check(self) noexcept with gil:
        self.unchecked_terms = 0
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.error = error
            self.raised.store(True)


cdef bool has_raised(void* watch) noexcept nogil:
    return (<SignalWatch>watch).raised.load()


cdef bool check_signals(void* watch) noexcept nogil:
    return (<SignalWatch>watch).count_offset()


cdef struct Tiling:
    Settings settings
    const float* padded
    float* work
    float* change
    Py_ssize_t height, width, padded_width, tile_height, tile_width, n_across


cdef void run_tile(void* context, size_t task, int lane) noexcept nogil:
    cdef const Tiling* tiling = <Tiling*>context
    cdef Settings settings = tiling.settings
    cdef Py_ssize_t top = <Py_ssize_t>task // tiling.n_across * tiling.tile_height
    cdef Py_ssize_t left = <Py_ssize_t>task % tiling.n_across * tiling.tile_width
    if has_raised(settings.watch):
        return
    # Lane 0 is the calling thread, the only one that can see signals.
    settings.is_interrupted = has_raised
    if lane == 0:
        settings.is_interrupted = check_signals
    denoise_tile(
        settings,
        tiling.padded + top * tiling.padded_width + left,
        tiling.padded_width,
        min(tiling.tile_height, tiling.height - top),
        min(tiling.tile_width, tiling.width - left),
        tiling.work + lane * N_PLANES * settings.plane_size,
        tiling.change + top * tiling.width + left,
        tiling.width,
    )


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept:
    return (a + b - 1) // b


def nl_means_change(
    const float[:, ::1] padded, Py_ssize_t patch_size, Py_ssize_t search_radius, float allowance
):
    """Return what denoising adds to an image, given with `search_radius + patch_size - 1` around.

    A match between two patches weighs `2 ** -max(squared distance - allowance, 0)`.
    """
    cdef:
        Py_ssize_t margin = search_radius + patch_size - 1
        Py_ssize_t height = padded.shape[0] - 2 * margin
        Py_ssize_t width = padded.shape[1] - 2 * margin
        Py_ssize_t n_down = ceil_div(height, MAX_TILE_HEIGHT)
        Py_ssize_t n_across = ceil_div(width, MAX_TILE_WIDTH)
        Py_ssize_t tile_height = ceil_div(height, n_down)
        Py_ssize_t tile_width = ceil_div(width, n_across)
        Team team = team_of(thread_count(n_down * n_across, 1))
        Settings settings

    settings.patch_size = patch_size
    settings.search_radius = search_radius
    settings.allowance = allowance
    settings.stride = tile_width + 2 * margin
    settings.plane_size = (tile_height + 2 * margin) * settings.stride

    cdef float[:, ::1] work = np.empty((team.size, N_PLANES * settings.plane_size), np.float32)
    cdef float[:, ::1] change = np.empty((height, width), np.float32)
    watch = SignalWatch(settings.plane_size * patch_size)
    settings.watch = <void*>watch
    cdef Tiling tiling = Tiling(
        settings, &padded[0, 0], &work[0, 0], &change[0, 0],
        height, width, padded.shape[1], tile_height, tile_width, n_across,
    )
    with nogil:
        team.run(n_down * n_across, run_tile, &tiling)
    if watch.error is not None:
        raise watch.error
    return np.asarray(change)
