// Reading points from strided columns, and the bounding box of each group.
#pragma once

#include "ffccrf/_support/support.hpp"

namespace ffccrf {

struct Column {
    const char* data;
    std::ptrdiff_t stride;  // In bytes.
    bool is_double;
};

struct Cloud {
    size_t n_points;
    int d;
    Column columns[MAX_DIMENSIONS];
    const std::ptrdiff_t* groups;  // Null when all points are in group 0.
};

FFCCRF_INLINE int block_size(size_t row, size_t stop) {
    return static_cast<int>(std::min<size_t>(BLOCK, stop - row));
}

template <class T>
FFCCRF_INLINE void read_as(const Column& column, size_t row, int count, double* __restrict out) {
    const std::ptrdiff_t stride = column.stride / std::ptrdiff_t{sizeof(T)};
    const T* source = reinterpret_cast<const T*>(column.data) + std::ptrdiff_t(row) * stride;
    if (count < BLOCK) {
        for (int i = 0; i < BLOCK; ++i) out[i] = source[std::min(i, count - 1) * stride];
    } else if (stride == 1) {
        for (int i = 0; i < BLOCK; ++i) out[i] = source[i];
    } else {
        for (int i = 0; i < BLOCK; ++i) out[i] = source[i * stride];
    }
}

// Read one block of a column. The last point fills a short block, so that later loops have a
// fixed length and treat every point by the same instructions.
FFCCRF_INLINE void read(const Cloud& cloud, int j, size_t row, int count, double* out) {
    const Column& column = cloud.columns[j];
    // Strided columns mostly share one table's cache lines, so each asks for only a part of them.
    const bool packed = column.stride == (column.is_double ? 8 : 4);
    const std::ptrdiff_t bytes = BLOCK * column.stride, part = packed ? bytes : bytes / cloud.d;
    const std::ptrdiff_t ahead =
        std::ptrdiff_t(row + 2 * BLOCK) * column.stride + !packed * j * part;
    for (std::ptrdiff_t at = 0; at < part; at += std::max<std::ptrdiff_t>(64, column.stride)) {
        prefetch(column.data, ahead + at);
    }
    column.is_double ? read_as<double>(column, row, count, out)
                     : read_as<float>(column, row, count, out);
}

// Return the group of a block's points, or -1 if they differ.
FFCCRF_INLINE std::ptrdiff_t common_group(const Cloud& cloud, size_t row, int count) {
    if (!cloud.groups) return 0;
    std::ptrdiff_t differences = 0;
    for (int i = 0; i < count; ++i) differences |= cloud.groups[row + i] ^ cloud.groups[row];
    return differences ? -1 : cloud.groups[row];
}

// Widen [low, high] to hold a block of values.
FFCCRF_INLINE void enclose(const double* values, double& low, double& high) {
    constexpr int LANES = 32;
    double lows[LANES], highs[LANES];
    for (int i = 0; i < LANES; ++i) {
        double least = values[i], most = values[i];
        for (int next = LANES; next < BLOCK; next += LANES) {
            least = std::min(least, values[next + i]);
            most = std::max(most, values[next + i]);
        }
        lows[i] = least;
        highs[i] = most;
    }
    // Nearly every block lies inside the box so far, which is cheaper to test than to reduce.
    std::int64_t outside = 0;
    for (int i = 0; i < LANES; ++i) outside += (lows[i] < low) | (highs[i] > high);
    if (!outside) return;
    for (int i = 0; i < LANES; ++i) {
        low = std::min(low, lows[i]);
        high = std::max(high, highs[i]);
    }
}

// Widen the (n_groups, d) boxes to hold rows [start, stop). Return whether they held no NaN.
inline bool widen_boxes(const Cloud& cloud, size_t start, size_t stop, double* low, double* high) {
    std::int64_t missing = 0;
    vectorized([&]() FFCCRF_LAMBDA {
        alignas(64) double values[BLOCK];
        for (size_t row = start; row < stop; row += BLOCK) {
            const int count = block_size(row, stop);
            const std::ptrdiff_t group = common_group(cloud, row, count);
            for (int j = 0; j < cloud.d; ++j) {
                read(cloud, j, row, count, values);
                std::int64_t found = 0;
                for (int i = 0; i < BLOCK; ++i) found += values[i] != values[i];
                missing += found;
                if (group >= 0) {
                    enclose(values, low[group * cloud.d + j], high[group * cloud.d + j]);
                    continue;
                }
                for (int i = 0; i < count; ++i) {
                    const std::ptrdiff_t at = cloud.groups[row + i] * cloud.d + j;
                    low[at] = std::min(low[at], values[i]);
                    high[at] = std::max(high[at], values[i]);
                }
            }
        }
    });
    return missing == 0;
}

}  // namespace ffccrf
