// One kriging system that is factored once, and then serves many targets, a lane each.
#pragma once

#include "matern.hpp"

namespace ffccrf::kriging {

// Quads of targets in one pass. With four rows of the factor, their sums fill the registers.
constexpr int WIDE = 3, TARGETS_AT_ONCE = WIDE * QUAD;
constexpr int LABELS_AT_ONCE = 64;  // for covariances, whose scratch then stays in the cache

constexpr size_t padded(size_t count) { return (count + QUAD - 1) / QUAD * QUAD; }

FFCCRF_INLINE double* take(double*& memory, size_t count) {
    return std::exchange(memory, memory + count);
}

// `count` labels, the Cholesky factor L of their covariance K, and K⁻¹ times their values.
struct Factored {
    int count, n_columns;
    double* points;          // (label, axis, lane): the same in each lane
    double* factor;          // (quad of rows, column, lane), padded to whole quads each way
    double* inverse_pivots;  // 0 in the padding
    double* duals;           // (label, column)
    const double* groups;    // null if all labels share the targets' group

    FFCCRF_INLINE Quads panel(int first_row) const {
        return {factor + size_t(first_row) * padded(count)};
    }

    FFCCRF_INLINE double entry(int row, int column) const {
        return panel(row / QUAD * QUAD).at(column, row % QUAD);
    }

    // Write the covariances of four points with the first `n_labels` labels.
    FFCCRF_INLINE void covariances(const Model& model, Quads four, int n_labels, Quads scratch,
                                   Quads row) const {
        for (int first = 0; first < n_labels; first += LABELS_AT_ONCE)
            covariance_row(model, four, Quads{points}.from(size_t(first) * model.n_axes),
                           std::min(LABELS_AT_ONCE, n_labels - first), scratch, row.from(first));
    }

    // Solve L x = b in place for the first `n_rows`, a multiple of 4, in each lane of each array.
    template <int Width>
    FFCCRF_INLINE void solve_forwards(const Quads* x, int n_rows) const {
        const auto each = [](auto work) FFCCRF_LAMBDA {
            for_each_index(Constant<QUAD * Width>{},
                           [&](int i) FFCCRF_LAMBDA { work(i / Width, i % Width); });
        };
        for (int first = 0; first < n_rows; first += QUAD) {
            const Quads rows = panel(first);
            Quad sums[QUAD][Width];
            each([&](int r, int w) FFCCRF_LAMBDA { sums[r][w] = x[w][first + r]; });
            for (int k = 0; k < first; ++k)
                each([&](int r, int w) FFCCRF_LAMBDA {
                    sums[r][w] = sums[r][w] - x[w][k] * rows.at(k, r);
                });
            each([&](int r, int w) FFCCRF_LAMBDA {
                Quad sum = sums[r][w];
                for (int k = first; k < first + r; ++k) sum = sum - x[w][k] * rows.at(k, r);
                x[w].set(first + r, sum * inverse_pivots[first + r]);
            });
        }
    }

    FFCCRF_INLINE void solve_backwards(Quads x) const {
        for (int i = count - 1; i >= 0; --i) {
            const Quad solved = x[i] * inverse_pivots[i];
            x.set(i, solved);
            for (int k = 0; k < i; ++k) x.set(k, x[k] - solved * entry(i, k));
        }
    }

    // Fill the factor from the points and each label's `noise`, four rows at a time.
    FFCCRF_INLINE void factorize(const Model& model, const double* noise, Quads scratch) const {
        const Quads four = scratch.take(model.n_axes);
        const double least_pivot = LEAST_PIVOT * sill_of(model);
        for (int first = 0; first < count; first += QUAD) {
            const Quads rows = panel(first);
            const int n_rows = std::min(QUAD, count - first);
            for (int lane = 0; lane < QUAD; ++lane)
                for (int axis = 0; axis < model.n_axes; ++axis) {
                    const size_t label = first + std::min(lane, n_rows - 1);
                    four.at(axis, lane) = Quads{points}.at(label * model.n_axes + axis, 0);
                }
            covariances(model, four, first + n_rows, scratch, rows);
            solve_forwards<1>(&rows, first);
            for (int r = 0; r < QUAD; ++r) {
                const int j = first + r;
                if (r >= n_rows) {
                    inverse_pivots[j] = 0;
                    rows.set(j, filled(0));
                    continue;
                }
                rows.at(j, r) += noise[j];
                Quad sum = rows[j];
                for (int k = 0; k < j; ++k) sum = sum - rows[k] * rows.at(k, r);
                rows.set(j, sum);
                inverse_pivots[j] = 1 / std::sqrt(std::max(rows.at(j, r), least_pivot));
                rows.set(j, sum * inverse_pivots[j]);
            }
        }
    }

    // Turn the labels' values, which `duals` holds, into the duals.
    FFCCRF_INLINE void solve_duals(Quads x) const {
        for (int first = 0; first < n_columns; first += QUAD) {
            const int lanes = std::min(QUAD, n_columns - first);
            for (size_t i = 0; i < padded(count); ++i) x.set(i, filled(0));
            for (int i = 0; i < count; ++i)
                std::copy_n(duals + size_t(i) * n_columns + first, lanes, &x.at(i, 0));
            solve_forwards<1>(&x, int(padded(count)));
            solve_backwards(x);
            for (int i = 0; i < count; ++i)
                std::copy_n(&x.at(i, 0), lanes, duals + size_t(i) * n_columns + first);
        }
    }
};

// The targets, and where their results go.
struct Targets {
    const double* points;
    const double* groups;  // read only if the system has groups
    double* values;        // (target, column), added to
    double* variances;     // added to; null if they are not wanted
};

inline size_t target_scratch_size(int n_labels, int n_axes) {
    return QUAD * (WIDE * padded(n_labels) + ROW_ARRAYS * LABELS_AT_ONCE + n_axes);
}

// Add the predictions of up to TARGETS_AT_ONCE `rows`, times their `weights`, to the results.
// Nothing crosses between lanes, so no row depends on the others.
FFCCRF_INLINE void add_predictions(const Model& model, const Factored& system,
                                   const Targets& targets, const std::int64_t* rows,
                                   const double* weights, int n_rows, Quads scratch) {
    const int count = system.count, size = int(padded(count));
    const int n_quads = (n_rows + QUAD - 1) / QUAD;
    const Quads four = scratch.take(model.n_axes);
    const Quads x[WIDE] = {scratch.take(size), scratch.take(size), scratch.take(size)};
    const auto row_of = [&](int w, int lane) FFCCRF_LAMBDA {
        return rows[std::min(w * QUAD + lane, n_rows - 1)];
    };
    const auto add = [&](int w, const Quad& quad, double* results, size_t stride) FFCCRF_LAMBDA {
        double lanes[QUAD];
        quad.store(lanes);
        for (int i = w * QUAD; i < std::min((w + 1) * QUAD, n_rows); ++i)
            results[rows[i] * stride] += weights[i] * lanes[i % QUAD];
    };
    // Four sums in turn, since one would wait for each addition.
    const auto total = [&](auto term) FFCCRF_LAMBDA {
        Quad a = filled(0), b = a, c = a, d = a;
        for (int j = 0; j < size; j += QUAD)
            a = a + term(j), b = b + term(j + 1), c = c + term(j + 2), d = d + term(j + 3);
        return (a + b) + (c + d);
    };
    for (int w = 0; w < n_quads; ++w) {
        for (int lane = 0; lane < QUAD; ++lane)
            for (int axis = 0; axis < model.n_axes; ++axis)
                four.at(axis, lane) = targets.points[row_of(w, lane) * model.n_axes + axis];
        system.covariances(model, four, count, scratch, x[w]);
        for (int j = count; j < size; ++j) x[w].set(j, filled(0));
        if (system.groups)
            for (int lane = 0; lane < QUAD; ++lane)
                for (int j = 0; j < count; ++j)
                    x[w].at(j, lane) *= system.groups[j] == targets.groups[row_of(w, lane)];
        for (int c = 0; c < system.n_columns; ++c) {
            const auto term = [&](int j) FFCCRF_LAMBDA {
                return x[w][j] * system.duals[size_t(j) * system.n_columns + c];
            };
            add(w, total(term), targets.values + c, system.n_columns);
        }
    }
    if (!targets.variances) return;
    if (n_quads == WIDE) {
        system.solve_forwards<WIDE>(x, size);
    } else {
        for (int w = 0; w < n_quads; ++w) system.solve_forwards<1>(x + w, size);
    }
    for (int w = 0; w < n_quads; ++w) {
        const Quad explained = total([&](int j) FFCCRF_LAMBDA { return x[w][j] * x[w][j]; });
        add(w, at_least(filled(sill_of(model)) - explained, filled(0)), targets.variances, 1);
    }
}

}  // namespace ffccrf::kriging
