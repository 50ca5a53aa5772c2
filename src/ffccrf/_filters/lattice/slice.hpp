// From vertices to points: the transpose of the splat.
#pragma once

#include "channel.hpp"

namespace ffccrf {

// Write whole vertices' widths to `rows`, in order: each row covers what the last wrote too much.
template <class Packed, class T, class Dimensions>
void slice_packs(const Tile& tile, Dimensions d, const Signal& out, const T* vertices,
                 size_t any_width, T* rows, size_t stride) {
    vectorized([=, &out]() FFCCRF_LAMBDA {
        const size_t width = vertex_width<Packed, Dimensions>(any_width);
        const auto slice_point = [=](int i, const Corner* corners, const T* weights) FFCCRF_LAMBDA {
            for (size_t first = 0; first < width; first += Packed::WIDTH) {
                Packed sum{};
                for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                    const T* vertex = vertices + first + corners[k * BLOCK] * width;
                    sum = sum + Packed::load(vertex) * weights[k * STRIP];
                });
                sum.store(rows + i * stride + first);
            }
        };
        for_each_point<T>(tile, d, out, vertices, width, slice_point);
    });
}

template <class T>
void slice_tile(const Shard& shard, const Tile& tile, const Signal& out, const T* vertices, T* rows,
                size_t stride) {
    const size_t width = out.layout().width;
    with_pack<T>(width, [&](auto pack) {
        using Packed = decltype(pack);
        with_dimensions<Packed>(shard.d, width, [&](auto d) {
            slice_packs<Packed>(tile, d, out, vertices, width, rows, stride);
        });
    });
}

// Add or write the tile's rows, which follow each other without a gap, to `out`.
template <class T>
void deliver(const T* rows, const Tile& tile, const Signal& out, bool add) {
    const bool is_whole = out.n_channels == out.stride;
    const int n_runs = is_whole ? 1 : tile.count;
    const size_t length = out.n_channels * (is_whole ? tile.count : 1);
    vectorized([=, &tile, &out]() FFCCRF_LAMBDA {
        for (int run = 0; run < n_runs; ++run) {
            const T* __restrict source = rows + run * length;
            T* __restrict target = out.row<T>(tile.row + run);
            for (size_t i = 0; i < length; ++i) target[i] = add ? target[i] + source[i] : source[i];
        }
    });
}

template <class T>
void slice_channels(const Shard& shard, const T* vertices, const Signal& out, bool add) {
    const Layout layout = out.layout();
    const bool may_overrun = out.n_channels == out.stride || out.n_channels == layout.width;
    alignas(CACHE_LINE) T copy[TILE_BYTES / sizeof(T)];
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        const bool in_place = may_overrun && !add && row + BLOCK < shard.stop;
        const int limit = in_place ? BLOCK : rows_per_tile(layout);
        for_each_tile(shard, row, out, limit, [&](const Tile& tile) {
            T* rows = in_place ? out.row<T>(row) : copy;
            slice_tile(shard, tile, out, vertices, rows, in_place ? out.stride : out.n_channels);
            if (!in_place) deliver(copy, tile, out, add);
        });
    }
}

template <class T>
void slice_one_channel(const Shard& shard, const T* vertices, const Signal& out, bool add) {
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        for_each_tile(shard, row, out, BLOCK, [&](const Tile& tile) {
            with_channel<T>(out, tile, true, [&](const Channel<T>& channel) {
                specialized<UNROLLED_FOR_CHANNEL>(
                    shard.d, [&](auto d) { slice_channel(tile, d, vertices, channel, add); });
            });
        });
    }
}

// Interpolate the shard's vertices, times ONE, and add or write that to its rows of `out`.
inline void slice(const Shard& shard, const void* sums, const Signal& out, bool add) {
    with_number(out.is_double, [&](auto number) {
        const auto* vertices = static_cast<const decltype(number)*>(sums);
        if (out.stride == 1) return slice_one_channel(shard, vertices, out, add);
        slice_channels(shard, vertices, out, add);
    });
}

}  // namespace ffccrf
