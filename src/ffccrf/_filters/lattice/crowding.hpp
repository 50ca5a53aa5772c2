// Keeping sums of floats accurate on vertices that many points share.
//
// A sum of m floats may be off by m / 2 roundings. So after each block, a vertex that has gathered
// BLOCK terms or more hands its sum over to a double, and no float ever sums 2 * BLOCK: the error
// stays under 8e-6 at the very worst. When that happens depends only on the points.
#pragma once

#include "ffccrf/_support/team.hpp"
#include "layout.hpp"
#include "shard.hpp"

namespace ffccrf {

struct Handover {
    std::uint16_t block;  // Counted from the shard's start.
    Corner vertex;
    std::uint16_t total;  // The crowded vertices are numbered from 0 as they first hand over.
};

struct Handovers {
    const Handover* items;
    size_t size;
    size_t n_totals;
};

inline size_t max_handovers(const Shard& shard) {
    return (shard.stop - shard.start) * (shard.d + 1) / BLOCK;
}

// List the shard's handovers in `items`. `scratch` is two zeros for each vertex, with vertex 0.
inline Handovers list_handovers(const Shard& shard, std::uint32_t* scratch, Handover* items) {
    std::uint32_t *counts = scratch, *totals_from_1 = scratch + shard.n_vertices + 1;
    std::uint16_t block = 0, n_totals = 0;
    size_t size = 0;
    for (size_t row = shard.start; row + BLOCK < shard.stop; row += BLOCK, ++block) {
        const size_t first = size;
        const Corner* corners = shard.corners(row);
        for (int k = 0; k <= shard.d; ++k, corners += BLOCK) {
            // Adjacent pixels share vertices, so the loop takes turns among parts of the block.
            for (int i = 0; i < BLOCK / 8; ++i) {
                prefetch(corners + 8 * i, 2 * (2 * shard.d + 1) * BLOCK * sizeof(Corner));
                for_each_index(Constant<8>{}, [&](int part) FFCCRF_LAMBDA {
                    const Corner vertex = corners[i + part * (BLOCK / 8)];
                    if (FFCCRF_UNLIKELY(++counts[vertex] == BLOCK)) items[size++].vertex = vertex;
                });
            }
        }
        for (Handover* item = items + first; item < items + size; ++item) {
            counts[item->vertex] = 0;
            if (!totals_from_1[item->vertex]) totals_from_1[item->vertex] = ++n_totals;
            item->block = block;
            item->total = static_cast<std::uint16_t>(totals_from_1[item->vertex] - 1);
        }
    }
    return {items, size, n_totals};
}

// The doubles of one shard's splat.
template <class Packed>
class Totals {
    using T = typename Packed::Number;

  public:
    Totals(const Handovers& handovers, double* totals, size_t width)
        : handovers_(handovers), next_(handovers.items), totals_(totals), width_(width) {
        std::fill_n(totals, handovers.n_totals * width, 0.0);
    }

    // Take over the sums that are due after this block, from each of `n_copies` of the vertices.
    void collect(size_t block, T* vertices, int n_copies = 1, size_t copy_stride = 0) {
        const size_t width = known_width<Packed>(width_);
        for (; next_ < handovers_.items + handovers_.size && next_->block == block; ++next_) {
            double* total = totals_ + next_->total * width;
            for (int turn = 0; turn < n_copies; ++turn) {
                T* vertex = vertices + turn * copy_stride + next_->vertex * width;
                for (size_t c = 0; c < width; ++c) total[c] += std::exchange(vertex[c], T{0});
            }
        }
    }

    // Add the totals back to their vertices.
    void restore(T* vertices) const {
        const Handover* item = handovers_.items;
        for (size_t total = 0; total < handovers_.n_totals; ++total) {
            while (item->total != total) ++item;
            T* vertex = vertices + item->vertex * width_;
            for (size_t c = 0; c < width_; ++c) vertex[c] += T(totals_[total * width_ + c]);
        }
    }

  private:
    const Handovers handovers_;
    const Handover* next_;
    double* totals_;
    size_t width_;
};

inline void list_all_handovers(Team team, const Shard* shards, size_t n_shards,
                               void* const* scratch, void* const* items, Handovers* found) {
    team.for_each(n_shards, [&](size_t index, int) {
        found[index] = list_handovers(shards[index], static_cast<std::uint32_t*>(scratch[index]),
                                      static_cast<Handover*>(items[index]));
    });
}

}  // namespace ffccrf
