// From points to the simplices that hold them.
//
// In the basis of d of its d + 1 blur directions, the permutohedral lattice is the integer grid,
// with each cell cut into d! simplices. A point's simplex starts at the floor of its coordinates
// and steps along the axes in order of falling fractional part. The gaps between those sorted
// fractions are its barycentric weights.
#pragma once

#include <cmath>

#include "cloud.hpp"

namespace ffccrf {

// The arrays of _frame.py's Frame.
struct Frame {
    const double* centres;
    const double* factors;
    const double* reach;
    const Word* steps;
    const Word* group_step;
    const Word* origin;
    int n_words;
};

constexpr int AXIS_BITS = 4;
constexpr int AXIS_MASK = (1 << AXIS_BITS) - 1;
constexpr std::uint32_t CELL_BIAS = 1u << 30;  // Keeps cell numbers positive.

struct Simplices {
    alignas(64) Word first_key[MAX_WORDS][BLOCK];
    // A fraction above the number of its axis, so that one sort orders both.
    alignas(64) std::int32_t edges[MAX_DIMENSIONS][BLOCK];
    // Lattice coordinates, times ONE.
    alignas(64) double position[MAX_DIMENSIONS][BLOCK];
};

FFCCRF_INLINE void read_centred(const Cloud& cloud, const Frame& frame, size_t row, int count,
                                Simplices& out) {
    const std::ptrdiff_t group = common_group(cloud, row, count);
    for (int j = 0; j < cloud.d; ++j) {
        double* values = out.position[j];
        const double factor = frame.factors[j] * ONE;
        read(cloud, j, row, count, values);
        if (group >= 0) {
            const double centre = frame.centres[group * cloud.d + j];
            for (int i = 0; i < BLOCK; ++i) values[i] = (values[i] - centre) * factor;
        } else {
            for (int i = 0; i < count; ++i) {
                const double centre = frame.centres[cloud.groups[row + i] * cloud.d + j];
                values[i] = (values[i] - centre) * factor;
            }
        }
    }
    for (int w = 0; w < frame.n_words; ++w) {
        Word origin = frame.origin[w];
        for (int j = 0; j < cloud.d; ++j) origin -= CELL_BIAS * frame.steps[j * frame.n_words + w];
        std::fill_n(out.first_key[w], BLOCK, origin + group * frame.group_step[w]);
        for (int i = 0; group < 0 && i < count; ++i) {
            out.first_key[w][i] = origin + cloud.groups[row + i] * frame.group_step[w];
        }
    }
}

// Change to the lattice's basis; _frame.py has the same map as a matrix.
FFCCRF_INLINE void change_basis(int d, Simplices& out) {
    alignas(64) double tail[BLOCK];
    for (int i = 0; i < BLOCK; ++i) tail[i] = (d + 1) * out.position[d - 1][i];
    for (int j = d - 1; j > 0; --j) {
        for (int i = 0; i < BLOCK; ++i) {
            const double previous = out.position[j - 1][i];
            out.position[j][i] = tail[i] - j * previous;
            tail[i] += previous;
        }
    }
    for (int i = 0; i < BLOCK; ++i) out.position[0][i] = tail[i];
}

FFCCRF_INLINE void split_into_cells(int d, const Frame& frame, Simplices& out) {
    // Adding 2^52 leaves the nearest integer in the low bits. Unlike a cast, it has vector form
    // on every processor and is defined for NaN.
    constexpr double SHIFT = 0x1p52 + double{CELL_BIAS} * ONE;
    for (int j = 0; j < d; ++j) {
        alignas(64) std::uint32_t cells[BLOCK];
        for (int i = 0; i < BLOCK; ++i) {
            const double shifted = out.position[j][i] + SHIFT;
            std::uint64_t bits;
            std::memcpy(&bits, &shifted, sizeof bits);
            cells[i] = static_cast<std::uint32_t>(bits / ONE);
            out.edges[j][i] = static_cast<std::uint32_t>(bits) % ONE << AXIS_BITS | j;
        }
        for (int w = 0; w < frame.n_words; ++w) {
            const Word step = frame.steps[j * frame.n_words + w];
            for (int i = 0; i < BLOCK; ++i) out.first_key[w][i] += cells[i] * step;
        }
    }
}

// Insertion sort as a fixed network, which has no branches.
FFCCRF_INLINE void sort_edges(int d, Simplices& out) {
    for (int last = 1; last < d; ++last) {
        for (int j = last; j > 0; --j) {
            for (int i = 0; i < BLOCK; ++i) {
                const std::int32_t a = out.edges[j - 1][i], b = out.edges[j][i];
                out.edges[j - 1][i] = a > b ? a : b;
                out.edges[j][i] = a > b ? b : a;
            }
        }
    }
}

inline void embed(const Cloud& cloud, const Frame& frame, size_t row, int count, Simplices& out) {
    vectorized([&]() FFCCRF_LAMBDA {
        read_centred(cloud, frame, row, count, out);
        change_basis(cloud.d, out);
        split_into_cells(cloud.d, frame, out);
        sort_edges(cloud.d, out);
    });
}

// Call visit(k, key) at each corner k of point i's simplex.
template <class Dimensions, class Words, class Visit>
FFCCRF_INLINE void for_each_corner(const Simplices& simplices, int i, const Word* steps,
                                   Dimensions d, Words n_words, Visit visit) {
    Word key[MAX_WORDS];
    for (int w = 0; w < n_words; ++w) key[w] = simplices.first_key[w][i];
    visit(0, key);
    for_each_index(d, [&](int k) FFCCRF_LAMBDA {
        const Word* step = steps + (simplices.edges[k][i] & AXIS_MASK) * n_words;
        for (int w = 0; w < n_words; ++w) key[w] += step[w];
        visit(k + 1, key);
    });
}

}  // namespace ffccrf
