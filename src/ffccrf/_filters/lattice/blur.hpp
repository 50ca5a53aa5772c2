// Sums that involve only vertices: the blur, and the exchange between shards and lattice.
#pragma once

#include "chains.hpp"
#include "layout.hpp"

namespace ffccrf {

// Values on all of the lattice's vertices. The blur sweeps them again and again, so it takes a few
// channels at a time, each few in a plane of its own that has a chance to stay in the cache.
struct Planes {
    void* data;
    Layout layout;  // Of a vertex in one plane.
    size_t n_planes, n_rows;

    size_t plane_bytes() const { return n_rows * layout.bytes(); }
    void* plane(size_t index) const { return static_cast<char*>(data) + index * plane_bytes(); }
};

constexpr size_t MAX_PLANE_WIDTH = 32;  // In bytes: one vector.

// Divide vertices of this layout into planes, if `split`, or keep them in one.
inline Planes planes_of(void* data, Layout layout, size_t n_rows, bool split) {
    const size_t n_planes = split ? std::max<size_t>(1, layout.bytes() / MAX_PLANE_WIDTH) : 1;
    return {data, {layout.is_double, layout.width / n_planes}, n_planes, n_rows};
}

template <class Packed>
FFCCRF_INLINE void request_pack(const void* start) {
    for (size_t at = 0; at < sizeof(Packed); at += CACHE_LINE) prefetch(start, at);
}

template <class Packed, class T, class Links>
FFCCRF_INLINE void blur_run(const Vertex* chain, const Vertex* end, const Vertex* last_member,
                            Links n_links, T* values, size_t width) {
    // Wide values outgrow the cache, so they are requested this many members ahead.
    constexpr bool WIDE = Packed::WIDTH > 1;
    constexpr int AHEAD = sizeof(Packed) < CACHE_LINE ? 96 : 32;
    for (; chain < end; chain += n_links + 1) {
        prefetch(chain, 2048);
        // The last chains request themselves.
        const Vertex* later = last_member - chain > AHEAD + n_links ? chain + AHEAD : chain;
        for (size_t first = 0; first < width; first += Packed::WIDTH) {
            T* target = values + first + chain[0] * width;
            if (WIDE) request_pack<Packed>(values + first + later[0] * width);
            auto current = Packed::load(target), sum = current;
            for_each_index(n_links, [&](int link) FFCCRF_LAMBDA {
                T* source = values + first + chain[link + 1] * width;
                if (WIDE) request_pack<Packed>(values + first + later[link + 1] * width);
                const auto next = Packed::load(source);
                (sum + next * T(0.5)).store(target);
                sum = next + current * T(0.5);
                current = next;
                target = source;
            });
            sum.store(target);
        }
    }
}

// Convolve with (½, 1, ½), in place, one of `n_pieces` shares of the chains.
inline void blur(const Chains& chains, size_t piece, size_t n_pieces, void* sums, Layout layout) {
    if (!chains.n_runs) return;
    const size_t n_members = chains.runs[chains.n_runs - 1].stop;
    const auto boundary = [&](size_t index) {
        return std::partition_point(chains.runs, chains.runs + chains.n_runs, [&](const Run& run) {
            return run.start < n_members * index / n_pieces;
        });
    };
    const Run *first = boundary(piece), *last = boundary(piece + 1);
    const Vertex* members = chains.members;
    with_pack(layout, [&](auto pack) {
        using Packed = decltype(pack);
        vectorized([=]() FFCCRF_LAMBDA {
            auto* values = static_cast<typename Packed::Number*>(sums);
            const size_t width = known_width<Packed>(layout.width);
            constexpr int UNROLLED = Packed::WIDTH == 1 ? 7 : sizeof(Packed) < CACHE_LINE ? 3 : 1;
            for (const Run* run = first; run < last; ++run) {
                const Vertex *begin = members + run->start, *end = members + run->stop;
                specialized<UNROLLED>(run->length - 1, [&](auto n_links) FFCCRF_LAMBDA {
                    blur_run<Packed>(begin, end, members + n_members - 1, n_links, values, width);
                });
            }
        });
    });
}

// Add vertices [start, stop) of `source` to those of `target`.
inline void add_vertices(const void* source, size_t start, size_t stop, void* target,
                         Layout layout) {
    with_number(layout.is_double, [&](auto number) {
        const auto* terms = static_cast<const decltype(number)*>(source);
        auto* sums = static_cast<decltype(number)*>(target);
        vectorized([=]() FFCCRF_LAMBDA {
            for (size_t i = start * layout.width; i < stop * layout.width; ++i) sums[i] += terms[i];
        });
    });
}

// Call visit(pack, own, shared) with each pack of a shard's vertices [start, stop), among its own
// values and in the lattice's planes, which must be split.
template <class Visit>
void for_each_shared(const Vertex* to_lattice, size_t start, size_t stop, void* local,
                     const Planes& lattice, Visit visit) {
    with_pack(lattice.layout, [&](auto pack) {
        using Packed = decltype(pack);
        if constexpr (sizeof(Packed) <= MAX_PLANE_WIDTH) {
            vectorized([=, planes = lattice]() FFCCRF_LAMBDA {
                constexpr size_t WIDTH = Packed::WIDTH, AHEAD = 48;
                const size_t n_planes = sizeof(Packed) < MAX_PLANE_WIDTH ? 1 : planes.n_planes;
                auto* own = static_cast<typename Packed::Number*>(local) + start * n_planes * WIDTH;
                for (size_t vertex = start; vertex < stop; ++vertex) {
                    const size_t later = vertex + AHEAD < stop ? vertex + AHEAD : vertex;
                    auto* shared = static_cast<typename Packed::Number*>(planes.data);
                    for (size_t plane = 0; plane < n_planes; ++plane) {
                        // Single numbers lie so close that the processor follows them by itself.
                        if (WIDTH > 1) prefetch(shared + to_lattice[later] * WIDTH);
                        visit(Packed{}, own, shared + to_lattice[vertex] * WIDTH);
                        own += WIDTH;
                        shared += planes.n_rows * WIDTH;
                    }
                }
            });
        }
    });
}

// Add a shard's vertices [start, stop) to the lattice's.
inline void add_to_lattice(const Vertex* to_lattice, size_t start, size_t stop, void* local,
                           const Planes& lattice) {
    for_each_shared(to_lattice, start, stop, local, lattice,
                    [](auto pack, auto* own, auto* shared)
                        FFCCRF_LAMBDA { (pack.load(shared) + pack.load(own)).store(shared); });
}

// Set a shard's vertices [0, stop) to the lattice's.
inline void copy_from_lattice(const Vertex* to_lattice, size_t stop, const Planes& lattice,
                              void* local) {
    for_each_shared(to_lattice, 0, stop, local, lattice,
                    [](auto pack, auto* own, auto* shared)
                        FFCCRF_LAMBDA { pack.load(shared).store(own); });
}

}  // namespace ffccrf
