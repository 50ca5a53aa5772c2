// Sums that involve only vertices: the blur, and the exchange between shards and lattice.
#pragma once

#include "chains.hpp"
#include "ffccrf/_support/pack.hpp"

namespace ffccrf {

template <int Width, class Links>
FFCCRF_INLINE void blur_run(const Vertex* chain, const Vertex* end, Links n_links, double* values,
                            size_t width) {
    for (; chain < end; chain += n_links + 1) {
        prefetch(chain, 2048);
        // Wide values outgrow the cache. The last chains of a run request themselves.
        const std::ptrdiff_t ahead = std::ptrdiff_t{8} * (n_links + 1);
        const Vertex* later = end - chain > ahead ? chain + ahead : chain;
        for (size_t first = 0; first < width; first += Width) {
            double* target = values + first + chain[0] * width;
            if (Width > 2) prefetch(values + first + later[0] * width);
            auto current = Pack<Width>::load(target), sum = current;
            for_each_index(n_links, [&](int link) FFCCRF_LAMBDA {
                double* source = values + first + chain[link + 1] * width;
                if (Width > 2) prefetch(values + first + later[link + 1] * width);
                const auto next = Pack<Width>::load(source);
                (sum + next * 0.5).store(target);
                sum = next + current * 0.5;
                current = next;
                target = source;
            });
            sum.store(target);
        }
    }
}

// Convolve with (½, 1, ½), in place, one of `n_pieces` shares of the chains.
inline void blur(const Chains& chains, size_t piece, size_t n_pieces, double* values,
                 size_t any_width) {
    if (!chains.n_runs) return;
    const size_t n_members = chains.runs[chains.n_runs - 1].stop;
    const auto boundary = [&](size_t index) {
        return std::partition_point(chains.runs, chains.runs + chains.n_runs, [&](const Run& run) {
            return run.start < n_members * index / n_pieces;
        });
    };
    const Run *first = boundary(piece), *last = boundary(piece + 1);
    const Vertex* members = chains.members;
    with_pack_width(any_width, [&](auto pack_width) {
        vectorized([=]() FFCCRF_LAMBDA {
            constexpr int WIDTH = decltype(pack_width)::value;
            const size_t width = WIDTH < PACK ? WIDTH : any_width;
            for (const Run* run = first; run < last; ++run) {
                const Vertex *begin = members + run->start, *end = members + run->stop;
                specialized<WIDTH == 1 ? 7 : 2>(run->length - 1, [&](auto n_links) FFCCRF_LAMBDA {
                    blur_run<WIDTH>(begin, end, n_links, values, width);
                });
            }
        });
    });
}

inline void add_values(const double* source, size_t start, size_t stop, double* target) {
    vectorized([=]() FFCCRF_LAMBDA {
        for (size_t i = start; i < stop; ++i) target[i] += source[i];
    });
}

// Call visit(pack, own, shared) with the offsets of each pack of a shard's vertices
// [start, stop) among its own values and among the lattice's.
template <class Visit>
void for_each_shared(const Vertex* to_lattice, size_t start, size_t stop, const double* lattice,
                     size_t any_width, Visit visit) {
    with_pack_width(any_width, [&](auto pack_width) {
        vectorized([=]() FFCCRF_LAMBDA {
            constexpr size_t WIDTH = decltype(pack_width)::value, AHEAD = 48;
            const size_t width = WIDTH < PACK ? WIDTH : any_width;
            for (size_t vertex = start; vertex < stop; ++vertex) {
                if (vertex + AHEAD < stop) prefetch(lattice + to_lattice[vertex + AHEAD] * width);
                for (size_t first = 0; first < width; first += WIDTH) {
                    visit(Pack<WIDTH>{}, vertex * width + first,
                          to_lattice[vertex] * width + first);
                }
            }
        });
    });
}

// Add a shard's vertices [start, stop) to the lattice's.
inline void add_to_lattice(const Vertex* to_lattice, size_t start, size_t stop, const double* local,
                           double* lattice, size_t width) {
    for_each_shared(
        to_lattice, start, stop, lattice, width,
        [=](auto pack, size_t own, size_t shared) FFCCRF_LAMBDA {
            (pack.load(lattice + shared) + pack.load(local + own)).store(lattice + shared);
        });
}

// Set a shard's vertices [0, stop) to the lattice's.
inline void copy_from_lattice(const Vertex* to_lattice, size_t stop, const double* lattice,
                              double* local, size_t width) {
    for_each_shared(to_lattice, 0, stop, lattice, width,
                    [=](auto pack, size_t own, size_t shared)
                        FFCCRF_LAMBDA { pack.load(lattice + shared).store(local + own); });
}

}  // namespace ffccrf
