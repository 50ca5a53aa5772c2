"""Covariance matrices, local kriging systems and their gradients, shared among threads.

Each function takes `terms`: the components as rows of (variance, space rate, further rate,
smooth), the site's variance, and the number of axes of space. Points are already scaled.
"""

from cython.parallel cimport prange, threadid
from libc.stddef cimport ptrdiff_t

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "systems.hpp" namespace "ffccrf::kriging" nogil:
    const int QUAD, ROW_ARRAYS, FIRST_COMPONENT

    cdef struct Component:
        pass

    cdef struct Model:
        const Component* components
        int n_components, n_axes, n_space
        double site_variance

    cdef struct Problem:
        const double* points
        const double* noise
        const double* targets
        const ptrdiff_t* neighbors
        ptrdiff_t n_targets
        int n_neighbors

    cdef struct Observed:
        const double* values
        const double* target_values
        const double* target_noise

    size_t scratch_size(int, int) noexcept
    void dense_row(Model&, const double*, double*, int, double*, double*) noexcept
    void dense_row_gradient(Model&, const double*, double*, int, double*, double*, double*) noexcept
    void solve_quad(Model&, Problem&, ptrdiff_t, double*, double*, double*) noexcept
    void score_quad(
        Model&, Problem&, Observed&, ptrdiff_t, double*, double*, double*, double*
    ) noexcept


cdef enum:
    PAIRS_PER_THREAD = 100000  # about half a millisecond
    # Gradients are summed in fixed parts, so that the number of threads changes no digit.
    TARGETS_PER_PART = 64


cdef Model model_of(tuple terms, int n_axes):
    cdef const double[:, ::1] components = terms[0]
    cdef Model model
    model.components = <const Component*> &components[0, 0]
    model.n_components = components.shape[0]
    model.site_variance = terms[1]
    model.n_space = terms[2]
    model.n_axes = n_axes
    return model


cdef Problem problem_of(
    const double[:, ::1] points,
    const double[::1] noise,
    const double[:, ::1] targets,
    const Py_ssize_t[:, ::1] neighbors,
):
    cdef Problem problem
    problem.points = &points[0, 0]
    problem.noise = &noise[0]
    problem.targets = &targets[0, 0]
    problem.neighbors = <const ptrdiff_t*> &neighbors[0, 0]
    problem.n_targets = neighbors.shape[0]
    problem.n_neighbors = neighbors.shape[1]
    return problem


cdef int n_slots(Model model) noexcept:
    return FIRST_COMPONENT + 3 * model.n_components + model.n_axes - model.n_space


cdef in_quads(points):
    """Lay points out as (quad, axis, lane), padded with zeros."""
    n_points, n_axes = points.shape
    padded = np.zeros((n_points + -n_points % QUAD, n_axes))
    padded[:n_points] = points
    return padded.reshape(-1, QUAD, n_axes).transpose(0, 2, 1).copy()


def covariances(tuple terms, const double[:, ::1] targets, points):
    """Return the covariance of each target with each point."""
    cdef:
        Model model = model_of(terms, targets.shape[1])
        double[:, :, ::1] quads = in_quads(points)
        int count = quads.shape[0]
        Py_ssize_t i, n_targets = targets.shape[0]
        int n_threads = thread_count(n_targets * count * QUAD, PAIRS_PER_THREAD)
        double[:, ::1] scratch = np.empty((n_threads, QUAD * (ROW_ARRAYS * count + model.n_axes)))
        double[:, ::1] rows = np.empty((n_targets, count * QUAD))
    for i in prange(n_targets, nogil=True, num_threads=n_threads):
        dense_row(
            model, &targets[i, 0], &quads[0, 0, 0], count, &scratch[threadid(), 0], &rows[i, 0]
        )
    return np.asarray(rows)[:, :len(points)]


def dense_gradient(tuple terms, const double[:, ::1] points, const double[:, :] weights):
    """Return the gradient of `sum(weights * covariances)`, reading only the lower triangle."""
    cdef:
        Model model = model_of(terms, points.shape[1])
        double[:, :, ::1] quads = in_quads(np.asarray(points))
        double[::1] scratch = np.empty(QUAD * (ROW_ARRAYS * quads.shape[0] + model.n_axes))
        double[::1] row = np.zeros(QUAD * quads.shape[0])
        double[:, ::1] sums = np.zeros((n_slots(model), QUAD))
        Py_ssize_t i, j
    with nogil:
        for i in range(points.shape[0]):
            for j in range(i):
                row[j] = 2 * weights[i, j]
            row[i] = weights[i, i]
            sums[0, 0] += row[i]
            dense_row_gradient(
                model, &points[i, 0], &quads[0, 0, 0], i // QUAD + 1, &row[0], &scratch[0],
                &sums[0, 0],
            )
    return np.asarray(sums).sum(axis=1)


def local_weights(tuple terms, points, noise, targets, neighbors):
    """Return each target's weights on its neighbours, and the variance that they leave."""
    cdef:
        Model model = model_of(terms, targets.shape[1])
        Problem problem = problem_of(points, noise, targets, neighbors)
        Py_ssize_t quad, n_targets = problem.n_targets, m = problem.n_neighbors
        int n_threads = thread_count(n_targets * m * m // 2, PAIRS_PER_THREAD)
        double[:, ::1] scratch = np.zeros((n_threads, scratch_size(m, model.n_axes)))
        double[:, ::1] weights = np.empty((n_targets, m))
        double[::1] variances = np.empty(n_targets)
    for quad in prange((n_targets + QUAD - 1) // QUAD, nogil=True, num_threads=n_threads):
        solve_quad(
            model, problem, quad * QUAD, &scratch[threadid(), 0], &weights[0, 0], &variances[0]
        )
    return np.asarray(weights), np.asarray(variances)


def local_scores(tuple terms, points, noise, const double[::1] values, rows, neighbors):
    """Predict some rows from their neighbours.

    Returns the errors, their variances, and the gradient of the sum of their log densities.
    """
    targets = points[rows]
    cdef:
        Model model = model_of(terms, points.shape[1])
        Problem problem = problem_of(points, noise, targets, neighbors)
        const double[::1] target_values = np.asarray(values)[rows]
        const double[::1] target_noise = noise[rows]
        Observed observed
        Py_ssize_t part, quad, first, n_targets = problem.n_targets, m = problem.n_neighbors
        Py_ssize_t n_parts = (n_targets + TARGETS_PER_PART - 1) // TARGETS_PER_PART
        int n_threads = thread_count(n_targets * m * m, PAIRS_PER_THREAD)
        double[:, ::1] scratch = np.zeros((n_threads, scratch_size(m, model.n_axes)))
        double[:, :, ::1] sums = np.zeros((n_parts, n_slots(model), QUAD))
        double[::1] errors = np.empty(n_targets)
        double[::1] variances = np.empty(n_targets)
    observed.values = &values[0]
    observed.target_values = &target_values[0]
    observed.target_noise = &target_noise[0]
    for part in prange(n_parts, nogil=True, num_threads=n_threads):
        for quad in range(TARGETS_PER_PART // QUAD):
            first = part * TARGETS_PER_PART + quad * QUAD
            if first < n_targets:
                score_quad(
                    model, problem, observed, first, &scratch[threadid(), 0], &errors[0],
                    &variances[0], &sums[part, 0, 0],
                )
    return np.asarray(errors), np.asarray(variances), np.asarray(sums).sum(axis=(0, 2))


def first_distinct(const Py_ssize_t[:, ::1] candidates, const Py_ssize_t[::1] limits, int count):
    """Keep each row's first `count` distinct candidates from 0 to below its limit; pad with −1."""
    cdef:
        Py_ssize_t[:, ::1] kept = np.full((candidates.shape[0], count), -1, np.intp)
        Py_ssize_t i, j, k, label, n_kept
    with nogil:
        for i in range(candidates.shape[0]):
            n_kept = 0
            for j in range(candidates.shape[1]):
                label = candidates[i, j]
                if n_kept == count or not 0 <= label < limits[i]:
                    continue
                for k in range(n_kept):
                    if kept[i, k] == label:
                        break
                else:
                    kept[i, n_kept] = label
                    n_kept += 1
    return np.asarray(kept)


def add_neighbors(
    double[:, ::1] values,
    Py_ssize_t first,
    const Py_ssize_t[:, ::1] neighbors,
    const double[:, ::1] weights,
):
    """Add to each row from `first` on, in turn, the weighted sum of its neighbours' rows."""
    cdef Py_ssize_t i, j, k, source
    cdef double weight
    with nogil:
        for i in range(neighbors.shape[0]):
            for j in range(neighbors.shape[1]):
                source, weight = neighbors[i, j], weights[i, j]
                if source >= 0:
                    for k in range(values.shape[1]):
                        values[first + i, k] += weight * values[source, k]
