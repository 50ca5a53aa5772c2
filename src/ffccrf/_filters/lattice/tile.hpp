// What the splat and the slice share: walking over a shard's blocks and their weights.
#pragma once

#include "shard.hpp"
#include "signal.hpp"

#if defined(__GNUC__) && defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace ffccrf {

// Weights are unpacked for only this many points at a time, to overlap with the random accesses.
constexpr int STRIP = 8;

// Loops over the corners are unrolled up to these dimensions; more would slow the compilation.
constexpr int UNROLLED_FOR_CHANNEL = 8;
constexpr int UNROLLED_FOR_PACK = 8;

// Call work(d), with d as a constant if a vertex is one pack of a common size.
template <class Packed, int Max = UNROLLED_FOR_PACK, class Work>
FFCCRF_INLINE void with_dimensions(int d, size_t width, Work work) {
    constexpr bool IS_COMMON = sizeof(Packed) < CACHE_LINE || Packed::WIDTH == 24;
    if (width != Packed::WIDTH) return work(d);
    specialized<IS_COMMON ? Max : 0>(d, work);
}

// Return `width`, as a constant if `with_dimensions` has found it to be one.
template <class Packed, class Dimensions>
constexpr size_t vertex_width(size_t width) {
    return std::is_same_v<Dimensions, int> ? known_width<Packed>(width) : Packed::WIDTH;
}

// Room for a copy of a tile's values. It is at least a strip of the widest vertices.
constexpr size_t TILE_BYTES = STRIP * MAX_CHANNELS * sizeof(double);

// What a core's own cache holds, at a guess.
constexpr size_t CACHED_BYTES = size_t{1} << 19;

// Rows of one block. Loops run over whole strips: rows past `count` sit on vertex 0.
struct Tile {
    const Fraction* fractions;
    size_t row;
    int count;
    size_t n_vertices;  // Of the shard.
    Lookahead lookahead;

    FFCCRF_INLINE int padded_count() const { return (count + STRIP - 1) / STRIP * STRIP; }
};

// Call visit(tile) for the rows of the block at `row`, at most `limit` at a time.
template <class Visit>
FFCCRF_INLINE void for_each_tile(const Shard& shard, size_t row, const Signal& signal, int limit,
                                 Visit visit) {
    const int count = block_size(row, shard.stop);
    const Fraction* block = shard.fractions(row);
    for (int first = 0; first < count; first += limit) {
        const int n_rows = std::min(limit, count - first);
        // Built in place: copying fields that were just written stalls the processor.
        visit(Tile{block + first, row + first, n_rows, shard.n_vertices,
                   Lookahead(block + first * (2 * shard.d + 1), signal, row + first)});
    }
}

// Return how many rows, in whole strips, fit in TILE_BYTES.
inline int rows_per_tile(const Layout& layout) {
    return static_cast<int>(std::min<size_t>(BLOCK, TILE_BYTES / layout.bytes() / STRIP * STRIP));
}

template <class T>
FFCCRF_INLINE Pack<4, T> load_fractions(const Fraction* source) {
#if defined(__GNUC__) && defined(__SSE2__)
    // GCC would widen the lanes one by one.
    const __m128i packed = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(source));
    const auto lanes =
        (Lanes<std::int32_t, 16>::Vector)_mm_unpacklo_epi16(packed, _mm_setzero_si128());
    return pack_of<T>(lanes[0], lanes[1], lanes[2], lanes[3]);
#else
    return pack_of<T>(source[0], source[1], source[2], source[3]);
#endif
}

// Call visit(k, weights) with the weights, times ONE, of four adjacent points on each corner k.
template <class T, class Dimensions, class Visit>
FFCCRF_INLINE void for_each_weight(const Fraction* fractions, Dimensions d, Visit visit) {
    auto above = pack_of<T>(ONE, ONE, ONE, ONE);
    for_each_index(d, [&](int k) FFCCRF_LAMBDA {
        const auto below = load_fractions<T>(fractions + k * BLOCK);
        visit(k, above - below);
        above = below;
    });
    visit(d, above);
}

// Call visit(i, corners, weights) for each point, with strides of BLOCK and STRIP. The weights
// include ONE and the factor that the signal has for the point's row. The `vertices`, of this
// `width`, are only requested ahead.
template <class T, class Dimensions, class Visit>
FFCCRF_INLINE void for_each_point(const Tile& tile, Dimensions d, const Signal& signal,
                                  const T* vertices, size_t width, Visit visit) {
    using Four = Pack<4, T>;
    alignas(CACHE_LINE) T factors[BLOCK], weights[(MAX_DIMENSIONS + 1) * STRIP];
    signal.row_factors(tile.row, tile.count, tile.padded_count(), factors);
    for (int start = 0; start < tile.count; start += STRIP) {
        tile.lookahead.request_packs<STRIP>(start, d);
        for (int i = 0; i < STRIP; i += 4) {
            const Four factor = Four::load(factors + start + i);
            for_each_weight<T>(tile.fractions + start + i, d,
                               [&](int k, const Four& weight) FFCCRF_LAMBDA {
                                   (weight * factor).store(weights + k * STRIP + i);
                               });
        }
        // The processor looks too few instructions ahead to overlap the misses of wide vertices.
        const size_t bytes = width * sizeof(T);
        const bool requests = bytes >= CACHE_LINE && bytes * tile.n_vertices > CACHED_BYTES &&
                              start + STRIP < tile.count;
        for (int i = 0; i < STRIP; ++i) {
            const Corner* corners = tile.fractions + d * BLOCK + start + i;
            for (int k = 0; requests && k <= d; ++k) {
                const T* vertex = vertices + corners[k * BLOCK + STRIP] * width;
                prefetch(vertex);
                prefetch(vertex, bytes - 1);
            }
            visit(start + i, corners, weights + i);
        }
    }
}

}  // namespace ffccrf
