// A few doubles with elementwise arithmetic. Compilers vectorise such short loops unreliably, so
// their vector types are used where they exist.
#pragma once

#include "ffccrf/_support/support.hpp"

#if defined(__GNUC__) && defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace ffccrf {

template <int Width>
struct Lanes {
    using Vector = double;
};

#if defined(__GNUC__)
template <>
struct Lanes<2> {
    typedef double Vector __attribute__((vector_size(16)));
};
template <>
struct Lanes<4> {
    typedef double Vector __attribute__((vector_size(32)));
};
template <>
struct Lanes<8> : Lanes<4> {};
#endif

template <int Width>
struct Pack {
    using Vector = typename Lanes<Width>::Vector;
    static constexpr int LANES = sizeof(Vector) / sizeof(double);
    Vector vectors[Width / LANES];

    template <class Work>
    FFCCRF_INLINE static void each(Work work) {
        for_each_index(Constant<Width / LANES>{}, work);
    }

    FFCCRF_INLINE static Pack load(const double* source) {
        Pack pack;
        each([&](int v) FFCCRF_LAMBDA {
            Vector vector;
            std::memcpy(&vector, source + v * LANES, sizeof vector);
            pack.vectors[v] = vector;
        });
        return pack;
    }

    FFCCRF_INLINE void store(double* target) const {
        each([&](int v) FFCCRF_LAMBDA {
            const Vector vector = vectors[v];
            std::memcpy(target + v * LANES, &vector, sizeof vector);
        });
    }

    FFCCRF_INLINE Pack operator+(const Pack& other) const {
        Pack result;
        each([&](int v) FFCCRF_LAMBDA { result.vectors[v] = vectors[v] + other.vectors[v]; });
        return result;
    }

    FFCCRF_INLINE Pack operator-(const Pack& other) const {
        Pack result;
        each([&](int v) FFCCRF_LAMBDA { result.vectors[v] = vectors[v] - other.vectors[v]; });
        return result;
    }

    FFCCRF_INLINE Pack operator*(const Pack& other) const {
        Pack result;
        each([&](int v) FFCCRF_LAMBDA { result.vectors[v] = vectors[v] * other.vectors[v]; });
        return result;
    }

    FFCCRF_INLINE Pack operator*(double factor) const {
        Pack result;
        each([&](int v) FFCCRF_LAMBDA { result.vectors[v] = vectors[v] * factor; });
        return result;
    }
};

using Quad = Pack<4>;

FFCCRF_INLINE Quad make_quad(double a, double b, double c, double d) {
#if defined(__GNUC__)
    return {{Quad::Vector{a, b, c, d}}};
#else
    return {{a, b, c, d}};
#endif
}

#if defined(__GNUC__)
typedef float FourFloats __attribute__((vector_size(16)));
typedef std::int32_t FourIntegers __attribute__((vector_size(16)));

FFCCRF_INLINE Quad load_quad(const Fraction* source) {
#if defined(__SSE2__)
    // GCC would widen the lanes one by one.
    const __m128i packed = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(source));
    const FourIntegers lanes = (FourIntegers)_mm_unpacklo_epi16(packed, _mm_setzero_si128());
#else
    const FourIntegers lanes = {source[0], source[1], source[2], source[3]};
#endif
    return make_quad(lanes[0], lanes[1], lanes[2], lanes[3]);
}

FFCCRF_INLINE Quad load_quad(const float* source) {
    FourFloats lanes;
    std::memcpy(&lanes, source, sizeof lanes);
    return make_quad(lanes[0], lanes[1], lanes[2], lanes[3]);
}

FFCCRF_INLINE void store_quad(const Quad& quad, float* target) {
    const FourFloats lanes = __builtin_convertvector(quad.vectors[0], FourFloats);
    std::memcpy(target, &lanes, sizeof lanes);
}
#else
template <class T>
FFCCRF_INLINE Quad load_quad(const T* source) {
    return make_quad(source[0], source[1], source[2], source[3]);
}

FFCCRF_INLINE void store_quad(const Quad& quad, float* target) {
    for (int i = 0; i < 4; ++i) target[i] = static_cast<float>(quad.vectors[i]);
}
#endif

FFCCRF_INLINE Quad load_quad(const double* source) { return Quad::load(source); }

FFCCRF_INLINE void store_quad(const Quad& quad, double* target) { quad.store(target); }

FFCCRF_INLINE double lane_of(const Quad& quad, int lane) {
#if defined(__GNUC__)
    // Through the halves, so that the upper one is extracted only once.
    const Quad::Vector& all = quad.vectors[0];
    const Lanes<2>::Vector low = {all[0], all[1]}, high = {all[2], all[3]};
    return lane < 2 ? low[lane % 2] : high[lane % 2];
#else
    return quad.vectors[lane];
#endif
}

// Four loads are quicker than a gather instruction on many processors.
FFCCRF_INLINE Quad gather_quad(const double* values, const Corner* at) {
    return make_quad(values[at[0]], values[at[1]], values[at[2]], values[at[3]]);
}

constexpr int PACK = 8;  // Channels that move together: one cache line of doubles.

// The doubles that a vertex takes, padded so that no pack straddles two cache lines.
constexpr size_t padded_width(size_t n_channels) {
    return n_channels <= 2 ? n_channels : n_channels <= 4 ? 4 : (n_channels + 7) / PACK * PACK;
}

// Call `work` with the width of the packs that make up a vertex, as a constant.
template <class Work>
FFCCRF_INLINE void with_pack_width(size_t width, Work work) {
    switch (width) {
        case 1: return work(Constant<1>{});
        case 2: return work(Constant<2>{});
        case 4: return work(Constant<4>{});
        default: return work(Constant<PACK>{});
    }
}

}  // namespace ffccrf
