// The caller's values, and asking for them ahead of time.
#pragma once

#include "layout.hpp"

namespace ffccrf {

// Some adjacent channels of a C-ordered (n, stride) array, each row to be multiplied by `factor`
// and, unless that is null, by its `scale`.
struct Signal {
    void* data;
    bool is_double;
    size_t stride, first_channel, n_channels;
    const double* scale;
    double factor;

    Layout layout() const {
        return stride == 1 ? Layout{is_double, 1} : packed_layout(is_double, n_channels);
    }

    template <class T>
    FFCCRF_INLINE T* row(size_t index) const {
        return static_cast<T*>(data) + index * stride + first_channel;
    }

    // Write the factors of `count` rows from `first`, and zeros up to `size`.
    template <class T>
    FFCCRF_INLINE void row_factors(size_t first, int count, int size, T* factors) const {
        if (scale) {
            for (int i = 0; i < count; ++i) factors[i] = static_cast<T>(factor * scale[first + i]);
        } else {
            std::fill_n(factors, count, static_cast<T>(factor));
        }
        std::fill(factors + count, factors + size, T{0});
    }
};

// Requests the memory of a later block, a little at a time from within a block's main loop.
// The processor's own prefetcher does not follow these streams through the random accesses.
struct Lookahead {
    static constexpr int ROWS = 2 * BLOCK;
    const void *blocks, *values, *scale;
    std::ptrdiff_t row_bytes, used_bytes;

    Lookahead(const void* block, const Signal& signal, size_t row) : blocks(block) {
        const size_t item = Layout{signal.is_double, 1}.bytes();
        values = static_cast<const char*>(signal.data) +
                 (row * signal.stride + signal.first_channel) * item;
        scale = signal.scale ? signal.scale + row : values;
        row_bytes = signal.stride * item;
        used_bytes = signal.n_channels * item;
    }

    // Cover `Count` rows from i of a single channel.
    template <int Count, class Dimensions>
    FFCCRF_INLINE void request_channel(int i, Dimensions d) const {
        request_points<Count>(i, d);
        for (int at = 0; at < Count; at += 8) prefetch(values, (ROWS + i + at) * row_bytes);
    }

    // The same for several channels.
    template <int Count, class Dimensions>
    FFCCRF_INLINE void request_packs(int i, Dimensions d) const {
        request_points<Count>(i, d);
        if (used_bytes == row_bytes) return request((ROWS + i) * row_bytes, Count * row_bytes);
        for (int at = 0; at < Count; ++at) request((ROWS + i + at) * row_bytes, used_bytes + 63);
    }

  private:
    template <int Count, class Dimensions>
    FFCCRF_INLINE void request_points(int i, Dimensions d) const {
        const int point_bytes = (2 * d + 1) * sizeof(Corner);
        for (int at = 0; at < Count * point_bytes; at += CACHE_LINE) {
            prefetch(blocks, (ROWS + i) * point_bytes + at);
        }
        for (int at = 0; at < Count; at += 8) prefetch(scale, (ROWS + i + at) * sizeof(double));
    }

    FFCCRF_INLINE void request(std::ptrdiff_t start, std::ptrdiff_t bytes) const {
        for (std::ptrdiff_t at = 0; at < bytes; at += CACHE_LINE) prefetch(values, start + at);
    }
};

}  // namespace ffccrf
