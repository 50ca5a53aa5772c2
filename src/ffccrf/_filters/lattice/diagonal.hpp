// Each point's weight on itself.
//
// That is a sum over ordered pairs (a, b) of its corners. Going round the simplex from a to b
// takes one step along each of a set of axes. The blur carries weight from a to b only by those
// steps, or by the opposite steps along all other axes, which is the way from b to a reversed. So
// a pair counts 2^-steps for each of two orders, rising and falling, in which the vertices on the
// way all exist. The way from a corner to itself takes either all axes or none.
#pragma once

#include <cmath>

#include "ffccrf/_support/team.hpp"
#include "shard.hpp"

namespace ffccrf {

// Answers by following the (n_vertices + 1, d + 1) successors.
struct WalkedPaths {
    const Vertex* next;
    int d;

    FFCCRF_INLINE void request(Vertex) const {}
    FFCCRF_INLINE bool has_all(Vertex) const { return false; }

    FFCCRF_INLINE int count(Vertex from, unsigned axes) const {
        Vertex rising = from, falling = from;
        for (int j = 0; j <= d && rising; ++j) {
            if (axes >> j & 1) rising = next[size_t{rising} * (d + 1) + j];
        }
        for (int j = d; j >= 0 && falling; --j) {
            if (axes >> j & 1) falling = next[size_t{falling} * (d + 1) + j];
        }
        return (rising != 0) + (falling != 0);
    }
};

constexpr int MAX_TABULATED_DIMENSIONS = 8;

// A vertex has a two-bit count for each set of axes, at the number whose bits are that set.
constexpr size_t path_words(int d) { return d <= 4 ? 1 : size_t{1} << (d - 4); }

// Set, in (n_vertices + 1, path_words) zeros, a count of 1 for each set of axes along which a
// vertex can step in the given order. The two orders' tables may then be added.
inline void tabulate_paths(const Vertex* next, size_t n_vertices, int d, bool rising, Word* paths) {
    constexpr Word WITHOUT_AXIS[] = {0x3333333333333333, 0x0F0F0F0F0F0F0F0F, 0x00FF00FF00FF00FF,
                                     0x0000FFFF0000FFFF, 0x00000000FFFFFFFF};
    const size_t n_words = path_words(d);
    for (size_t vertex = 1; vertex <= n_vertices; ++vertex) paths[vertex * n_words] = 1;
    for (int done = 0; done <= d; ++done) {
        // The sets whose first step is this axis are the successor's sets without it. Only
        // words for sets of the axes done so far can be other than zero.
        const int axis = rising ? d - done : done;
        const size_t jump = axis < 5 ? 0 : size_t{1} << (axis - 5);
        const size_t stride = rising && jump ? 2 * jump : 1;
        const size_t used = rising ? n_words : std::max<size_t>(jump, 1);
        const Word kept = jump ? ~Word{0} : WITHOUT_AXIS[axis];
        const int shift = jump ? 0 : 2 << axis;
        for (size_t vertex = 1; vertex <= n_vertices; ++vertex) {
            const Word* source = paths + next[vertex * (d + 1) + axis] * n_words;
            Word* target = paths + vertex * n_words + jump;
            for (size_t w = 0; w < used; w += stride) target[w] |= (source[w] & kept) << shift;
        }
    }
}

// Answers from the counts that tabulate_paths made.
template <int D>
struct TabulatedPaths {
    static constexpr size_t N_WORDS = path_words(D);
    const Word* counts;

    FFCCRF_INLINE void request(Vertex from) const { prefetch(counts + from * N_WORDS); }

    FFCCRF_INLINE bool has_all(Vertex from) const {
        Word all = 0xAAAAAAAAAAAAAAAA >> (D < 4 ? 64 - (4 << D) : 0), missing = 0;
        for (size_t w = 0; w < N_WORDS; ++w) missing |= all & ~counts[from * N_WORDS + w];
        return !missing;
    }

    FFCCRF_INLINE int count(Vertex from, unsigned axes) const {
        return counts[from * N_WORDS + (N_WORDS > 1 ? axes / 32 : 0)] >> 2 * axes % 64 & 3;
    }
};

// Return a point's weight on itself, times 2^(d + 1) ONE², which makes it an integer.
template <class Dimensions, class Paths>
FFCCRF_INLINE std::int64_t self_weight(Dimensions d, const Vertex* corners,
                                       const std::int64_t* weights, const Vertex* next,
                                       const Paths& paths) {
    const int n_corners = d + 1;
    const auto wrap = [=](int k) FFCCRF_LAMBDA {
        return k < n_corners ? k : k - n_corners;
    };
    bool complete = true;
    for (int a = 0; a <= d; ++a) complete &= paths.has_all(corners[a]);

    std::int64_t total = 0;
    if (complete) {
        // Every count is 2, so one corner's sum over the others gives the next one's.
        std::int64_t sum = 0;
        for (int b = 1; b <= n_corners; ++b) sum = 2 * sum + weights[wrap(b)];
        for (int a = 0; a <= d; ++a) {
            total += weights[a] * ((weights[a] << n_corners) + 2 * sum);
            sum = 2 * sum - (weights[wrap(a + 1)] << n_corners) + weights[wrap(a + 1)];
        }
        return total;
    }

    unsigned edges[MAX_DIMENSIONS + 1];  // The axis from each corner to the next, as a bit.
    edges[d] = 1u << d;
    for (int a = 0; a < d; ++a) {
        const Vertex* successors = next + size_t{corners[a]} * n_corners;
        edges[a] = 0;
        for (int j = 0; j < d; ++j) edges[a] |= unsigned{successors[j] == corners[a + 1]} << j;
    }
    for (int a = 0; a <= d; ++a) {
        // The first step leads to the next corner, in either order.
        std::int64_t sum = 2 * (weights[a] + weights[wrap(a + 1)]);
        unsigned axes = edges[a];
        for (int steps = 2; steps <= n_corners; ++steps) {
            axes |= edges[wrap(a + steps - 1)];
            sum = 2 * sum + paths.count(corners[a], axes) * weights[wrap(a + steps)];
        }
        total += weights[a] * sum;
    }
    return total;
}

template <class Dimensions, class Paths>
void fill_diagonal_by(const Shard& shard, Dimensions d, const Vertex* next, Paths paths,
                      double gain, double* diagonal) {
    const double unit = std::ldexp(gain / ONE / ONE, -(d + 1));
    vectorized([=]() FFCCRF_LAMBDA {
        Vertex corners[BLOCK][MAX_DIMENSIONS + 1];
        for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
            const int count = block_size(row, shard.stop);
            const Corner* local = shard.corners(row);
            for (int i = 0; i < count; ++i) {
                for (int k = 0; k <= d; ++k) corners[i][k] = shard.to_lattice[local[k * BLOCK + i]];
            }
            for (int i = 0; i < count; ++i) {
                std::int64_t weights[MAX_DIMENSIONS + 1];
                for (int k = 0; k <= d; ++k) {
                    weights[k] = weight_of(shard.fractions(row), d, k, i);
                    if (d < 4) continue;
                    const Vertex later = corners[std::min(i + 4, count - 1)][k];
                    paths.request(later);
                    prefetch(next + size_t{later} * (d + 1));
                }
                diagonal[row + i] = unit * self_weight(d, corners[i], weights, next, paths);
            }
        }
    });
}

// Write the shard's rows of the diagonal. The counts are not read above their largest dimension.
inline void fill_diagonal(const Shard& shard, const Vertex* next, const Word* counts, double gain,
                          double* diagonal) {
    specialized<MAX_TABULATED_DIMENSIONS>(shard.d, [&](auto d) {
        if constexpr (std::is_same_v<decltype(d), int>) {
            fill_diagonal_by(shard, d, next, WalkedPaths{next, d}, gain, diagonal);
        } else {
            const TabulatedPaths<decltype(d)::value> paths{counts};
            fill_diagonal_by(shard, d, next, paths, gain, diagonal);
        }
    });
}

// Write the table for the rising order, and after it the one for the falling order.
inline void tabulate_both_orders(Team team, const Vertex* next, size_t n_vertices, int d,
                                 Word* paths) {
    const size_t size = (n_vertices + 1) * path_words(d);
    team.for_each(2, [&](size_t order, int) {
        tabulate_paths(next, n_vertices, d, order == 0, paths + order * size);
    });
}

inline void fill_diagonals(Team team, const Shard* shards, size_t n_shards, const Vertex* next,
                           const Word* counts, double gain, double* diagonal) {
    team.for_each(n_shards, [&](size_t index, int) {
        fill_diagonal(shards[index], next, counts, gain, diagonal);
    });
}

}  // namespace ffccrf
