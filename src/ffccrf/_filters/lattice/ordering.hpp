// Numbering vertices in the order of their coordinates.
//
// A step along an axis keeps that order, so the blur then reads memory as a few streams. So does
// the exchange with a shard whose own vertices are in the same order.
#pragma once

#include "shard.hpp"

namespace ffccrf {

// Write the rank, from 1, of each of the values [1, count], by their leading bits. Return false
// if memory runs out.
template <class Value>
bool rank_by(size_t count, Value value, Vertex* ranks) {
    constexpr int DIGIT_BITS = 11, N_DIGITS = 2;
    constexpr size_t RADIX = 1 << DIGIT_BITS;
    Buffer<Word> memory;
    if (!memory.resize(2 * count + 1)) return false;
    Word *items = memory.data(), *sorted = items + count;
    Word all_bits = 0;
    for (size_t i = 0; i < count; ++i) all_bits |= items[i] = value(i + 1);
    int shift = 0;
    while (all_bits >> shift >> DIGIT_BITS * N_DIGITS) ++shift;
    for (size_t i = 0; i < count; ++i) items[i] = items[i] >> shift << 32 | (i + 1);

    for (int digit = 0; digit < N_DIGITS; ++digit) {
        const auto digit_of = [=](Word item) {
            return (item >> (32 + digit * DIGIT_BITS)) % RADIX;
        };
        Vertex starts[RADIX + 1] = {};
        for (size_t i = 0; i < count; ++i) ++starts[digit_of(items[i]) + 1];
        for (size_t bin = 1; bin < RADIX; ++bin) starts[bin] += starts[bin - 1];
        for (size_t i = 0; i < count; ++i) sorted[starts[digit_of(items[i])]++] = items[i];
        std::swap(items, sorted);
    }
    ranks[0] = 0;
    for (size_t i = 0; i < count; ++i) ranks[items[i] & UINT32_MAX] = static_cast<Vertex>(i + 1);
    return true;
}

// Sort a table of one-word keys, which times `unscramble` are plain digits. Write the new numbers.
inline bool sort_table(VertexTable& table, Word unscramble, Vertex* numbers) {
    const auto digits = [&](size_t vertex) {
        return *table.key(vertex) * unscramble;
    };
    return rank_by(table.size, digits, numbers) && table.renumber(numbers);
}

// Give a shard the lattice's new `numbers`, and sort its own vertices to match.
inline bool sort_shard(const Shard& shard, const Vertex* numbers) {
    const size_t end = shard.n_vertices + 1;
    Buffer<Vertex> memory;
    if (!memory.resize(2 * end)) return false;
    Vertex *renamed = memory.data(), *ranks = renamed + end;
    for (size_t own = 0; own < end; ++own) renamed[own] = numbers[shard.to_lattice[own]];
    if (!rank_by(shard.n_vertices, [=](size_t own) { return renamed[own]; }, ranks)) return false;
    for (size_t own = 0; own < end; ++own) shard.to_lattice[ranks[own]] = renamed[own];
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        Corner* corners = shard.corners(row);
        for (int i = 0; i < (shard.d + 1) * BLOCK; i += 32) {
            prefetch(corners + i, 2 * (2 * shard.d + 1) * BLOCK * sizeof(Corner));
            for (int j = i; j < i + 32; ++j) corners[j] = static_cast<Corner>(ranks[corners[j]]);
        }
    }
    return true;
}

}  // namespace ffccrf
