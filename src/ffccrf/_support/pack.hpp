// A few numbers with elementwise arithmetic. Compilers vectorise such short loops unreliably, so
// their vector types are used where they exist.
#pragma once

#include "ffccrf/_support/support.hpp"

namespace ffccrf {

template <class T, size_t Bytes>
struct Lanes {
    using Vector = T;
};

#if defined(__GNUC__)
template <class T>
struct Lanes<T, 16> {
    typedef T Vector __attribute__((vector_size(16)));
};
template <class T>
struct Lanes<T, 32> {
    typedef T Vector __attribute__((vector_size(32)));
};
#endif

template <int Width, class T = double>
struct Pack {
    using Number = T;
    using Vector = typename Lanes<T, Width * sizeof(T) % 32 ? Width * sizeof(T) : 32>::Vector;
    static constexpr int WIDTH = Width, LANES = sizeof(Vector) / sizeof(T);
    Vector vectors[Width / LANES];

    template <class Work>
    FFCCRF_INLINE static void each(Work work) {
        for_each_index(Constant<Width / LANES>{}, work);
    }

    FFCCRF_INLINE static Pack load(const T* source) {
        Pack pack;
        each([&](int v) FFCCRF_LAMBDA {
            Vector vector;
            std::memcpy(&vector, source + v * LANES, sizeof vector);
            pack.vectors[v] = vector;
        });
        return pack;
    }

    FFCCRF_INLINE void store(T* target) const {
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

    FFCCRF_INLINE Pack operator*(T factor) const {
        Pack result;
        each([&](int v) FFCCRF_LAMBDA { result.vectors[v] = vectors[v] * factor; });
        return result;
    }
};

template <class T>
FFCCRF_INLINE Pack<4, T> pack_of(T a, T b, T c, T d) {
#if defined(__GNUC__)
    return {{typename Pack<4, T>::Vector{a, b, c, d}}};
#else
    return {{a, b, c, d}};
#endif
}

using Quad = Pack<4>;

FFCCRF_INLINE Quad make_quad(double a, double b, double c, double d) { return pack_of(a, b, c, d); }

}  // namespace ffccrf
