// Slicing at points that were not there when the vertices were made.
#pragma once

#include "embedding.hpp"
#include "ffccrf/_support/team.hpp"
#include "vertex_table.hpp"

namespace ffccrf {

// Add to rows [start, stop) of `out` the (n_vertices + 1, n_channels) values, interpolated.
inline void slice_queries(const Cloud& cloud, const Frame& frame, const VertexTable& table,
                          const double* values, size_t n_channels, size_t start, size_t stop,
                          double* out) {
    const int d = cloud.d;
    Simplices simplices;
    for (size_t row = start; row < stop; row += BLOCK) {
        const int count = block_size(row, stop);
        embed(cloud, frame, row, count, simplices);
        specialized<1>(frame.n_words, [&](auto n_words) {
            const auto view = table.view(n_words);
            for (int i = 0; i < count; ++i) {
                for_each_corner(simplices, i, frame.steps, d, n_words, [&](int, const Word* key) {
                    prefetch(view.slots + view.home(key));
                });
            }
            for (int i = 0; i < count; ++i) {
                // Beyond its reach, the frame's keys wrap round. NaN fails this test too.
                bool inside = true;
                for (int j = 0; j < d; ++j) {
                    inside &= std::abs(simplices.position[j][i]) <= frame.reach[j] * ONE;
                }
                if (!inside) continue;
                double* sums = out + (row + i) * n_channels;
                int above = ONE;
                for_each_corner(simplices, i, frame.steps, d, n_words, [&](int k, const Word* key) {
                    const int below = k < d ? simplices.edges[k][i] >> AXIS_BITS : 0;
                    const double weight = double(std::exchange(above, below) - below) / ONE;
                    const double* vertex = values + view.find(key) * n_channels;
                    for (size_t c = 0; c < n_channels; ++c) sums[c] += weight * vertex[c];
                });
            }
        });
    }
}

inline void slice_queries(Team team, const Cloud& cloud, const Frame& frame,
                          const VertexTable& table, const double* values, size_t n_channels,
                          double* out) {
    team.for_each_range(cloud.n_points, [&](size_t start, size_t stop, int) {
        slice_queries(cloud, frame, table, values, n_channels, start, stop, out);
    });
}

}  // namespace ffccrf
