// From vertices to points: the transpose of the splat.
#pragma once

#include "tile.hpp"

namespace ffccrf {

template <class Dimensions>
void slice_channel(const Tile& target, Dimensions d, const double* vertices, const Channel& channel,
                   bool add) {
    vectorized([&target, &channel, d, vertices, add]() FFCCRF_LAMBDA {
        const Tile tile = target;
        const Channel out = channel;
        for (int start = 0; start < tile.count; start += STRIP) {
            tile.lookahead.request<STRIP>(start, d);
            for_each_index(Constant<STRIP / 4>{}, [&](int quad) FFCCRF_LAMBDA {
                const int i = start + 4 * quad;
                const Corner* corners = tile.fractions + d * BLOCK + i;
                Quad sum{};
                for_each_weight(tile.fractions + i, d,
                                [&](int k, const Quad& weight) FFCCRF_LAMBDA {
                                    sum = sum + weight * gather_quad(vertices, corners + k * BLOCK);
                                });
                out.write(i, sum, add);
            });
        }
    });
}

template <int Width, class Dimensions>
void slice_pack(const Tile& tile, Dimensions d, const double* vertices, size_t any_width,
                double* out) {
    vectorized([=]() FFCCRF_LAMBDA {
        const size_t width = Width < PACK ? Width : any_width;
        for_each_point(tile, d, [=](int i, const Corner* corners, double* weights) FFCCRF_LAMBDA {
            Pack<Width> sum{};
            for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                const double* vertex = vertices + corners[k * BLOCK] * width;
                sum = sum + Pack<Width>::load(vertex) * weights[k * STRIP];
            });
            sum.store(out + i * Width);
        });
    });
}

// Interpolate the shard's vertices, times ONE, and add or write that to its rows of `out`.
inline void slice(const Shard& shard, const double* vertices, const Signal& out, bool add) {
    const size_t width = padded_width(out.n_channels);
    alignas(64) double staged[BLOCK * PACK];
    for_each_tile(shard, out, [&](auto pack_width, const Tile& tile) {
        constexpr int WIDTH = decltype(pack_width)::value;
        const bool direct = out.stride == 1 && tile.count == BLOCK;
        if constexpr (WIDTH == 1) {
            const Channel channel = direct ? Channel(out, tile.row) : Channel(staged);
            specialized<UNROLLED_FOR_CHANNEL>(
                shard.d, [&](auto d) { slice_channel(tile, d, vertices, channel, add && direct); });
        } else {
            specialized<UNROLLED_FOR_PACK>(shard.d, [&](auto d) {
                slice_pack<WIDTH>(tile, d, vertices + tile.first_channel, width, staged);
            });
        }
        if (!direct) unstage<WIDTH>(out, tile.row, tile.count, tile.first_channel, staged, add);
    });
}

}  // namespace ffccrf
