"""The three stages of a product on the grid, shared out over threads."""

from cython cimport floating

from ffccrf._support.threads cimport Team, team_of

import numpy as np


cdef extern from "transfer.hpp" namespace "ffccrf::grid" nogil:
    ctypedef Py_ssize_t Row

    cdef struct Points:
        const double* offsets
        const Row* rows
        Row count
        const double* spline
        int d, width, side

    cdef cppclass Channels[Real]:
        Real* first
        Row stride, count
        const double* scale
        double factor
        bint adds

    cdef struct Runs:
        const Row* bounds
        const Row* places
        Row count

    void spread_runs[Real](Team, const Points&, const Runs&, const Channels[Real]&, double*, Row)
    void gather_runs[Real](
        Team, const Points&, const Runs&, const Channels[Real]&, const double*, Row
    )


cdef extern from "blur.hpp" namespace "ffccrf::grid" nogil:
    const int MAX_SIDE, OVERHANG

    cdef struct Band:
        const double* centre
        int reach, side, cells

    void blur_tiles(Team, const Band&, const Row*, size_t, const double*, size_t, size_t, double*)


cdef Points points_of(stencil, placement) except *:
    """The result is valid while the arguments live."""
    cdef const double[:, ::1] offsets = placement.offsets, spline = stencil.spline
    cdef const Py_ssize_t[::1] rows = placement.rows
    return Points(
        &offsets[0, 0], <const Row*>&rows[0], rows.shape[0],
        &spline[0, 0], stencil.d, spline.shape[0], stencil.side,
    )


cdef Runs runs_of(const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] places) noexcept:
    return Runs(<const Row*>&bounds[0], <const Row*>&places[0], places.shape[0])


cdef int point_at(
    Channels[floating]* channels, const floating[:, ::1] table, Py_ssize_t first,
    Py_ssize_t count, const double[::1] scale, Py_ssize_t n_points,
) except -1:
    if table.shape[0] < n_points or not 0 <= first <= table.shape[1] - count:
        raise ValueError("The values must have a row for each point, and all the channels.")
    if scale is not None and scale.shape[0] != table.shape[0]:
        raise ValueError("The scale must have a number for each row.")
    channels.first = <floating*>&table[0, first]
    channels.stride, channels.count = table.shape[1], count
    channels.scale = NULL
    if scale is not None:
        channels.scale = &scale[0]
    return 0


def spread(
    stencil, placement, const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] slots,
    double[:, :, ::1] patches, const floating[:, ::1] values, Py_ssize_t first_channel,
    const double[::1] scale, int n_threads,
):
    """Set ``patches[slots[run]]`` to the sums over each run of points."""
    cdef Points points = points_of(stencil, placement)
    cdef Channels[floating] channels
    cdef Runs runs = runs_of(bounds, slots)
    point_at(&channels, values, first_channel, patches.shape[1], scale, points.count)
    with nogil:
        spread_runs(team_of(n_threads), points, runs, channels, &patches[0, 0, 0], patches.shape[2])


def gather(
    stencil, placement, const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] tiles,
    const double[:, :, ::1] patches, floating[:, ::1] out, Py_ssize_t first_channel,
    const double[::1] scale, factor, int n_threads,
):
    """Read ``patches[tiles[run]]`` at each run of points; with a `factor`, add to `out`."""
    cdef Points points = points_of(stencil, placement)
    cdef Channels[floating] channels
    cdef const floating[:, ::1] table = out
    cdef Runs runs = runs_of(bounds, tiles)
    point_at(&channels, table, first_channel, patches.shape[1], scale, points.count)
    channels.adds = factor is not None
    channels.factor = factor if channels.adds else 1.0
    with nogil:
        gather_runs(team_of(n_threads), points, runs, channels, &patches[0, 0, 0], patches.shape[2])


def blur(
    stencil, const Py_ssize_t[:, ::1] links, const double[:, :, ::1] patches,
    double[:, :, ::1] out, int n_threads,
):
    """Blur along the patches' first axis, and make that their last."""
    if stencil.side > MAX_SIDE:
        raise ValueError(f"A patch may be {MAX_SIDE} nodes long at most, not {stencil.side}.")
    zeros = np.zeros(OVERHANG)
    cdef const double[::1] taps = np.concatenate([zeros, stencil.taps[:0:-1], stencil.taps, zeros])
    cdef Band band = Band(
        &taps[taps.shape[0] // 2], len(stencil.taps) - 1, stencil.side, stencil.cells
    )
    with nogil:
        blur_tiles(
            team_of(n_threads), band, <const Row*>&links[0, 0], links.shape[0], &patches[0, 0, 0],
            out.shape[1], out.shape[2], &out[0, 0, 0],
        )
