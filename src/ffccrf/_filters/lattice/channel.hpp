// The splat and slice of a single channel, in which a vector holds adjacent points.
#pragma once

#include "tile.hpp"

namespace ffccrf {

// A whole block of one channel.
template <class T>
struct Channel {
    T* data;
    const double* scale;
    T factor;

    FFCCRF_INLINE Pack<4, T> factors(int i) const {
        if (!scale) return pack_of(factor, factor, factor, factor);
        const double* at = scale + i;
        return pack_of(T(at[0]), T(at[1]), T(at[2]), T(at[3])) * factor;
    }
};

// Call work(channel) on the tile's rows of `signal`, or on a padded copy if they are too few.
template <class T, class Work>
FFCCRF_INLINE void with_channel(const Signal& signal, const Tile& tile, bool writes, Work work) {
    T* rows = signal.row<T>(tile.row);
    Channel<T> channel{rows, signal.scale ? signal.scale + tile.row : nullptr, T(signal.factor)};
    T values[BLOCK];
    double scale[BLOCK];
    if (tile.count < BLOCK) {
        std::fill(std::copy_n(rows, tile.count, values), values + BLOCK, T{0});
        signal.row_factors(tile.row, tile.count, BLOCK, scale);
        channel = {values, scale, 1};
    }
    work(channel);
    if (tile.count < BLOCK && writes) std::copy_n(values, tile.count, rows);
}

template <class T>
FFCCRF_INLINE T lane_of(const Pack<4, T>& four, int lane) {
#if defined(__GNUC__)
    const auto& all = four.vectors[0];
    if constexpr (sizeof all == 16) return all[lane];
    // Through the halves, so that the upper one is extracted only once.
    const typename Lanes<T, 16>::Vector low = {all[0], all[1]}, high = {all[2], all[3]};
    return lane < 2 ? low[lane % 2] : high[lane % 2];
#else
    return four.vectors[lane];
#endif
}

// When there are few vertices, each addition would wait for the last one to the same vertex.
// Successive points then take turns among copies of the vertices.
constexpr int N_COPIES = 4;
constexpr size_t COPY_SIZE = 520;

template <class T, class Dimensions>
void splat_channel(const Tile& source, Dimensions d, const Channel<T>& channel, T* vertices,
                   size_t copy_stride) {
    // Adjacent pixels share vertices too, so the loop takes turns among distant parts of the block.
    constexpr bool FEW =
        std::is_same_v<Dimensions, Constant<1>> || std::is_same_v<Dimensions, Constant<2>>;
    constexpr int N_PARTS = FEW ? 2 : 4, PART = BLOCK / N_PARTS;
    vectorized([&source, &channel, d, vertices, copy_stride]() FFCCRF_LAMBDA {
        using Four = Pack<4, T>;
        constexpr Constant<N_PARTS> parts;
        const Tile tile = source;
        const Channel<T> values = channel;
        T* copies[N_COPIES];
        for (int turn = 0; turn < N_COPIES; ++turn) copies[turn] = vertices + turn * copy_stride;
        for (int start = 0; start < PART; start += 4) {
            tile.lookahead.request_channel<4 * N_PARTS>(N_PARTS * start, d);
            Four value[N_PARTS], above[N_PARTS];
            for_each_index(parts, [&](int part) FFCCRF_LAMBDA {
                const int i = start + part * PART;
                value[part] = Four::load(values.data + i) * values.factors(i);
                above[part] = pack_of<T>(ONE, ONE, ONE, ONE);
            });
            for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                const Fraction* fractions = tile.fractions + k * BLOCK + start;
                const Corner* corners = fractions + d * BLOCK;
                Four terms[N_PARTS];
                for_each_index(parts, [&](int part) FFCCRF_LAMBDA {
                    const Four below = k < d ? load_fractions<T>(fractions + part * PART) : Four{};
                    terms[part] = (above[part] - below) * value[part];
                    above[part] = below;
                });
                for_each_index(Constant<4 * N_PARTS>{}, [&](int turn) FFCCRF_LAMBDA {
                    const int part = turn % N_PARTS, lane = turn / N_PARTS;
                    T* copy = copies[(lane + 2 * part) % N_COPIES];
                    copy[corners[part * PART + lane]] += lane_of(terms[part], lane);
                });
            });
        }
    });
}

template <class T, class Dimensions>
void slice_channel(const Tile& target, Dimensions d, const T* vertices, const Channel<T>& channel,
                   bool add) {
    vectorized([&target, &channel, d, vertices, add]() FFCCRF_LAMBDA {
        using Four = Pack<4, T>;
        const Tile tile = target;
        const Channel<T> out = channel;
        for (int start = 0; start < tile.count; start += STRIP) {
            tile.lookahead.request_channel<STRIP>(start, d);
            for_each_index(Constant<STRIP / 4>{}, [&](int quad) FFCCRF_LAMBDA {
                const int i = start + 4 * quad;
                const Four factors = out.factors(i);
                Four sum{};
                const auto add_corner = [&](int k, const Four& weight) FFCCRF_LAMBDA {
                    // Four loads are quicker than a gather instruction on many processors.
                    const Corner* at = tile.fractions + (d + k) * BLOCK + i;
                    const Four values =
                        pack_of(vertices[at[0]], vertices[at[1]], vertices[at[2]], vertices[at[3]]);
                    sum = sum + weight * factors * values;
                };
                for_each_weight<T>(tile.fractions + i, d, add_corner);
                (add ? Four::load(out.data + i) + sum : sum).store(out.data + i);
            });
        }
    });
}

}  // namespace ffccrf
