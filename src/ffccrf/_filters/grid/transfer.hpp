// Between a run of points and the patch of their tile, by tensor-product B-splines.
#pragma once

#include "ffccrf/_support/pack.hpp"
#include "ffccrf/_support/team.hpp"

namespace ffccrf::grid {

using Row = std::ptrdiff_t;

constexpr int MAX_WIDTH = 8;
constexpr int BATCH = 64;  // Points whose weights are worked out together, for all channels.

struct Points {
    const double* offsets;  // (d, count): places within the tile, in cells.
    const Row* rows;
    Row count;
    const double* spline;  // (width, width), highest power first.
    int d, width, side;
};

// Some columns of a C-ordered table, and what they are multiplied by on the way.
template <class Real>
struct Channels {
    Real* first;
    Row stride, count;
    const double* scale;  // One for each row, or null.
    double factor;
    bool adds;
};

struct Batch {
    double weights[BATCH][3][MAX_WIDTH];
    int corners[BATCH];  // Each point's first node in its patch.
    double values[BATCH];
    int count;
};

// Call `work` with a pack width and a first lane, for the one or two packs that make up `Width`.
template <int Width, class Work>
FFCCRF_INLINE void for_each_pack(Work work) {
    work(Constant<4>{}, 0);
    if constexpr (Width > 4) work(Constant<Width - 4>{}, 4);
}

// Call `work` with the dimension and the spline's width as constants.
template <class Work>
FFCCRF_INLINE void with_shape(const Points& points, Work work) {
    const auto with_width = [&](auto d) FFCCRF_LAMBDA {
        if (points.width == 4) return work(d, Constant<4>{});
        if (points.width == 6) return work(d, Constant<6>{});
        return work(d, Constant<8>{});
    };
    if (points.d == 1) return with_width(Constant<1>{});
    if (points.d == 2) return with_width(Constant<2>{});
    return with_width(Constant<3>{});
}

// `meanwhile(i)` is called for each point, to spread the requests for memory out over the work.
template <int D, int Width, class Work>
FFCCRF_INLINE void weigh(const Points& points, Row start, Batch& batch, Work meanwhile) {
    // Local copies, which no store can change, stay in registers.
    double spline[Width * Width];
    std::copy_n(points.spline, Width * Width, spline);
    const double* offsets = points.offsets + start;
    const Row stride = points.count;
    const int side = points.side, count = batch.count;
    for (int i = 0; i < count; ++i) {
        meanwhile(i);
        int corner = 0;
        for_each_index(Constant<D>{}, [&](int axis) FFCCRF_LAMBDA {
            const double offset = offsets[axis * stride + i];
            const int cell = static_cast<int>(offset);
            const double fraction = offset - cell;
            corner = corner * side + cell;
            for_each_pack<Width>([&](auto lanes, int lane) FFCCRF_LAMBDA {
                using P = Pack<decltype(lanes)::value>;
                P weights = P::load(spline + lane);
                for (int power = 1; power < Width; ++power) {
                    weights = weights * fraction + P::load(spline + power * Width + lane);
                }
                weights.store(batch.weights[i][axis] + lane);
            });
        });
        batch.corners[i] = corner;
    }
}

template <int D, int Width>
FFCCRF_INLINE void spread_batch(const Batch& batch, int side, double* patch) {
    constexpr int PLANES = D == 3 ? Width : 1, LINES = D >= 2 ? Width : 1;
    for (int i = 0; i < batch.count; ++i) {
        const auto& weights = batch.weights[i];
        for_each_pack<Width>([&](auto lanes, int lane) FFCCRF_LAMBDA {
            using P = Pack<decltype(lanes)::value>;
            const P along = P::load(weights[D - 1] + lane) * batch.values[i];
            P lines[LINES];
            for (int line = 0; line < LINES; ++line) {
                lines[line] = D >= 2 ? along * weights[D == 3][line] : along;
            }
            double* nodes = patch + batch.corners[i] + lane;
            for (int plane = 0; plane < PLANES; ++plane) {
                const double weight = D == 3 ? weights[0][plane] : 1.0;
                for_each_index(Constant<LINES>{}, [&](int line) FFCCRF_LAMBDA {
                    double* at = nodes + (Row{plane} * side + line) * side;
                    (P::load(at) + lines[line] * weight).store(at);
                });
            }
        });
    }
}

template <int D, int Width>
FFCCRF_INLINE void gather_batch(Batch& batch, int side, const double* patch) {
    constexpr int PLANES = D == 3 ? Width : 1, LINES = D >= 2 ? Width : 1;
    for (int i = 0; i < batch.count; ++i) {
        const auto& weights = batch.weights[i];
        Pack<2> halves{};
        for_each_pack<Width>([&](auto lanes, int lane) FFCCRF_LAMBDA {
            constexpr int LANES = decltype(lanes)::value;
            using P = Pack<LANES>;
            const double* nodes = patch + batch.corners[i] + lane;
            P lines[LINES];
            for_each_index(Constant<PLANES>{}, [&](int plane) FFCCRF_LAMBDA {
                const double weight = D == 3 ? weights[0][plane] : 1.0;
                for_each_index(Constant<LINES>{}, [&](int line) FFCCRF_LAMBDA {
                    const P term = P::load(nodes + (Row{plane} * side + line) * side) * weight;
                    lines[line] = plane == 0 ? term : lines[line] + term;
                });
            });
            P along = D >= 2 ? lines[0] * weights[D == 3][0] : lines[0];
            for (int line = 1; line < LINES; ++line) {
                along = along + lines[line] * weights[D == 3][line];
            }
            double terms[LANES];
            (along * P::load(weights[D - 1] + lane)).store(terms);
            for (int k = 0; k < LANES; k += 2) halves = halves + Pack<2>::load(terms + k);
        });
        double sums[2];
        halves.store(sums);
        batch.values[i] = sums[0] + sums[1];
    }
}

// Call `work` with the shape, a batch with its weights and the batch's rows, for a run of points.
template <class Real, class Work>
FFCCRF_INLINE void for_each_batch(const Points& points, Row start, Row stop,
                                  const Channels<Real>& table, Work work) {
    with_shape(points, [&](auto d, auto width) FFCCRF_LAMBDA {
        vectorized([&]() FFCCRF_LAMBDA {
            Batch batch;
            for (Row first = start; first < stop; first += BATCH) {
                batch.count = static_cast<int>(std::min<Row>(BATCH, stop - first));
                // The rows lie anywhere in the table, so those of the next batch are fetched now.
                const Row* next = points.rows + std::min(first + BATCH, points.count - batch.count);
                const auto fetch = [next, table](int i) FFCCRF_LAMBDA {
                    prefetch(table.first + next[i] * table.stride);
                    if (table.scale) prefetch(table.scale + next[i]);
                };
                weigh<decltype(d)::value, decltype(width)::value>(points, first, batch, fetch);
                work(d, width, batch, points.rows + first);
            }
        });
    });
}

// Set `patches`, of shape (channels, size), to the weighted sums of a run's values.
template <class Real>
void spread(const Points& points, Row start, Row stop, const Channels<Real>& table,
            double* patches, Row size) {
    std::fill_n(patches, table.count * size, 0.0);
    const auto work = [&](auto d, auto width, Batch& batch, const Row* rows) FFCCRF_LAMBDA {
        for (Row channel = 0; channel < table.count; ++channel) {
            const Real* column = table.first + channel;
            for (int i = 0; i < batch.count; ++i) batch.values[i] = column[rows[i] * table.stride];
            if (table.scale) {
                for (int i = 0; i < batch.count; ++i) batch.values[i] *= table.scale[rows[i]];
            }
            spread_batch<decltype(d)::value, decltype(width)::value>(batch, points.side,
                                                                     patches + channel * size);
        }
    };
    for_each_batch(points, start, stop, table, work);
}

// Read `patches` at a run's points, into their rows of the table.
template <class Real>
void gather(const Points& points, Row start, Row stop, const Channels<Real>& table,
            const double* patches, Row size) {
    const auto work = [&](auto d, auto width, Batch& batch, const Row* rows) FFCCRF_LAMBDA {
        for (Row channel = 0; channel < table.count; ++channel) {
            gather_batch<decltype(d)::value, decltype(width)::value>(batch, points.side,
                                                                     patches + channel * size);
            if (table.scale) {
                for (int i = 0; i < batch.count; ++i) batch.values[i] *= table.scale[rows[i]];
            }
            const double factor = table.factor;
            for (int i = 0; i < batch.count; ++i) {
                Real& out = table.first[rows[i] * table.stride + channel];
                const double sum = batch.values[i];
                out = static_cast<Real>(table.adds ? out + factor * sum : sum);
            }
        }
    };
    for_each_batch(points, start, stop, table, work);
}

// Run r has the points from bounds[r] to bounds[r + 1], and the patches at places[r].
struct Runs {
    const Row* bounds;
    const Row* places;
    Row count;
};

template <class Real>
void spread_runs(Team team, const Points& points, const Runs& runs, const Channels<Real>& table,
                 double* patches, Row size) {
    team.for_each(runs.count, [&](size_t run, int) {
        spread(points, runs.bounds[run], runs.bounds[run + 1], table,
               patches + runs.places[run] * table.count * size, size);
    });
}

template <class Real>
void gather_runs(Team team, const Points& points, const Runs& runs, const Channels<Real>& table,
                 const double* patches, Row size) {
    team.for_each(runs.count, [&](size_t run, int) {
        gather(points, runs.bounds[run], runs.bounds[run + 1], table,
               patches + runs.places[run] * table.count * size, size);
    });
}

}  // namespace ffccrf::grid
