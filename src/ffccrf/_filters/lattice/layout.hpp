// How a vertex holds its channels: in the caller's own precision, padded to whole packs.
#pragma once

#include "ffccrf/_support/pack.hpp"

namespace ffccrf {

constexpr size_t CACHE_LINE = 64;
constexpr size_t MAX_CHANNELS = 256;  // At once. More go in batches.

struct Layout {
    bool is_double;
    size_t width;  // In numbers.

    size_t bytes() const { return width * (is_double ? sizeof(double) : sizeof(float)); }
};

// Return the narrowest layout that holds these channels in packs of one size.
inline Layout packed_layout(bool is_double, size_t n_channels) {
    const size_t item = Layout{is_double, 1}.bytes(), bytes = n_channels * item;
    const size_t unit = bytes <= 16 ? 16 : bytes <= 96 ? 32 : 64;
    return {is_double, (bytes + unit - 1) / unit * unit / item};
}

template <class Work>
FFCCRF_INLINE void with_number(bool is_double, Work work) {
    is_double ? work(double{}) : work(float{});
}

// Call `work` with one of the packs that make up a vertex of several channels.
template <class T, class Work>
FFCCRF_INLINE void with_pack(size_t width, Work work) {
    const size_t bytes = width * sizeof(T);
    if (bytes == 16) return work(Pack<16 / sizeof(T), T>{});
    if (bytes == 32) return work(Pack<32 / sizeof(T), T>{});
    if (bytes % 96 == 0) return work(Pack<96 / sizeof(T), T>{});
    work(Pack<64 / sizeof(T), T>{});
}

// The same for any vertex.
template <class Work>
FFCCRF_INLINE void with_pack(const Layout& layout, Work work) {
    with_number(layout.is_double, [&](auto number) FFCCRF_LAMBDA {
        using T = decltype(number);
        layout.width == 1 ? work(Pack<1, T>{}) : with_pack<T>(layout.width, work);
    });
}

// Return `width`, as a constant if such packs are always a whole vertex.
template <class Packed>
constexpr size_t known_width(size_t width) {
    return sizeof(Packed) < CACHE_LINE ? Packed::WIDTH : width;
}

}  // namespace ffccrf
