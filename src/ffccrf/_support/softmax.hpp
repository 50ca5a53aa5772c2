// The softmax of each row of a table, in loops that compilers vectorise.
#pragma once

#include <limits>

#include "ffccrf/_support/bit_cast.hpp"
#include "ffccrf/_support/team.hpp"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

// GCC would unroll a short loop first, and then fail to vectorise it.
#if defined(__GNUC__) && !defined(__clang__)
#define FFCCRF_KEEP_LOOP _Pragma("GCC unroll 2")
#else
#define FFCCRF_KEEP_LOOP
#endif

namespace ffccrf {

// Rows are turned into columns this many at a time, so that a vector holds one class of each.
constexpr int SOFTMAX_ROWS = 16;

constexpr double inverse_factorial(int n) { return n ? inverse_factorial(n - 1) / n : 1; }

template <int Term, int Last, class T>
FFCCRF_INLINE T exp_series(T x) {
    constexpr T coefficient = T(inverse_factorial(Term));
    if constexpr (Term == Last) {
        return coefficient;
    } else {
        return coefficient + x * exp_series<Term + 1, Last>(x);
    }
}

// exp(x) for x <= 0, within a few roundings and without a branch or a call. It is 0 where it would
// be subnormal.
template <class T>
FFCCRF_INLINE T exp_of_negative(T x) {
    using Limits = std::numeric_limits<T>;
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr int MANTISSA = Limits::digits - 1;
    // ln 2 in two parts, the first so short that its multiples are exact.
    constexpr double LN2 = 0.6931471805599453, LN2_HIGH = 0.693359375;
    constexpr double LN2_LOW = -2.1219444005469058e-4;
    // Adding this leaves the nearest integer, as a biased exponent, in the lowest bits.
    constexpr T ROUNDER = T(Bits{3} << (MANTISSA - 1)) + (Limits::max_exponent - 1);
    const T shifted = x * T(1 / LN2) + ROUNDER, whole = shifted - ROUNDER;
    const T rest = x - whole * T(LN2_HIGH) - whole * T(LN2_LOW);
    const T power = bit_cast<T>(bit_cast<Bits>(shifted) << MANTISSA);
    const T result = exp_series<0, sizeof(T) == 4 ? 6 : 12>(rest) * power;
    const Bits kept = x < T(Limits::min_exponent * LN2) ? 0 : ~Bits{0};
    return bit_cast<T>(bit_cast<Bits>(result) & kept);
}

// Set target[column, row] to source[row, column], for arrays with these strides.
template <class T, class Rows, class Columns>
FFCCRF_INLINE void transpose(const T* source, Rows n_rows, Columns n_columns, size_t source_stride,
                             T* target, size_t target_stride) {
#if defined(__SSE2__)
    if constexpr (std::is_same_v<T, float>) {
        if (n_rows >= 4 && n_columns >= 4) {
            // The last square of a row or column overlaps the one before it.
            for (int top = 0; top < n_rows; top += 4) {
                for (int left = 0; left < n_columns; left += 4) {
                    const int i = std::min(top, n_rows - 4), j = std::min(left, n_columns - 4);
                    __m128 lines[4];
                    for (int k = 0; k < 4; ++k) {
                        lines[k] = _mm_loadu_ps(source + (i + k) * source_stride + j);
                    }
                    _MM_TRANSPOSE4_PS(lines[0], lines[1], lines[2], lines[3]);
                    for (int k = 0; k < 4; ++k) {
                        _mm_storeu_ps(target + (j + k) * target_stride + i, lines[k]);
                    }
                }
            }
            return;
        }
    }
#endif
    for (int i = 0; i < n_rows; ++i) {
        for (int j = 0; j < n_columns; ++j) {
            target[j * target_stride + i] = source[i * source_stride + j];
        }
    }
}

template <class T, class Count>
FFCCRF_INLINE void softmax_of_few(const T* logits, Count count, size_t n_classes,
                                  T* __restrict columns, T* out) {
    const size_t size = n_classes * SOFTMAX_ROWS;
    T highest[SOFTMAX_ROWS], sums[SOFTMAX_ROWS] = {};
    transpose(logits, count, static_cast<int>(n_classes), n_classes, columns, SOFTMAX_ROWS);
    std::copy_n(columns, SOFTMAX_ROWS, highest);
    for (size_t at = 0; at < size; at += SOFTMAX_ROWS) {
        FFCCRF_KEEP_LOOP
        for (int i = 0; i < SOFTMAX_ROWS; ++i) {
            highest[i] = columns[at + i] > highest[i] ? columns[at + i] : highest[i];
        }
    }
    for (size_t at = 0; at < size; at += SOFTMAX_ROWS) {
        FFCCRF_KEEP_LOOP
        for (int i = 0; i < SOFTMAX_ROWS; ++i) {
            sums[i] += columns[at + i] = exp_of_negative(columns[at + i] - highest[i]);
        }
    }
    for (int i = 0; i < SOFTMAX_ROWS; ++i) sums[i] = 1 / sums[i];
    for (size_t at = 0; at < size; at += SOFTMAX_ROWS) {
        for (int i = 0; i < SOFTMAX_ROWS; ++i) columns[at + i] *= sums[i];
    }
    transpose(columns, static_cast<int>(n_classes), count, SOFTMAX_ROWS, out, n_classes);
}

// Write the softmax of C-ordered rows to `out`, which may be `logits`. `scratch` has room for
// SOFTMAX_ROWS rows.
template <class T>
void softmax_rows(const T* logits, size_t n_rows, size_t n_classes, T* scratch, T* out) {
    vectorized([=]() FFCCRF_LAMBDA {
        const int n_left = static_cast<int>(n_rows % SOFTMAX_ROWS);
        const size_t end = (n_rows - n_left) * n_classes;
        for (size_t at = 0; at < end; at += SOFTMAX_ROWS * n_classes) {
            softmax_of_few(logits + at, Constant<SOFTMAX_ROWS>{}, n_classes, scratch, out + at);
        }
        if (!n_left) return;
        std::fill_n(scratch, SOFTMAX_ROWS * n_classes, T{0});
        softmax_of_few(logits + end, n_left, n_classes, scratch, out + end);
    });
}

// Each thread has its own scratch, `stride` past the last one's.
template <class T>
void softmax_table(Team team, const T* logits, size_t n_rows, size_t n_classes, T* scratch,
                   size_t stride, T* out) {
    team.for_each_range(n_rows, [&](size_t start, size_t stop, int lane) {
        const size_t at = start * n_classes;
        softmax_rows(logits + at, stop - start, n_classes, scratch + lane * stride, out + at);
    });
}

}  // namespace ffccrf
