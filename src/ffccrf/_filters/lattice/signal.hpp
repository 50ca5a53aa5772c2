// Reading and writing the caller's values, a block at a time.
#pragma once

#include "ffccrf/_support/pack.hpp"

namespace ffccrf {

// Some adjacent channels of a C-ordered (n, stride) array, each row to be multiplied by `factor`
// and, unless that is null, by its `scale`.
struct Signal {
    void* data;
    bool is_double;
    size_t stride, first_channel, n_channels;
    const double* scale;
    double factor;

    template <class Work>
    FFCCRF_INLINE void with_row(size_t row, Work work) const {
        const size_t at = row * stride + first_channel;
        is_double ? work(static_cast<double*>(data) + at) : work(static_cast<float*>(data) + at);
    }
};

// A whole block of a contiguous channel, which needs no staging.
struct Channel {
    void* data;
    bool is_double = true;
    const double* scale = nullptr;
    double factor = 1;

    explicit Channel(double* staged) : data(staged) {}

    Channel(const Signal& signal, size_t row) : is_double(signal.is_double), factor(signal.factor) {
        signal.with_row(row, [&](void* start) { data = start; });
        if (signal.scale) scale = signal.scale + row;
    }

    FFCCRF_INLINE Quad scaled(int i, const Quad& quad) const {
        return scale ? quad * (Quad::load(scale + i) * factor) : quad * factor;
    }

    FFCCRF_INLINE Quad load(int i) const {
        return is_double ? Quad::load(static_cast<double*>(data) + i)
                         : load_quad(static_cast<float*>(data) + i);
    }

    FFCCRF_INLINE Quad read(int i) const { return scaled(i, load(i)); }

    FFCCRF_INLINE void write(int i, const Quad& quad, bool add) const {
        const Quad sum = add ? load(i) + scaled(i, quad) : scaled(i, quad);
        is_double ? sum.store(static_cast<double*>(data) + i)
                  : store_quad(sum, static_cast<float*>(data) + i);
    }
};

// Call quad(cell, at, factor) or single(cell, at, factor) over a block's channels
// [first, first + Width), where `cell` points into the signal and `at` indexes a (BLOCK, Width)
// array.
template <int Width, class Four, class One>
void for_each_cell(const Signal& signal, size_t row, int count, size_t first, Four quad,
                   One single) {
    const int live = static_cast<int>(std::min<size_t>(Width, signal.n_channels - first));
    vectorized([=]() FFCCRF_LAMBDA {
        signal.with_row(row, [&](auto* cells) FFCCRF_LAMBDA {
            const auto for_each_row = [&](auto n_quads, auto n_singles) FFCCRF_LAMBDA {
                for (int i = 0; i < count; ++i) {
                    const double factor =
                        signal.factor * (signal.scale ? signal.scale[row + i] : 1);
                    auto* cell = cells + i * signal.stride + first;
                    for_each_index(n_quads, [&](int q) FFCCRF_LAMBDA {
                        quad(cell + 4 * q, i * Width + 4 * q, factor);
                    });
                    for_each_index(n_singles, [&](int c) FFCCRF_LAMBDA {
                        single(cell + 4 * n_quads + c, i * Width + 4 * n_quads + c, factor);
                    });
                }
            };
            if (live == Width) return for_each_row(Constant<Width / 4>{}, Constant<Width % 4>{});
            if (live == 3) return for_each_row(Constant<0>{}, Constant<3>{});
            for_each_row(live / 4, live % 4);
        });
    });
}

// Copy a block's channels [first, first + Width), scaled, to a zero-padded (BLOCK, Width) array.
template <int Width>
void stage(const Signal& signal, size_t row, int count, size_t first, double* staged) {
    if (count < BLOCK || signal.n_channels < first + Width) std::fill_n(staged, BLOCK * Width, 0.0);
    for_each_cell<Width>(
        signal, row, count, first,
        [=](auto* cell, int at, double factor)
            FFCCRF_LAMBDA { (load_quad(cell) * factor).store(staged + at); },
        [=](auto* cell, int at, double factor) FFCCRF_LAMBDA { staged[at] = *cell * factor; });
}

// The reverse of stage, which adds to the signal or overwrites it.
template <int Width>
void unstage(const Signal& signal, size_t row, int count, size_t first, const double* staged,
             bool add) {
    for_each_cell<Width>(
        signal, row, count, first,
        [=](auto* cell, int at, double factor) FFCCRF_LAMBDA {
            const Quad term = Quad::load(staged + at) * factor;
            store_quad(add ? load_quad(cell) + term : term, cell);
        },
        [=](auto* cell, int at, double factor)
            FFCCRF_LAMBDA { *cell = add ? *cell + staged[at] * factor : staged[at] * factor; });
}

// Requests the memory of a later block, a little at a time from within a block's main loop.
// The processor's own prefetcher does not follow these streams through the random accesses.
struct Lookahead {
    static constexpr size_t ROWS = 2 * BLOCK;
    const char *blocks, *values, *scale;
    std::ptrdiff_t row_bytes;

    Lookahead(const void* block, const Signal& signal, size_t row, size_t first) {
        const size_t item = signal.is_double ? sizeof(double) : sizeof(float);
        blocks = static_cast<const char*>(block);
        values = static_cast<const char*>(signal.data) +
                 (row * signal.stride + signal.first_channel + first) * item;
        scale = signal.scale ? reinterpret_cast<const char*>(signal.scale + row) : values;
        row_bytes = signal.stride * item;
    }

    // Cover `Count` rows from i: one row of several channels, or a strip of a single channel.
    template <int Count, class Dimensions>
    FFCCRF_INLINE void request(int i, Dimensions d) const {
        const int point_bytes = (2 * d + 1) * sizeof(Corner);
        for (int at = 0; at < Count * point_bytes; at += 64) {
            prefetch(blocks, (ROWS + i) * point_bytes + at);
        }
        for (int at = 0; at < Count; at += 8) {
            prefetch(values, (ROWS + i + at) * row_bytes);
            prefetch(scale, (ROWS + i + at) * sizeof(double));
        }
    }
};

}  // namespace ffccrf
