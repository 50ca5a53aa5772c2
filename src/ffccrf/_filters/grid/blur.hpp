// One patch's blur along its first axis, which comes out as the last.
//
// Turning the axes lets one loop serve them all, and after d passes they are back in order.
#pragma once

#include "ffccrf/_support/pack.hpp"
#include "ffccrf/_support/team.hpp"

namespace ffccrf::grid {

constexpr int MAX_SIDE = 96;  // The taps reach less far than a patch is long.
constexpr int OVERHANG = 3;   // Four nodes are summed together, so the taps end in three zeros.

struct Band {
    const double* centre;  // The taps, from centre[-reach - OVERHANG] to centre[reach + OVERHANG].
    int reach, side, cells;
};

// Blur `Lines` of a patch's `n_lines` lines. `sources` are the patches of the tile before, the
// tile itself and the one after, or null.
template <int Lines>
FFCCRF_INLINE void blur_lines(const Band& band, const double* const sources[3], size_t n_lines,
                              size_t line, double* patch) {
    const int reach = band.reach, side = band.side;
    // The sources overlap. Here they are added up, over the nodes from `low` to `high`.
    double buffer[3 * MAX_SIDE][Lines];
    const auto nodes = buffer + MAX_SIDE;
    const int low = sources[0] ? -reach : 0, high = sources[2] ? side + reach : side;
    std::fill_n(reinterpret_cast<char*>(nodes + low), (high - low) * sizeof *nodes, 0);
    using P = Pack<Lines>;
    for (int neighbor = 0; neighbor < 3; ++neighbor) {
        if (!sources[neighbor]) continue;
        const int shift = (neighbor - 1) * band.cells;
        for (int j = std::max(low, shift); j < std::min(high, shift + side); ++j) {
            const double* source = sources[neighbor] + (j - shift) * n_lines + line;
            // These are more streams than the processor follows by itself.
            if (Lines > 1) prefetch(source, 2 * sizeof *nodes);
            (P::load(nodes[j]) + P::load(source)).store(nodes[j]);
        }
    }
    for (int i = 0; i < side; i += 4) {
        Quad sums[Lines] = {};
        for (int j = std::max(low, i - reach); j < std::min(high, i + 4 + reach); ++j) {
            const Quad taps = Quad::load(band.centre + i - j);
            for_each_index(Constant<Lines>{}, [&](int k) FFCCRF_LAMBDA {
                sums[k] = sums[k] + taps * nodes[j][k];
            });
        }
        for_each_index(Constant<Lines>{}, [&](int k) FFCCRF_LAMBDA {
            sums[k].store(patch + (line + k) * side + i);
        });
    }
}

// `links` are the three source tiles' places in `patches`, of shape (tiles, channels, size), or -1.
inline void blur(const Band& band, const std::ptrdiff_t* links, const double* patches,
                 size_t n_channels, size_t size, double* out) {
    const size_t n_lines = size / band.side;
    vectorized([&]() FFCCRF_LAMBDA {
        for (size_t channel = 0; channel < n_channels; ++channel, out += size) {
            const double* sources[3];
            for (int k = 0; k < 3; ++k) {
                const size_t patch = links[k] * n_channels + channel;
                sources[k] = links[k] < 0 ? nullptr : patches + patch * size;
            }
            if (n_lines == 1) {
                blur_lines<1>(band, sources, 1, 0, out);
                continue;
            }
            for (size_t line = 0; line < n_lines; line += 8) {
                blur_lines<8>(band, sources, n_lines, line, out);
            }
        }
    });
}

inline void blur_tiles(Team team, const Band& band, const std::ptrdiff_t* links, size_t n_tiles,
                       const double* patches, size_t n_channels, size_t size, double* out) {
    team.for_each_range(n_tiles, [&](size_t start, size_t stop, int) {
        for (size_t tile = start; tile < stop; ++tile) {
            blur(band, links + 3 * tile, patches, n_channels, size, out + tile * n_channels * size);
        }
    });
}

}  // namespace ffccrf::grid
