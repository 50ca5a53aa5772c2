// Logarithms in single precision, in a loop that compilers vectorise.
#pragma once

#include "ffccrf/_support/bit_cast.hpp"
#include "ffccrf/_support/team.hpp"

namespace ffccrf {

// log(x) for a normal x > 0, within a few roundings and without a branch or a call.
FFCCRF_INLINE float log_of_normal(float x) {
    constexpr std::int32_t ROOT_OF_HALF = 0x3f3504f3, EXPONENT_STEP = 1 << 23;
    // x is a power of two times a factor in [√½, √2), whose logarithm is 2 artanh(s).
    const std::int32_t bits = bit_cast<std::int32_t>(x), power = (bits - ROOT_OF_HALF) >> 23;
    const float factor = bit_cast<float>(bits - power * EXPONENT_STEP);
    const float s = (factor - 1) / (factor + 1), q = s * s;
    const float series = 2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7)));
    return s * series + float(power) * 0.69314718f;
}

template <class T>
void log_all(Team team, const T* values, size_t count, float* out) {
    team.for_each_range(count, [&](size_t start, size_t stop, int) {
        vectorized([=]() FFCCRF_LAMBDA {
            for (size_t i = start; i < stop; ++i) out[i] = log_of_normal(float(values[i]));
        });
    });
}

}  // namespace ffccrf
