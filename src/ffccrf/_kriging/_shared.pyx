"""Kriging systems that are factored once and serve many targets. Points are already scaled.

Without the variance, only the first column of the labels' values is predicted.
"""

from libc.stdint cimport int64_t

from ffccrf._kriging.matern cimport QUAD, Model, model_of
from ffccrf._support.threads cimport Team, team_of

import numpy as np

from ffccrf._support.threads import thread_count


cdef extern from "patches.hpp" namespace "ffccrf::kriging" nogil:
    cdef cppclass Cells:
        void build(const double*, const double*, int, const int64_t*, int64_t) except +

    cdef struct Factored:
        int count, n_columns
        double* points
        double* factor
        double* inverse_pivots
        double* duals
        const double* groups

    cdef struct Labels:
        const double* points
        const double* noise
        const double* values
        int n_columns, n_wanted

    cdef struct Targets:
        const double* points
        const double* groups
        double* values
        double* variances

    void krige_from_all(Team, Model&, Factored&, Targets&, int64_t) except +
    void krige_from_cells(
        Team, Model&, Cells&, Labels&, int, Targets&, const double*, int64_t, int64_t*,
        const int64_t*, int64_t,
    ) except +


cdef enum:
    PAIRS_PER_THREAD = 50000  # about a quarter of a millisecond


cdef Targets targets_of(
    const double[:, ::1] points, double[:, ::1] values, double[::1] variances, bint with_variance
):
    cdef double* wanted = &variances[0] if with_variance else NULL
    return Targets(&points[0, 0], NULL, &values[0, 0], wanted)


cdef class WholeSystem:
    """All labels, with the Cholesky factor of their covariance K, and K⁻¹ times their values."""

    cdef:
        tuple terms
        double[:, :, ::1] points, factor
        double[::1] inverse_pivots, groups
        object duals
        int count

    def __init__(self, tuple terms, points, groups, factor, duals):
        self.terms, self.count = terms, len(points)
        padding = (QUAD - self.count % QUAD) % QUAD
        size = self.count + padding
        self.points = np.repeat(points[:, :, None], QUAD, axis=2)
        panels = np.zeros((size // QUAD, size, QUAD))
        for lane in range(QUAD):
            rows = factor[lane::QUAD]
            panels[:len(rows), :self.count, lane] = rows
        self.factor = panels
        self.inverse_pivots = np.pad(1 / factor.diagonal(), (0, padding))
        self.groups = groups.astype(np.float64)
        self.duals = np.pad(duals, ((0, padding), (0, 0)))

    def predict(self, points, groups, bint with_variance):
        """Return each target's values, and its variance or 0."""
        wanted = self.duals if with_variance else self.duals[:, :1]
        cdef:
            double[:, ::1] duals = np.ascontiguousarray(wanted)
            const double[::1] codes = groups.astype(np.float64)
            int64_t n_targets = len(points)
            Model model = model_of(self.terms, points.shape[1])
            Team team = team_of(thread_count(n_targets * self.count, PAIRS_PER_THREAD))
            Factored system = Factored(
                self.count, duals.shape[1], &self.points[0, 0, 0], &self.factor[0, 0, 0],
                &self.inverse_pivots[0], &duals[0, 0], NULL,
            )
        values, variances = np.zeros((n_targets, system.n_columns)), np.zeros(n_targets)
        cdef Targets targets = targets_of(points, values, variances, with_variance)
        if groups.any() or np.any(self.groups):
            system.groups, targets.groups = &self.groups[0], &codes[0]
        with nogil:
            krige_from_all(team, model, system, targets, n_targets)
        return values, variances


cdef class CellSystems:
    """Labels sorted by group, and cells that divide their `places`. Groups begin at `starts`."""

    cdef:
        Cells cells
        tuple terms
        const double[:, ::1] points, values
        const double[::1] noise

    def __init__(self, tuple terms, points, noise, values, const double[:, ::1] places, starts):
        cdef const int64_t[::1] firsts = np.asarray(starts, np.int64)
        self.terms, self.points, self.noise, self.values = terms, points, noise, values
        with nogil:
            self.cells.build(
                &places[0, 0], &self.noise[0], places.shape[1], &firsts[0], firsts.shape[0] - 1
            )

    def predict(
        self, points, const double[:, ::1] places, rows, starts, int n_chosen, bint with_variance
    ):
        """Predict the `rows`, which are sorted by group, from `n_chosen` labels for each cell."""
        cdef:
            int64_t[::1] order = np.array(rows, np.int64)
            const int64_t[::1] firsts = np.asarray(starts, np.int64)
            int64_t n_targets = len(points)
            Model model = model_of(self.terms, points.shape[1])
            Team team = team_of(thread_count(n_targets * 8 * n_chosen, PAIRS_PER_THREAD))
            int n_columns = self.values.shape[1]
            Labels labels = Labels(
                &self.points[0, 0], &self.noise[0], &self.values[0, 0], n_columns,
                n_columns if with_variance else 1,
            )
        values, variances = np.zeros((n_targets, labels.n_wanted)), np.zeros(n_targets)
        cdef Targets targets = targets_of(points, values, variances, with_variance)
        with nogil:
            krige_from_cells(
                team, model, self.cells, labels, n_chosen, targets, &places[0, 0], n_targets,
                &order[0], &firsts[0], firsts.shape[0] - 1,
            )
        return values, variances
