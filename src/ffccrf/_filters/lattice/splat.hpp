// From points to vertices, which hold doubles whatever the points' type: one vertex may sum
// millions of values.
#pragma once

#include "tile.hpp"

namespace ffccrf {

// When there are few vertices, each addition would wait for the last one to the same vertex.
// Successive points then take turns among copies of the vertices.
constexpr int N_COPIES = 4;
constexpr size_t COPY_SIZE = 520;

template <class Dimensions>
void splat_channel(const Tile& source, Dimensions d, const Channel& channel, double* vertices,
                   size_t copy_stride) {
    // Adjacent pixels share vertices too, so the loop takes turns among distant parts of the block.
    constexpr bool FEW =
        std::is_same_v<Dimensions, Constant<1>> || std::is_same_v<Dimensions, Constant<2>>;
    constexpr int N_PARTS = FEW ? 2 : 4, PART = BLOCK / N_PARTS;
    vectorized([&source, &channel, d, vertices, copy_stride]() FFCCRF_LAMBDA {
        constexpr Constant<N_PARTS> parts;
        const Tile tile = source;
        const Channel values = channel;
        double* copies[N_COPIES];
        for (int turn = 0; turn < N_COPIES; ++turn) copies[turn] = vertices + turn * copy_stride;
        for (int start = 0; start < PART; start += 4) {
            tile.lookahead.request<4 * N_PARTS>(N_PARTS * start, d);
            Quad value[N_PARTS], above[N_PARTS];
            for_each_index(parts, [&](int part) FFCCRF_LAMBDA {
                value[part] = values.read(start + part * PART);
                above[part] = make_quad(ONE, ONE, ONE, ONE);
            });
            for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                const Fraction* fractions = tile.fractions + k * BLOCK + start;
                const Corner* corners = fractions + d * BLOCK;
                Quad terms[N_PARTS];
                for_each_index(parts, [&](int part) FFCCRF_LAMBDA {
                    const Quad below = k < d ? load_quad(fractions + part * PART) : Quad{};
                    terms[part] = (above[part] - below) * value[part];
                    above[part] = below;
                });
                for_each_index(Constant<4 * N_PARTS>{}, [&](int turn) FFCCRF_LAMBDA {
                    const int part = turn % N_PARTS, lane = turn / N_PARTS;
                    double* copy = copies[(lane + 2 * part) % N_COPIES];
                    copy[corners[part * PART + lane]] += lane_of(terms[part], lane);
                });
            });
        }
    });
}

template <int Width, class Dimensions>
void splat_pack(const Tile& tile, Dimensions d, const double* values, double* vertices,
                size_t any_width) {
    vectorized([=]() FFCCRF_LAMBDA {
        const size_t width = Width < PACK ? Width : any_width;
        for_each_point(tile, d, [=](int i, const Corner* corners, double* weights) FFCCRF_LAMBDA {
            const auto value = Pack<Width>::load(values + i * Width);
            for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                double* vertex = vertices + corners[k * BLOCK] * width;
                (Pack<Width>::load(vertex) + value * weights[k * STRIP]).store(vertex);
            });
        });
    });
}

// Add the shard's rows of `values`, times ONE, to its vertices.
inline void splat(const Shard& shard, const Signal& values, double* vertices) {
    const size_t width = padded_width(values.n_channels);
    const bool copied = width == 1 && shard.n_vertices < COPY_SIZE;
    alignas(64) double staged[BLOCK * PACK], copies[N_COPIES * COPY_SIZE];
    if (copied) std::fill_n(copies, N_COPIES * COPY_SIZE, 0.0);
    for_each_tile(shard, values, [&](auto pack_width, const Tile& tile) {
        constexpr int WIDTH = decltype(pack_width)::value;
        const bool direct = values.stride == 1 && tile.count == BLOCK;
        if (!direct) stage<WIDTH>(values, tile.row, tile.count, tile.first_channel, staged);
        if constexpr (WIDTH == 1) {
            const Channel channel = direct ? Channel(values, tile.row) : Channel(staged);
            specialized<UNROLLED_FOR_CHANNEL>(shard.d, [&](auto d) {
                splat_channel(tile, d, channel, copied ? copies : vertices, copied ? COPY_SIZE : 0);
            });
        } else {
            specialized<UNROLLED_FOR_PACK>(shard.d, [&](auto d) {
                splat_pack<WIDTH>(tile, d, staged, vertices + tile.first_channel, width);
            });
        }
    });
    for (int turn = 0; copied && turn < N_COPIES; ++turn) {
        for (size_t v = 1; v <= shard.n_vertices; ++v) vertices[v] += copies[turn * COPY_SIZE + v];
    }
}

}  // namespace ffccrf
