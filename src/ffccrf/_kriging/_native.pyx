"""Covariance matrices, local kriging systems and their gradients, shared among threads.

Each function takes `terms`: the components as rows of (variance, space rate, further rate,
smooth), the site's variance, and the number of axes of space. Points are already scaled.
"""

from libc.stdint cimport int64_t

from ffccrf._kriging.matern cimport FIRST_COMPONENT, QUAD, ROW_ARRAYS, Model, model_of
from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "systems.hpp" namespace "ffccrf::kriging" nogil:
    const int TARGETS_PER_PART

    cdef struct Problem:
        const double* points
        const double* noise
        const double* targets
        const int64_t* neighbors
        const double* tapers
        int64_t n_targets
        int n_neighbors

    cdef struct Observed:
        const double* values
        const double* target_values
        const double* target_noise

    void dense_rows(Team, Model&, const double*, size_t, double*, int, double*) except +
    void dense_row_gradient(Model&, const double*, double*, int, double*, double*, double*) noexcept
    void solve_all(Team, Model&, Problem&, double*, double*) except +
    void score_all(Team, Model&, Problem&, Observed&, double*, double*, double*, size_t) except +


cdef enum:
    PAIRS_PER_THREAD = 100000  # about half a millisecond


cdef wide(indices):
    """NumPy's default integer has 32 bits on some platforms."""
    return np.ascontiguousarray(indices, np.int64)


cdef Problem problem_of(
    const double[:, ::1] points,
    const double[::1] noise,
    const double[:, ::1] targets,
    const int64_t[:, ::1] neighbors,
):
    return Problem(
        &points[0, 0], &noise[0], &targets[0, 0], &neighbors[0, 0], NULL, neighbors.shape[0],
        neighbors.shape[1],
    )


cdef int n_slots(Model model) noexcept nogil:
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
        Py_ssize_t n_targets = targets.shape[0]
        Team team = team_of(thread_count(n_targets * count * QUAD, PAIRS_PER_THREAD))
        double[:, ::1] rows = np.empty((n_targets, count * QUAD))
    with nogil:
        dense_rows(team, model, &targets[0, 0], n_targets, &quads[0, 0, 0], count, &rows[0, 0])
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


def local_weights(
    tuple terms, points, noise, targets, neighbors, const double[:, ::1] tapers=None
):
    """Return each target's weights on its neighbours, and the variance that they leave.

    `tapers`, from 1 down to 0 along each row, fade the last neighbours out.
    """
    neighbors = wide(neighbors)
    cdef:
        Model model = model_of(terms, targets.shape[1])
        Problem problem = problem_of(points, noise, targets, neighbors)
        Py_ssize_t n_targets = problem.n_targets, m = problem.n_neighbors
        Team team = team_of(thread_count(n_targets * m * m // 2, PAIRS_PER_THREAD))
        double[:, ::1] weights = np.empty((n_targets, m))
        double[::1] variances = np.empty(n_targets)
    if tapers is not None:
        problem.tapers = &tapers[0, 0]
    with nogil:
        solve_all(team, model, problem, &weights[0, 0], &variances[0])
    return np.asarray(weights), np.asarray(variances)


def local_scores(tuple terms, points, noise, const double[::1] values, rows, neighbors):
    """Predict some rows from their neighbours.

    Returns the errors, their variances, and the gradient of the sum of their log densities.
    """
    targets, neighbors = points[rows], wide(neighbors)
    cdef:
        Model model = model_of(terms, points.shape[1])
        Problem problem = problem_of(points, noise, targets, neighbors)
        const double[::1] target_values = np.asarray(values)[rows]
        const double[::1] target_noise = noise[rows]
        Observed observed = Observed(&values[0], &target_values[0], &target_noise[0])
        Py_ssize_t n_targets = problem.n_targets, m = problem.n_neighbors
        Py_ssize_t n_parts = (n_targets + TARGETS_PER_PART - 1) // TARGETS_PER_PART
        Team team = team_of(thread_count(n_targets * m * m, PAIRS_PER_THREAD))
        double[:, :, ::1] sums = np.zeros((n_parts, n_slots(model), QUAD))
        double[::1] errors = np.empty(n_targets)
        double[::1] variances = np.empty(n_targets)
    with nogil:
        score_all(
            team, model, problem, observed, &errors[0], &variances[0], &sums[0, 0, 0],
            n_slots(model) * QUAD,
        )
    return np.asarray(errors), np.asarray(variances), np.asarray(sums).sum(axis=(0, 2))


def first_distinct(candidates, limits, int count):
    """Return the columns of each row's first `count` distinct candidates, padded with −1.

    Only candidates from 0 to below the row's limit count.
    """
    cdef:
        const int64_t[:, ::1] labels = wide(candidates)
        const int64_t[::1] stops = wide(limits)
        int64_t[:, ::1] columns = np.full((labels.shape[0], count), -1, np.int64)
        int64_t[::1] kept = np.empty(count, np.int64)
        Py_ssize_t i, j, k, n_kept
    with nogil:
        for i in range(labels.shape[0]):
            n_kept = 0
            for j in range(labels.shape[1]):
                if n_kept == count or not 0 <= labels[i, j] < stops[i]:
                    continue
                for k in range(n_kept):
                    if kept[k] == labels[i, j]:
                        break
                else:
                    kept[n_kept], columns[i, n_kept] = labels[i, j], j
                    n_kept += 1
    return np.asarray(columns)


def add_neighbors(double[:, ::1] values, Py_ssize_t first, rows, const double[:, ::1] weights):
    """Add to each row from `first` on, in turn, the weighted sum of its neighbours' `rows`."""
    cdef const int64_t[:, ::1] neighbors = wide(rows)
    cdef Py_ssize_t i, j, k, source
    cdef double weight
    with nogil:
        for i in range(neighbors.shape[0]):
            for j in range(neighbors.shape[1]):
                source, weight = neighbors[i, j], weights[i, j]
                if source >= 0:
                    for k in range(values.shape[1]):
                        values[first + i, k] += weight * values[source, k]
