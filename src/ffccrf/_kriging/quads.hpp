// Elementary functions of four doubles at once. The standard library's are not vectorised.
#pragma once

#include "ffccrf/_support/pack.hpp"

namespace ffccrf::kriging {

constexpr int QUAD = 4;

using Vector = Quad::Vector;
#if defined(__GNUC__)
typedef std::uint64_t Bits __attribute__((vector_size(sizeof(Vector))));
#else
using Bits = std::uint64_t;
#endif

// An array of quads over plain doubles, which need no alignment.
struct Quads {
    double* data;

    FFCCRF_INLINE Quad operator[](size_t index) const { return Quad::load(data + index * QUAD); }
    FFCCRF_INLINE Quads from(size_t index) const { return {data + index * QUAD}; }
    FFCCRF_INLINE void set(size_t index, const Quad& x) const { x.store(data + index * QUAD); }
    FFCCRF_INLINE void add(size_t index, const Quad& x) const { set(index, (*this)[index] + x); }
    FFCCRF_INLINE double& at(size_t index, int lane) const { return data[index * QUAD + lane]; }

    // Split off the first `count` quads.
    FFCCRF_INLINE Quads take(size_t count) { return {std::exchange(data, data + count * QUAD)}; }
};

FFCCRF_INLINE Quad filled(double x) { return make_quad(x, x, x, x); }

// Lane by lane, a < b ? then : otherwise.
FFCCRF_INLINE Quad if_less(const Quad& a, const Quad& b, const Quad& then, const Quad& otherwise) {
    Quad result;
    Quad::each([&](int v) FFCCRF_LAMBDA {
        result.vectors[v] = a.vectors[v] < b.vectors[v] ? then.vectors[v] : otherwise.vectors[v];
    });
    return result;
}

FFCCRF_INLINE Quad at_most(const Quad& x, const Quad& top) { return if_less(x, top, x, top); }

FFCCRF_INLINE Quad at_least(const Quad& x, const Quad& low) { return if_less(low, x, x, low); }

template <class Change>
FFCCRF_INLINE Quad with_bits(const Quad& x, Change change) {
    Quad result;
    Quad::each([&](int v) FFCCRF_LAMBDA {
        Bits bits;
        std::memcpy(&bits, &x.vectors[v], sizeof bits);
        change(bits);
        std::memcpy(&result.vectors[v], &bits, sizeof bits);
    });
    return result;
}

// 1 / √x for a positive, normal x.
FFCCRF_INLINE Quad inverse_root(const Quad& x) {
    // Halving the exponent is right to 3.5%, and each of the two steps has fourth order or more.
    Quad root = with_bits(x, [](Bits& bits) FFCCRF_LAMBDA {
        bits = std::uint64_t{0x5FE6EB50C7B537A9} - (bits >> 1);
    });
    for (int step = 0; step < 2; ++step) {
        const Quad e = filled(1) - x * root * root;  // The series of (1 − e)^−½ follows.
        root = root + root * e * (filled(0.5) + e * (filled(0.375) + e * 0.3125));
    }
    return root;
}

// exp(−x) for x from 0 to 700.
FFCCRF_INLINE Quad decay(const Quad& x) {
    constexpr double LOG2_E = 1.4426950408889634, LN_2 = 0.6931471805599453;
    // Adding 1.5 · 2^52 rounds to an integer and leaves it in the low bits, with the bias on top.
    const Quad magic = filled(6755399441055744.0 + 1023);
    const Quad shifted = magic - x * LOG2_E;
    const Quad t = (magic - shifted) * LN_2 - x, t2 = t * t, t4 = t2 * t2;
    // Taylor's series to degree 12 for |t| ≤ ½ ln 2, in pairs so that its chains are short.
    const auto pair = [&](double a, double b) FFCCRF_LAMBDA { return filled(a) + t * b; };
    const Quad low = pair(1, 1) + t2 * pair(1. / 2, 1. / 6);
    const Quad middle = pair(1. / 24, 1. / 120) + t2 * pair(1. / 720, 1. / 5040);
    const Quad high = pair(1. / 40320, 1. / 362880) + t2 * pair(1. / 3628800, 1. / 39916800);
    const Quad series = low + t4 * (middle + t4 * (high + t4 * (1. / 479001600)));
    return series * with_bits(shifted, [](Bits& bits) FFCCRF_LAMBDA { bits = bits << 52; });
}

}  // namespace ffccrf::kriging
