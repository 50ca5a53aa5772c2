// A run of rows: the corners and weights of their simplices.
#pragma once

#include "embedding.hpp"
#include "vertex_table.hpp"

namespace ffccrf {

// A shard numbers its own vertices, and ends before they outgrow 16 bits. That halves the indices
// that a pass must stream, keeps the values that it touches in the cache, and leaves threads
// nothing to share. Each block holds d rows of sorted fractions, then d + 1 rows of corners.
struct Shard {
    int d;
    size_t start, stop;
    size_t n_vertices;
    std::uint16_t* blocks;
    Vertex* to_lattice;  // The lattice's number for each of the shard's vertices.

    FFCCRF_INLINE Fraction* fractions(size_t row) const {
        return blocks + (row - start) * (2 * d + 1);
    }
    FFCCRF_INLINE Corner* corners(size_t row) const { return fractions(row) + d * BLOCK; }
};

// Return the barycentric weight, times ONE, of corner k of a block's point i.
template <class Dimensions>
FFCCRF_INLINE int weight_of(const Fraction* fractions, Dimensions d, int k, int i) {
    return (k ? fractions[(k - 1) * BLOCK + i] : ONE) - (k < d ? fractions[k * BLOCK + i] : 0);
}

template <class Dimensions, class Words>
void number_corners(const Simplices& simplices, int count, const Word* steps, Dimensions d,
                    Words n_words, CornerTable& table, Fraction* fractions) {
    vectorized([=, &simplices, &table]() FFCCRF_LAMBDA {
        for (int k = 0; k < d; ++k) {
            for (int i = 0; i < BLOCK; ++i) {
                fractions[k * BLOCK + i] = simplices.edges[k][i] >> AXIS_BITS;
            }
        }
        Corner* corners = fractions + d * BLOCK;
        if (count < BLOCK) std::fill_n(corners, (d + 1) * BLOCK, 0);
        const auto view = table.view(n_words);
        for (int i = 0; i < count; ++i) {
            for_each_corner(simplices, i, steps, d, n_words, [&](int k, Word* key) FFCCRF_LAMBDA {
                corners[k * BLOCK + i] = static_cast<Corner>(table.insert(view, key));
            });
        }
    });
}

// Fill the shard's blocks and its empty table, and bring its stop forward if the table fills up.
// Return false if memory runs out.
inline bool fill_shard(const Cloud& cloud, const Frame& frame, CornerTable& table, Shard& shard) {
    const int d = cloud.d;
    Simplices simplices;
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        const int count = block_size(row, shard.stop);
        if (table.size + count * (d + 1) > UINT16_MAX) {
            shard.stop = row;
            break;
        }
        if (!table.reserve(count * (d + 1))) return false;
        embed(cloud, frame, row, count, simplices);
        const auto number = [&](auto dimensions, auto n_words) {
            number_corners(simplices, count, frame.steps, dimensions, n_words, table,
                           shard.fractions(row));
        };
        if (frame.n_words == 1) {
            specialized<8>(d, [&](auto dimensions) { number(dimensions, Constant<1>{}); });
        } else {
            specialized<2>(frame.n_words, [&](auto n_words) { number(d, n_words); });
        }
    }
    shard.n_vertices = table.size;
    return true;
}

// Write the shard's rows of the (n, d + 1) corners, in the lattice's numbers, and weights.
inline void export_simplices(const Shard& shard, Vertex* corners, double* weights) {
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        for (int i = 0; i < block_size(row, shard.stop); ++i) {
            for (int k = 0; k <= shard.d; ++k) {
                const size_t at = (row + i) * (shard.d + 1) + k;
                corners[at] = shard.to_lattice[shard.corners(row)[k * BLOCK + i]];
                weights[at] = double(weight_of(shard.fractions(row), shard.d, k, i)) / ONE;
            }
        }
    }
}

}  // namespace ffccrf
