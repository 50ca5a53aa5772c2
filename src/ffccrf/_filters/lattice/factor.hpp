// The loops of factor.py. Neither makes an array as long as the rows or the vertices.
#pragma once

#include "chains.hpp"
#include "shard.hpp"

namespace ffccrf {

template <bool NEXT, class T, class Width>
void add_along(const Chains& chains, T* values, Width width) {
    // Neighbours lie far apart in a large lattice, so their values are requested well ahead.
    constexpr size_t AHEAD = 96;
    const size_t n_members = chains.runs[chains.n_runs - 1].stop, stride = width;
    for (const Run* run = chains.runs; run < chains.runs + chains.n_runs; ++run) {
        specialized<3>(run->length - 1, [=](auto n_links) FFCCRF_LAMBDA {
            for (size_t first = run->start; first < run->stop; first += n_links + 1) {
                const Vertex* chain = chains.members + first;
                const Vertex* later = first + n_links + AHEAD < n_members ? chain + AHEAD : chain;
                prefetch(values + later[0] * stride);
                for_each_index(n_links, [=](int done) FFCCRF_LAMBDA {
                    prefetch(values + later[done + 1] * stride);
                    const int link = NEXT ? done : n_links - 1 - done;
                    T* __restrict target = values + chain[link + !NEXT] * stride;
                    const T* __restrict source = values + chain[link + NEXT] * stride;
                    for (int k = 0; k < width; ++k) target[k] += source[k];
                });
            }
        });
    }
}

// Add to each vertex's `width` values, in place, those of the next vertex or of the one before.
template <class T>
void add_neighbors(const Chains& chains, bool next, T* values, size_t width) {
    if (!chains.n_runs) return;
    specialized<8>(static_cast<int>(width), [&](auto known) {
        next ? add_along<true>(chains, values, known) : add_along<false>(chains, values, known);
    });
}

// A sparse matrix by rows.
struct Rows {
    size_t size;
    std::int64_t* starts;
    std::int32_t* columns;
    double* values;
};

// Multiply weights on the points by the barycentric weights. `last`, which has a zero for each
// vertex, marks where each was last entered. If the product has no columns yet, only count them.
inline void weigh_corners(const Shard* shards, const Rows& weights, std::int64_t* last,
                          const Rows& product) {
    const Shard* shard = shards;
    std::int64_t n_entries = product.starts[0] = 0;
    for (size_t row = 0; row < weights.size; product.starts[++row] = n_entries) {
        for (auto entry = weights.starts[row]; entry < weights.starts[row + 1]; ++entry) {
            const size_t point = weights.columns[entry];
            while (point < shard->start) --shard;
            while (point >= shard->stop) ++shard;
            const int i = (point - shard->start) % BLOCK;
            for (int k = 0; k <= shard->d; ++k) {
                const Vertex vertex = shard->to_lattice[shard->corners(point - i)[k * BLOCK + i]];
                if (last[vertex] <= product.starts[row]) last[vertex] = ++n_entries;
                if (!product.columns) continue;
                const double share = weight_of(shard->fractions(point - i), shard->d, k, i);
                product.columns[last[vertex] - 1] = vertex;
                product.values[last[vertex] - 1] += weights.values[entry] * share / ONE;
            }
        }
    }
}

}  // namespace ffccrf
