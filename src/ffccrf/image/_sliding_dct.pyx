"""Denoising by shrinking the cosine transforms of overlapping patches (Yu and Sapiro, 2011)."""

from ffccrf._support.threads cimport Team, team_of

import numpy as np
from scipy.fft import dct

from ffccrf._support.threads import thread_count


cdef extern from "_sliding_dct.hpp" namespace "ffccrf::sliding_dct" nogil:
    const int WORK_PER_ROW

    cdef struct Job:
        const float* noisy
        const float* pilot
        float* sums
        float* weights
        size_t height, width
        int size
        size_t step
        const float* forward
        const float* transpose
        const float* backward
        const float* window
        float inverse_threshold

    void filter_picture(Team team, const Job& job, float* work)

PIXELS_PER_THREAD = 20_000
KAISER_SHAPE = 2.0


def shrink_patches(noisy, pilot, int size, int step, float threshold):
    """Return the weighted mean of the shrunk patches of side `size` that start every `step` pixels.

    A coefficient c gets the gain ``c⁶ / (c⁶ + threshold⁶)``, or ``p² / (p² + threshold²)`` if it
    is p in a `pilot`. The picture is mirrored at its edges.
    """
    if size not in (4, 8, 16, 32) or not 0 < step <= size:
        raise ValueError(f"No transform has a size of {size} and a step of {step}.")
    if pilot is not None and pilot.shape != noisy.shape:
        raise ValueError("The pilot must have the shape of the noisy picture.")

    def padded(picture):
        return np.pad(np.ascontiguousarray(picture, np.float32), size - 1, "symmetric")

    cdef const float[:, ::1] source = padded(noisy)
    cdef const float[:, ::1] guess = source if pilot is None else padded(pilot)
    cdef float[:, :, ::1] totals = np.zeros((2, source.shape[0], source.shape[1]), np.float32)
    basis, taper = dct(np.eye(size), norm="ortho", axis=0), np.kaiser(size, KAISER_SHAPE)
    cdef const float[:, :, ::1] bases = np.array([basis, basis.T, basis * taper], np.float32)
    cdef const float[::1] window = taper.astype(np.float32)
    cdef Team team = team_of(thread_count(noisy.size, PIXELS_PER_THREAD))
    cdef float[::1] work = np.empty(team.size * source.shape[0] * WORK_PER_ROW, np.float32)
    cdef Job job = Job(
        noisy=&source[0, 0],
        pilot=NULL,
        sums=&totals[0, 0, 0],
        weights=&totals[1, 0, 0],
        height=source.shape[0],
        width=source.shape[1],
        size=size,
        step=step,
        forward=&bases[0, 0, 0],
        transpose=&bases[1, 0, 0],
        backward=&bases[2, 0, 0],
        window=&window[0],
        inverse_threshold=1 / (threshold * threshold),
    )
    if pilot is not None:
        job.pilot = &guess[0, 0]
    with nogil:
        filter_picture(team, job, &work[0])
    sums, weights = np.asarray(totals)[:, size - 1 : 1 - size, size - 1 : 1 - size]
    return sums / weights
