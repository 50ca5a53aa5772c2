// From points to vertices. With several channels, a vector holds some of one point's.
#pragma once

#include "channel.hpp"
#include "crowding.hpp"

namespace ffccrf {

// `rows` must be readable for a whole vertex's width. What lies past a row's channels lands in the
// vertices' padding, which never mixes with the rest.
template <class Packed, class T, class Dimensions>
void splat_packs(const Tile& tile, Dimensions d, const Signal& values, const T* rows, size_t stride,
                 T* vertices, size_t any_width) {
    vectorized([=, &values]() FFCCRF_LAMBDA {
        const size_t width = vertex_width<Packed, Dimensions>(any_width);
        const auto splat_point = [=](int i, const Corner* corners, const T* weights) FFCCRF_LAMBDA {
            for (size_t first = 0; first < width; first += Packed::WIDTH) {
                const Packed value = Packed::load(rows + i * stride + first);
                for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                    T* vertex = vertices + first + corners[k * BLOCK] * width;
                    (Packed::load(vertex) + value * weights[k * STRIP]).store(vertex);
                });
            }
        };
        for_each_point<T>(tile, d, values, vertices, width, splat_point);
    });
}

template <class Packed, class T>
void splat_channels(const Shard& shard, const Signal& values, Totals<Packed>& totals, T* vertices) {
    const Layout layout = values.layout();
    alignas(CACHE_LINE) T copy[TILE_BYTES / sizeof(T)];
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        // Reading past a row's end is safe only if another row follows.
        const bool is_last = row + BLOCK >= shard.stop;
        const int limit = is_last ? rows_per_tile(layout) : BLOCK;
        for_each_tile(shard, row, values, limit, [&](const Tile& tile) {
            if (is_last) std::fill_n(copy, tile.padded_count() * layout.width, T{0});
            for (int i = 0; is_last && i < tile.count; ++i) {
                const T* source = values.row<T>(tile.row + i);
                std::copy_n(source, values.n_channels, copy + i * layout.width);
            }
            const T* rows = is_last ? copy : values.row<T>(tile.row);
            const size_t stride = is_last ? layout.width : values.stride;
            with_dimensions<Packed>(shard.d, layout.width, [&](auto d) {
                splat_packs<Packed>(tile, d, values, rows, stride, vertices, layout.width);
            });
        });
        totals.collect((row - shard.start) / BLOCK, vertices);
    }
}

template <class T>
void splat_one_channel(const Shard& shard, const Signal& values, Totals<Pack<1, T>>& totals,
                       T* vertices) {
    const bool copied = shard.n_vertices < COPY_SIZE;
    alignas(CACHE_LINE) T copies[N_COPIES * COPY_SIZE];
    if (copied) std::fill_n(copies, N_COPIES * COPY_SIZE, T{0});
    T* target = copied ? copies : vertices;
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        for_each_tile(shard, row, values, BLOCK, [&](const Tile& tile) {
            with_channel<T>(values, tile, false, [&](const Channel<T>& channel) {
                specialized<UNROLLED_FOR_CHANNEL>(shard.d, [&](auto d) {
                    splat_channel(tile, d, channel, target, copied ? COPY_SIZE : 0);
                });
            });
        });
        totals.collect((row - shard.start) / BLOCK, target, copied ? N_COPIES : 1, COPY_SIZE);
    }
    for (int turn = 0; copied && turn < N_COPIES; ++turn) {
        for (size_t v = 1; v <= shard.n_vertices; ++v) vertices[v] += copies[turn * COPY_SIZE + v];
    }
}

// Set the shard's vertices to the sums of its rows of `values`, times ONE. Floats need the shard's
// `handovers`, with `scratch` for their totals; doubles need none.
inline void splat(const Shard& shard, const Signal& values, const Handovers& handovers,
                  double* scratch, void* sums) {
    const Layout layout = values.layout();
    std::memset(sums, 0, (shard.n_vertices + 1) * layout.bytes());
    with_pack(layout, [&](auto pack) {
        using Packed = decltype(pack);
        auto* vertices = static_cast<typename Packed::Number*>(sums);
        Totals<Packed> totals(handovers, scratch, layout.width);
        if constexpr (Packed::WIDTH == 1) {
            splat_one_channel(shard, values, totals, vertices);
        } else {
            splat_channels(shard, values, totals, vertices);
        }
        totals.restore(vertices);
    });
}

}  // namespace ffccrf
