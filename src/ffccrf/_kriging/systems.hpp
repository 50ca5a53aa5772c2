// The small kriging systems of four targets, solved side by side in the lanes of a quad.
#pragma once

#include <vector>

#include "ffccrf/_support/team.hpp"
#include "matern.hpp"

namespace ffccrf::kriging {

struct Problem {
    const double* points;           // the labels' coordinates, a row each
    const double* noise;            // what each label adds to its own variance
    const double* targets;          // a row each
    const std::int64_t* neighbors;  // a row for each target, negative where there is none
    const double* tapers;           // like `neighbors` and falling along each row, or null for 1
    std::int64_t n_targets;
    int n_neighbors;
};

constexpr int ROWS_AT_ONCE = 4;  // in the factorisation, to hide the latency of its sums
// Gradients are summed in fixed parts, so that the number of threads changes no digit.
constexpr int TARGETS_PER_PART = 32;

inline size_t scratch_size(int n_neighbors, int n_axes) {
    const size_t size = n_neighbors + 1;
    return QUAD * size * (size + ROWS_AT_ONCE + n_axes + ROW_ARRAYS + 6);
}

// The covariance of m neighbours, bordered by the target as row m, and its Cholesky factor L.
struct Systems {
    const Model& model;
    const Problem& problem;
    const std::int64_t first;
    const int m, lanes;
    Quads matrix, points, present, inverse_pivots, weights, scratch;

    FFCCRF_INLINE Systems(const Model& model, const Problem& problem, std::int64_t first,
                          double* memory)
        : model(model), problem(problem), first(first), m(problem.n_neighbors),
          lanes(int(std::min<std::int64_t>(QUAD, problem.n_targets - first))), scratch{memory} {
        const size_t size = m + 1;
        matrix = scratch.take(size * (size + ROWS_AT_ONCE));
        points = scratch.take(size * model.n_axes);
        present = scratch.take(size);
        inverse_pivots = scratch.take(size);
        weights = scratch.take(size);
    }

    // Spare lanes repeat the last target.
    FFCCRF_INLINE std::int64_t target(int lane) const {
        return first + std::min(lane, lanes - 1);
    }

    FFCCRF_INLINE std::int64_t neighbor(int i, int lane) const {
        return problem.neighbors[target(lane) * m + i];
    }

    FFCCRF_INLINE Quads row(int i) const { return matrix.from(size_t(i) * (m + 1)); }

    FFCCRF_INLINE Quads point(int i) const { return points.from(size_t(i) * model.n_axes); }

    FFCCRF_INLINE Quad gather(const double* values, int i) const {
        const auto one = [&](int lane) FFCCRF_LAMBDA {
            return neighbor(i, lane) < 0 ? 0 : values[neighbor(i, lane)];
        };
        return make_quad(one(0), one(1), one(2), one(3));
    }

    FFCCRF_INLINE Quad taper(int i) const {
        if (!problem.tapers) return filled(1);
        const auto one = [&](int lane) FFCCRF_LAMBDA {
            return problem.tapers[target(lane) * m + i];
        };
        return make_quad(one(0), one(1), one(2), one(3));
    }

    FFCCRF_INLINE void place() const {
        for (int lane = 0; lane < QUAD; ++lane)
            for (int i = 0; i <= m; ++i) {
                const std::int64_t label = i < m ? neighbor(i, lane) : -1;
                const double* source = label < 0 ? problem.targets + target(lane) * model.n_axes
                                                 : problem.points + label * model.n_axes;
                for (int axis = 0; axis < model.n_axes; ++axis)
                    point(i).at(axis, lane) = source[axis];
                present.at(i, lane) = label >= 0 || i == m;
            }
    }

    // Find the weights, and return the variance that they leave of the target, without its noise.
    FFCCRF_INLINE Quad solve() const {
        const double sill = sill_of(model);
        place();
        for (int i = 0; i <= m; ++i) {
            const Quads entries = row(i);
            covariance_row(model, point(i), points, i, scratch, entries);
            // An absent neighbour is correlated with nothing, and so gets no weight.
            for (int j = 0; j < i; ++j) entries.set(j, entries[j] * present[i] * present[j]);
            entries.set(i, filled(sill) + (i < m ? gather(problem.noise, i) : filled(0)));
        }
        factorize(filled(LEAST_PIVOT * sill));
        Quad variance = filled(sill);
        for (int j = 0; j < m; ++j) {
            // Each neighbour adds what those before it do not tell, and its taper scales that.
            // Two with equal tapers may thus swap places, and one with 0 may leave, unnoticed.
            const Quad whole = row(m)[j];
            weights.set(j, whole * taper(j));
            variance = variance - weights[j] * (whole + whole - weights[j]);
        }
        solve_backwards(weights);
        return at_least(variance, filled(0));
    }

    FFCCRF_INLINE void factorize(const Quad& least_pivot) const {
        for (int j = 0; j < m; ++j) {
            const Quads pivot_row = row(j);
            Quad inverse = filled(0);
            // Rows past m are spare, and stay 0.
            for (int i = j; i <= m; i += ROWS_AT_ONCE) {
                Quad sums[ROWS_AT_ONCE];
                const auto each_row = [](auto work) FFCCRF_LAMBDA {
                    for_each_index(Constant<ROWS_AT_ONCE>{}, work);
                };
                each_row([&](int r) FFCCRF_LAMBDA { sums[r] = row(i + r)[j]; });
                for (int k = 0; k < j; ++k) {
                    const Quad factor = pivot_row[k];
                    each_row([&](int r) FFCCRF_LAMBDA {
                        sums[r] = sums[r] - row(i + r)[k] * factor;
                    });
                }
                if (i == j) inverse = inverse_root(at_least(sums[0], least_pivot));
                each_row([&](int r) FFCCRF_LAMBDA { row(i + r).set(j, sums[r] * inverse); });
            }
            inverse_pivots.set(j, inverse);
        }
    }

    FFCCRF_INLINE void solve_forwards(Quads x) const {
        for (int i = 0; i < m; ++i) {
            Quad sum = x[i];
            for (int k = 0; k < i; ++k) sum = sum - row(i)[k] * x[k];
            x.set(i, sum * inverse_pivots[i]);
        }
    }

    FFCCRF_INLINE void solve_backwards(Quads x) const {
        for (int i = m - 1; i >= 0; --i) {
            const Quad solved = x[i] * inverse_pivots[i];
            x.set(i, solved);
            for (int k = 0; k < i; ++k) x.set(k, x[k] - row(i)[k] * solved);
        }
    }
};

// Write the weights and variances of four targets from `first` on. `memory` starts out as zeros.
inline void solve_quad(const Model& model, const Problem& problem, std::int64_t first,
                       double* memory, double* weights, double* variances) {
    vectorized([&]() FFCCRF_LAMBDA {
        const Systems systems(model, problem, first, memory);
        double left[QUAD];
        systems.solve().store(left);
        for (int lane = 0; lane < systems.lanes; ++lane) {
            variances[first + lane] = left[lane];
            for (int i = 0; i < systems.m; ++i)
                weights[(first + lane) * systems.m + i] = systems.weights.at(i, lane);
        }
    });
}

struct Observed {
    const double *values, *target_values, *target_noise;
};

// Write each target's error and its variance, and add the gradient of their log density to `sums`.
inline void score_quad(const Model& model, const Problem& problem, const Observed& observed,
                       std::int64_t first, double* memory, double* errors, double* variances,
                       double* sums) {
    vectorized([&]() FFCCRF_LAMBDA {
        Systems systems(model, problem, first, memory);
        const int m = systems.m;
        const Quads dual = systems.scratch.take(m + 1), slopes = systems.scratch.take(m + 1);
        const Quads pair_weights = systems.scratch.take(m + 1), b = systems.weights;
        double left[QUAD], by_variance[QUAD] = {}, by_error[QUAD] = {}, predicted[QUAD];
        systems.solve().store(left);
        Quad mean = filled(0);
        for (int i = 0; i < m; ++i) {
            dual.set(i, systems.gather(observed.values, i));
            mean = mean + b[i] * dual[i];
        }
        mean.store(predicted);
        systems.solve_forwards(dual);
        systems.solve_backwards(dual);
        for (int lane = 0; lane < systems.lanes; ++lane) {
            const std::int64_t t = first + lane;
            errors[t] = observed.target_values[t] - predicted[lane];
            variances[t] = left[lane] + observed.target_noise[t];
            by_error[lane] = errors[t] / variances[t];
            by_variance[lane] = (by_error[lane] * by_error[lane] - 1 / variances[t]) / 2;
        }
        // With b = (weights, −1) and a = (K⁻¹ y, 0), a change dK moves the variance by bᵀ dK b and
        // the error by aᵀ dK b. So the log density moves by sᵀ dK b, for the slopes s below.
        b.set(m, filled(-1));
        dual.set(m, filled(0));
        for (int i = 0; i <= m; ++i)
            slopes.set(i, b[i] * Quad::load(by_variance) - dual[i] * Quad::load(by_error));
        for (int i = 0; i <= m; ++i) {
            for (int j = 0; j < i; ++j) pair_weights.set(j, slopes[i] * b[j] + slopes[j] * b[i]);
            pair_weights.set(i, slopes[i] * b[i]);
            Quads{sums}.add(NUGGET, pair_weights[i]);
            add_row_gradient(model, systems.point(i), systems.points, i + 1, pair_weights,
                             systems.scratch, {sums});
        }
    });
}

// Call work(first target, part, scratch) for each quad of targets, with scratch for each thread.
template <class Work>
void for_each_quad(Team team, const Model& model, const Problem& problem, Work work) {
    const size_t size = scratch_size(problem.n_neighbors, model.n_axes);
    const size_t n_parts = (problem.n_targets + TARGETS_PER_PART - 1) / TARGETS_PER_PART;
    std::vector<double> scratch(team.size * size);
    team.for_each(n_parts, [&](size_t part, int lane) {
        const auto stop = std::min<std::int64_t>((part + 1) * TARGETS_PER_PART, problem.n_targets);
        for (std::int64_t first = part * TARGETS_PER_PART; first < stop; first += QUAD)
            work(first, part, &scratch[lane * size]);
    });
}

inline void solve_all(Team team, const Model& model, const Problem& problem, double* weights,
                      double* variances) {
    for_each_quad(team, model, problem, [&](std::int64_t first, size_t, double* memory) {
        solve_quad(model, problem, first, memory, weights, variances);
    });
}

// Each part has `n_sums` of the `sums`.
inline void score_all(Team team, const Model& model, const Problem& problem,
                      const Observed& observed, double* errors, double* variances, double* sums,
                      size_t n_sums) {
    for_each_quad(team, model, problem, [&](std::int64_t first, size_t part, double* memory) {
        score_quad(model, problem, observed, first, memory, errors, variances,
                   sums + part * n_sums);
    });
}

}  // namespace ffccrf::kriging
