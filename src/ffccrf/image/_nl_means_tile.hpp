// Patchwise non-local means on one tile of an image.
//
// The tile and its margin are one flat array, so an offset between two patches is one number and
// each step is one long loop. What a loop computes where a row wraps round is never used. A patch
// goes by the index of its top left pixel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ffccrf/_support/bit_cast.hpp"

namespace ffccrf::nl_means {

using Index = std::ptrdiff_t;

constexpr Index N_PLANES = 6;

// A patch counts for itself as much as its best match does, but at least this much. Without the
// floor, a patch like no other is averaged with a poor match, which blurs fine detail.
constexpr float MIN_SELF_WEIGHT = 0.01f;

struct Settings {
    Index patch_size;
    Index search_radius;
    Index stride;      // of a tile with its margin
    Index plane_size;  // of each of the N_PLANES work arrays
    float allowance;   // the squared distance between patches that noise alone explains
    // Asked before each offset, as one tile of a wide search can take minutes.
    bool (*is_interrupted)(void* watch);
    void* watch;
};

// 2^-max(t, 0) within 1e-5, without a branch or a call. It is exactly 0 from t = 40 on, which keeps
// slow denormal numbers out of the sums.
FFCCRF_INLINE float decay(float t) {
    // Clamp the bits: compilers do not vectorise a float comparison that might trap.
    const std::int32_t bits = bit_cast<std::int32_t>(t);
    t = bit_cast<float>(std::min(std::max(bits, std::int32_t{0}), bit_cast<std::int32_t>(40.0f)));
    const std::int32_t whole = static_cast<std::int32_t>(t);
    const float x = t - static_cast<float>(whole);
    const float fraction =
        1.0f + x * (-0.6930600f + x * (0.2394383f + x * (-0.0531948f + x * 0.0068179f)));
    return fraction * bit_cast<float>((127 - whole) << 23) - 0x1p-40f;
}

// weight[i], for begin <= i < end, becomes the likeness of the patches at i and i + offset.
FFCCRF_INLINE void weigh(const Settings s, const float* __restrict pixel, Index offset, Index begin,
                         Index end, float* __restrict column, float* __restrict weight) {
    const Index size = s.patch_size;
    for (Index i = begin; i < end + size - 1; ++i) {
        float sum = 0.0f;
        for (Index k = 0; k < size; ++k) {
            const float difference = pixel[i + k * s.stride] - pixel[i + k * s.stride + offset];
            sum += difference * difference;
        }
        column[i] = sum;
    }
    for (Index i = begin; i < end; ++i) {
        float excess = -s.allowance;
        for (Index k = 0; k < size; ++k) excess += column[i + k];
        weight[i] = decay(excess);
    }
}

// Count each patch's matches at +offset and -offset: one weight serves both of a pair.
FFCCRF_INLINE void tally(const float* __restrict weight, Index offset, Index begin, Index end,
                         float* __restrict total, float* __restrict best) {
    for (Index i = begin; i < end; ++i) {
        const float ahead = weight[i], behind = weight[i - offset];
        total[i] += ahead + behind;
        best[i] = std::max(best[i], std::max(ahead, behind));
    }
}

// Pull each pixel towards those at +offset and -offset, by those matches' shares in every patch
// that covers it.
FFCCRF_INLINE void pull(const Settings s, const float* __restrict pixel, Index offset,
                        const float* __restrict weight, const float* __restrict scale, Index begin,
                        Index end, float* __restrict column_ahead, float* __restrict column_behind,
                        float* __restrict change) {
    const Index size = s.patch_size;
    for (Index i = begin - size + 1; i < end; ++i) {
        float ahead = 0.0f, behind = 0.0f;
        for (Index k = 0; k < size; ++k) {
            const Index patch = i - k * s.stride;
            ahead += scale[patch] * weight[patch];
            behind += scale[patch] * weight[patch - offset];
        }
        column_ahead[i] = ahead;
        column_behind[i] = behind;
    }
    for (Index i = begin; i < end; ++i) {
        float ahead = column_ahead[i], behind = column_behind[i];
        for (Index k = 1; k < size; ++k) {
            ahead += column_ahead[i - k];
            behind += column_behind[i - k];
        }
        const float own = pixel[i];
        change[i] += ahead * (pixel[i + offset] - own) + behind * (pixel[i - offset] - own);
    }
}

// Write what denoising adds to a tile. `source` is the top left of the tile's margin, and is scaled
// so that a match weighs 2^-max(squared distance - allowance, 0).
FFCCRF_INLINE void filter_tile(const Settings s, const float* source, Index source_stride,
                               Index height, Index width, float* work, float* target,
                               Index target_stride) {
    std::fill_n(work, N_PLANES * s.plane_size, 0.0f);
    float* pixel = work;
    float* column = pixel + s.plane_size;
    float* weight = column + s.plane_size;
    float* total = weight + s.plane_size;
    float* best = total + s.plane_size;
    float* change = best + s.plane_size;

    const Index margin = s.search_radius + s.patch_size - 1;
    for (Index y = 0; y < height + 2 * margin; ++y)
        std::copy_n(source + y * source_stride, width + 2 * margin, pixel + y * s.stride);
    const Index first_patch = s.search_radius * (s.stride + 1);
    const Index first_pixel = margin * (s.stride + 1);
    const Index end = first_pixel + (height - 1) * s.stride + width;

    // Weights are computed twice, as all of them together would not fit in the cache.
    const auto for_half_the_offsets = [&](auto use_weights) FFCCRF_LAMBDA {
        for (Index dy = 0; dy <= s.search_radius; ++dy)
            for (Index dx = dy ? -s.search_radius : 1; dx <= s.search_radius; ++dx) {
                if (s.is_interrupted(s.watch)) return;
                const Index offset = dy * s.stride + dx;
                weigh(s, pixel, offset, first_patch - offset, end, column, weight);
                use_weights(offset);
            }
    };
    for_half_the_offsets([&](Index offset) FFCCRF_LAMBDA {
        tally(weight, offset, first_patch, end, total, best);
    });

    float* scale = total;
    const float patches_per_pixel = static_cast<float>(s.patch_size * s.patch_size);
    for (Index i = first_patch; i < end; ++i)
        scale[i] = 1.0f / (patches_per_pixel * (total[i] + std::max(best[i], MIN_SELF_WEIGHT)));

    float* spare = best;
    for_half_the_offsets([&](Index offset) FFCCRF_LAMBDA {
        pull(s, pixel, offset, weight, scale, first_pixel, end, column, spare, change);
    });
    for (Index y = 0; y < height; ++y)
        std::copy_n(change + first_pixel + y * s.stride, width, target + y * target_stride);
}

// The loops vectorise only if the patch size is a constant, so sizes 3 to 9 are compiled apart.
inline void denoise_tile(const Settings s, const float* source, Index source_stride, Index height,
                         Index width, float* work, float* target, Index target_stride) {
    specialized<4>(static_cast<int>(s.patch_size / 2), [&](auto radius) {
        vectorized([=]() FFCCRF_LAMBDA {
            Settings fixed = s;
            fixed.patch_size = 2 * radius + 1;
            filter_tile(fixed, source, source_stride, height, width, work, target, target_stride);
        });
    });
}

}  // namespace ffccrf::nl_means
