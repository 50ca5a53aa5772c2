// What the splat and the slice share: walking over a shard's blocks and their weights.
//
// With one channel, a vector holds adjacent points. With more, it holds a point's channels.
#pragma once

#include "ffccrf/_support/pack.hpp"
#include "shard.hpp"
#include "signal.hpp"

namespace ffccrf {

// Weights are unpacked for only this many points at a time, to overlap with the random accesses.
constexpr int STRIP = 8;
constexpr int MAX_TERMS = (MAX_DIMENSIONS + 1) * STRIP;

// Loops over the corners are unrolled up to these dimensions; more would slow the compilation.
constexpr int UNROLLED_FOR_CHANNEL = 8, UNROLLED_FOR_PACK = 6;

// A block of rows, and one pack of their channels.
struct Tile {
    const Fraction* fractions;
    size_t row;
    int count;
    size_t first_channel;
    Lookahead lookahead;
};

// Call visit(pack_width, tile) for each tile of the shard's rows.
template <class Visit>
FFCCRF_INLINE void for_each_tile(const Shard& shard, const Signal& signal, Visit visit) {
    with_pack_width(padded_width(signal.n_channels), [&](auto pack_width) {
        for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
            const Fraction* fractions = shard.fractions(row);
            const int count = block_size(row, shard.stop);
            for (size_t first = 0; first < signal.n_channels; first += pack_width) {
                visit(pack_width,
                      Tile{fractions, row, count, first, {fractions, signal, row, first}});
            }
        }
    });
}

// Call visit(k, weights) with the weights, times ONE, of four adjacent points on each corner k.
template <class Dimensions, class Visit>
FFCCRF_INLINE void for_each_weight(const Fraction* fractions, Dimensions d, Visit visit) {
    Quad above = make_quad(ONE, ONE, ONE, ONE);
    for_each_index(d, [&](int k) FFCCRF_LAMBDA {
        const Quad below = load_quad(fractions + k * BLOCK);
        visit(k, above - below);
        above = below;
    });
    visit(d, above);
}

// Call visit(i, corners, weights) for each point, with strides of BLOCK and STRIP.
template <class Dimensions, class Visit>
FFCCRF_INLINE void for_each_point(const Tile& tile, Dimensions d, Visit visit) {
    alignas(64) double weights[MAX_TERMS];
    for (int start = 0; start < tile.count; start += STRIP) {
        for (int i = 0; i < STRIP; i += 4) {
            for_each_weight(tile.fractions + start + i, d,
                            [&](int k, const Quad& quad)
                                FFCCRF_LAMBDA { quad.store(weights + k * STRIP + i); });
        }
        for (int i = 0; i < STRIP; ++i) {
            tile.lookahead.request<1>(start + i, d);
            visit(start + i, tile.fractions + d * BLOCK + start + i, weights + i);
        }
    }
}

}  // namespace ffccrf
