// The covariance between one point and a row of others, and its gradient. A point is a quad for
// each axis, so four such rows are done at once.
#pragma once

#include <cmath>
#include <vector>

#include "ffccrf/_support/team.hpp"
#include "quads.hpp"

namespace ffccrf::kriging {

// variance · f(space_rate · distance in space) · f(further_rate · distance on the further axes),
// where f is Matérn's function of order 5/2 if smooth, and else of order 1/2.
struct Component {
    double variance, space_rate, further_rate, smooth;
};

struct Model {
    const Component* components;
    int n_components, n_axes, n_space;
    double site_variance;  // shared by all points at one place in space
};

// Where each derivative is summed. STRETCH has the moments xx, xy and yy of the plane's lags. After
// FIRST_COMPONENT come three for each component, by the logarithms of its variance and rates, and
// then one for the logarithm of each further axis's scale.
enum Slot { NUGGET, SITE, STRETCH, FIRST_COMPONENT = STRETCH + 3 };

constexpr int ROW_ARRAYS = 6;       // of scratch, each as long as the row
constexpr double SAME_SITE = 1e-9;  // in units of the labels' spread: above rounding errors
constexpr double FAR = 50;          // Correlation is nil here; going on would reach denormals.
constexpr double LEAST_PIVOT = 1e-13;  // as a share of the variance; below it is rounding error

FFCCRF_INLINE double sill_of(const Model& model) {
    double sill = model.site_variance;
    for (int c = 0; c < model.n_components; ++c) sill += model.components[c].variance;
    return sill;
}

struct Lags {
    Quads length, inverse;
};

FFCCRF_INLINE void measure(Quads point, Quads others, int count, int n_axes, int first, int last,
                           Lags lags) {
    for (int j = 0; j < count; ++j) {
        Quad square = filled(1e-60);  // keeps the inverse finite
        for (int axis = first; axis < last; ++axis) {
            const Quad lag = others[size_t(j) * n_axes + axis] - point[axis];
            square = square + lag * lag;
        }
        lags.length.set(j, square);
    }
    for (int j = 0; j < count; ++j) {
        const Quad square = lags.length[j], inverse = inverse_root(square);
        lags.inverse.set(j, inverse);
        lags.length.set(j, square * inverse);
    }
}

// f(x) = value · exp(−x), and x f'(x) = slope · exp(−x).
struct Factor {
    Quad x, value, slope;

    FFCCRF_INLINE Factor(const Quad& lag, double rate, bool smooth)
        : x(at_most(lag * rate, filled(FAR))), value(filled(1)), slope(x * -1) {
        if (smooth) {
            const Quad third = x * x * (1. / 3);
            value = value + x + third;
            slope = third * (slope - filled(1));
        }
    }
};

// Call work(j, covariance, derivative by the log of the space lag, and by that of the further lag).
template <class Work>
FFCCRF_INLINE void for_each_pair(const Model& model, const Component component, Lags space,
                                 Lags further, int count, Work work) {
    const auto run = [&](bool smooth, bool has_further) FFCCRF_LAMBDA {
        for (int j = 0; j < count; ++j) {
            const Factor a(space.length[j], component.space_rate, smooth);
            if (has_further) {
                const Factor b(further.length[j], component.further_rate, smooth);
                const Quad scale = decay(a.x + b.x) * component.variance;
                work(j, scale * a.value * b.value, scale * a.slope * b.value,
                     scale * a.value * b.slope);
            } else {
                const Quad scale = decay(a.x) * component.variance;
                work(j, scale * a.value, scale * a.slope, filled(0));
            }
        }
    };
    if (model.n_axes > model.n_space) {
        component.smooth ? run(true, true) : run(false, true);
    } else {
        component.smooth ? run(true, false) : run(false, false);
    }
}

FFCCRF_INLINE std::pair<Lags, Lags> measure_both(const Model& model, Quads point, Quads others,
                                                 int count, Quads& scratch) {
    const Lags space{scratch.take(count), scratch.take(count)};
    const Lags further{scratch.take(count), scratch.take(count)};
    measure(point, others, count, model.n_axes, 0, model.n_space, space);
    if (model.n_axes > model.n_space)
        measure(point, others, count, model.n_axes, model.n_space, model.n_axes, further);
    return {space, further};
}

FFCCRF_INLINE Quad if_same_site(const Quad& lag, const Quad& x) {
    return if_less(lag, filled(SAME_SITE), x, filled(0));
}

FFCCRF_INLINE void covariance_row(const Model& model, Quads point, Quads others, int count,
                                  Quads scratch, Quads row) {
    const auto [space, further] = measure_both(model, point, others, count, scratch);
    const Quad site = filled(model.site_variance);
    for (int j = 0; j < count; ++j) row.set(j, if_same_site(space.length[j], site));
    for (int c = 0; c < model.n_components; ++c)
        for_each_pair(model, model.components[c], space, further, count,
                      [&](int j, const Quad& value, const Quad&, const Quad&)
                          FFCCRF_LAMBDA { row.add(j, value); });
}

// Add the gradient of Σ_j weights[j] · covariance[j] to `sums`.
FFCCRF_INLINE void add_row_gradient(const Model& model, Quads point, Quads others, int count,
                                    Quads weights, Quads scratch, Quads sums) {
    const auto [space, further] = measure_both(model, point, others, count, scratch);
    const Quads by_space = scratch.take(count), by_further = scratch.take(count);
    const Quad zero = filled(0);
    Quad site = zero;
    for (int j = 0; j < count; ++j) {
        site = site + if_same_site(space.length[j], weights[j]);
        by_space.set(j, zero);
        by_further.set(j, zero);
    }
    sums.add(SITE, site * model.site_variance);
    for (int c = 0; c < model.n_components; ++c) {
        Quad totals[3] = {zero, zero, zero};
        for_each_pair(model, model.components[c], space, further, count,
                      [&](int j, const Quad& value, const Quad& a, const Quad& b) FFCCRF_LAMBDA {
                          const Quad weight = weights[j];
                          totals[0] = totals[0] + weight * value;
                          totals[1] = totals[1] + weight * a;
                          totals[2] = totals[2] + weight * b;
                          by_space.add(j, weight * a);
                          by_further.add(j, weight * b);
                      });
        for (int k = 0; k < 3; ++k) sums.add(FIRST_COMPONENT + 3 * c + k, totals[k]);
    }
    // An axis takes its share of a lag's derivative: the squared cosine of the lag with it.
    const auto moment = [&](Quads slopes, Lags lags, int a, int b) FFCCRF_LAMBDA {
        Quad total = zero;
        for (int j = 0; j < count; ++j) {
            const Quads other = others.from(size_t(j) * model.n_axes);
            const Quad inverse = lags.inverse[j];
            total = total + slopes[j] * inverse * inverse * (other[a] - point[a]) *
                                (other[b] - point[b]);
        }
        return total;
    };
    if (model.n_space > 1)
        for (int k = 0; k < 3; ++k) sums.add(STRETCH + k, moment(by_space, space, k / 2, k > 0));
    const Quads scales = sums.from(FIRST_COMPONENT + 3 * model.n_components);
    for (int axis = model.n_space; axis < model.n_axes; ++axis)
        scales.add(axis - model.n_space, moment(by_further, further, axis, axis));
}

// The same for one point in all lanes, against points that lie four to a quad. `scratch` has room
// for the point too.
FFCCRF_INLINE Quads broadcast(const Model& model, const double* point, Quads& scratch) {
    const Quads quads = scratch.take(model.n_axes);
    for (int axis = 0; axis < model.n_axes; ++axis) quads.set(axis, filled(point[axis]));
    return quads;
}

inline void dense_rows(Team team, const Model& model, const double* targets, size_t n_targets,
                       double* others, int count, double* rows) {
    const size_t size = QUAD * (size_t(ROW_ARRAYS) * count + model.n_axes);
    std::vector<double> scratch(team.size * size);
    team.for_each_range(n_targets, [&](size_t start, size_t stop, int lane) {
        vectorized([&]() FFCCRF_LAMBDA {
            for (size_t i = start; i < stop; ++i) {
                Quads rest{&scratch[lane * size]};
                const Quads quads = broadcast(model, targets + i * model.n_axes, rest);
                covariance_row(model, quads, {others}, count, rest, {rows + i * count * QUAD});
            }
        });
    });
}

inline void dense_row_gradient(const Model& model, const double* point, double* others, int count,
                               double* weights, double* scratch, double* sums) {
    vectorized([&]() FFCCRF_LAMBDA {
        Quads rest{scratch};
        const Quads quads = broadcast(model, point, rest);
        add_row_gradient(model, quads, {others}, count, {weights}, rest, {sums});
    });
}

}  // namespace ffccrf::kriging
