// Shrinking the cosine transform of overlapping square patches, and adding them up again.
//
// A strip is the patches that start in one column. The transform along the rows, and its inverse,
// are done once for a whole strip. One row of a patch is one Pack.
#pragma once

#include "ffccrf/_support/pack.hpp"
#include "ffccrf/_support/team.hpp"

namespace ffccrf::sliding_dct {

constexpr int MAX_SIZE = 32;
// The scratch memory of a lane, for each row of the picture.
constexpr int WORK_PER_ROW = 3 * MAX_SIZE + 1;

struct Job {
    const float* noisy;
    const float* pilot;  // Whose coefficients set the gains; null for the noisy picture's own.
    float* sums;
    float* weights;
    size_t height, width;
    int size;
    size_t step;
    const float* forward;    // [frequency][place]
    const float* transpose;  // [place][frequency]
    const float* backward;   // [frequency][place], times the window
    const float* window;
    float inverse_threshold;  // One over the squared coefficient whose gain is a half.
};

// Σ_k factors[k * stride] × rows[k], for N rows of N numbers.
template <int N>
FFCCRF_INLINE Pack<N, float> combine(const float* factors, int stride, const float* rows) {
    using Row = Pack<N, float>;
    Row even{}, odd{};  // Two sums, so that neither waits for the last addition.
    for (int k = 0; k < N; k += 2) {
        even = even + Row::load(rows + k * N) * factors[k * stride];
        odd = odd + Row::load(rows + (k + 1) * N) * factors[(k + 1) * stride];
    }
    return even + odd;
}

// Apply the gains to a patch's coefficients, and return the patch's weight: one over the variance
// of the noise that is left. The gain is Wiener's given a pilot, and nearly a threshold without.
template <int N, bool HasPilot>
FFCCRF_INLINE float shrink(float* __restrict patch, const float* __restrict pilot, float inverse) {
    float gains[N * N];
    for (int i = 0; i < N * N; ++i) {
        const float value = HasPilot ? pilot[i] : patch[i];
        const float ratio = value * value * inverse;
        gains[i] = 1.0f - 1.0f / (1.0f + (HasPilot ? ratio : ratio * ratio * ratio));
    }
    gains[0] = 1.0f;
    Pack<N, float> squares{};
    for (int v = 0; v < N; ++v) {
        const auto gain = Pack<N, float>::load(gains + v * N);
        (gain * Pack<N, float>::load(patch + v * N)).store(patch + v * N);
        squares = squares + gain * gain;
    }
    squares.store(gains);
    float total = 0.0f;
    for (int u = 0; u < N; ++u) total += gains[u];
    return 1.0f / total;
}

template <int N, bool HasPilot>
FFCCRF_INLINE void filter_strip(const Job job, size_t left, float* work) {
    using Row = Pack<N, float>;
    float* noisy = work;
    float* pilot = noisy + job.height * N;
    float* sums = pilot + job.height * N;
    float* weights = sums + job.height * N;
    std::fill_n(sums, job.height * (N + 1), 0.0f);
    for (size_t y = 0; y < job.height; ++y) {
        const size_t start = y * job.width + left;
        combine<N>(job.noisy + start, 1, job.transpose).store(noisy + y * N);
        if (HasPilot) combine<N>(job.pilot + start, 1, job.transpose).store(pilot + y * N);
    }
    for (size_t top = 0; top + N <= job.height; top += job.step) {
        float patch[N * N], guess[N * N];
        for (int v = 0; v < N; ++v) {
            combine<N>(job.forward + v * N, 1, noisy + top * N).store(patch + v * N);
            if (HasPilot) combine<N>(job.forward + v * N, 1, pilot + top * N).store(guess + v * N);
        }
        const float weight = shrink<N, HasPilot>(patch, guess, job.inverse_threshold);
        for (int k = 0; k < N; ++k) {
            float* row = sums + (top + k) * N;
            (Row::load(row) + combine<N>(job.backward + k, N, patch) * weight).store(row);
            weights[top + k] += weight * job.window[k];
        }
    }
    for (size_t y = 0; y < job.height; ++y) {
        float* sum = job.sums + y * job.width + left;
        float* weight = job.weights + y * job.width + left;
        (Row::load(sum) + combine<N>(sums + y * N, 1, job.backward)).store(sum);
        (Row::load(weight) + Row::load(job.window) * weights[y]).store(weight);
    }
}

// Bands of strips are wider than a patch, so the even ones never touch, nor do the odd ones. The
// sums are then the same on any number of threads.
template <int N, bool HasPilot>
void filter_bands(Team team, const Job& job, float* work) {
    const size_t n_strips = (job.width - N) / job.step + 1, per_band = MAX_SIZE / job.step + 1;
    const size_t n_bands = (n_strips + per_band - 1) / per_band;
    for (size_t parity = 0; parity < 2; ++parity) {
        team.for_each((n_bands + 1 - parity) / 2, [&](size_t task, int lane) {
            const size_t first = (2 * task + parity) * per_band;
            float* own = work + lane * job.height * WORK_PER_ROW;
            vectorized([&]() FFCCRF_LAMBDA {
                for (size_t strip = first; strip < std::min(first + per_band, n_strips); ++strip) {
                    filter_strip<N, HasPilot>(job, strip * job.step, own);
                }
            });
        });
    }
}

// The size is 4, 8, 16 or 32.
template <int N = MAX_SIZE>
void filter_picture(Team team, const Job& job, float* work) {
    if constexpr (N > 4) {
        if (job.size < N) return filter_picture<N / 2>(team, job, work);
    }
    job.pilot ? filter_bands<N, true>(team, job, work) : filter_bands<N, false>(team, job, work);
}

}  // namespace ffccrf::sliding_dct
