// Portability and dispatch for inner loops.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

// FFCCRF_BASELINE turns off forced inlining and the dispatch that relies on it. The sanitizers
// need that to compile in reasonable time, and it tests what an older processor runs.
#if defined(__GNUC__) && !defined(FFCCRF_BASELINE)
#define FFCCRF_INLINE inline __attribute__((always_inline))
#define FFCCRF_LAMBDA __attribute__((always_inline))
#define FFCCRF_NOINLINE __attribute__((noinline))
#define FFCCRF_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define FFCCRF_PREFETCH(address) __builtin_prefetch(address)
#else
#define FFCCRF_INLINE inline
#define FFCCRF_LAMBDA
#define FFCCRF_NOINLINE
#define FFCCRF_UNLIKELY(condition) (condition)
#define FFCCRF_PREFETCH(address) ((void)(address))
#endif

// GCC for Windows does not align the stack for AVX2's vectors.
#if defined(__GNUC__) && defined(__x86_64__) && !defined(FFCCRF_BASELINE) && \
    (defined(__clang__) || !defined(_WIN32))
#define FFCCRF_DISPATCH
#include <cpuid.h>
#endif

namespace ffccrf {

using std::size_t;
using Vertex = std::uint32_t;    // Numbered from 1; vertex 0 stands for a missing one.
using Corner = std::uint16_t;    // A vertex as its shard numbers it.
using Word = std::uint64_t;      // One word of a vertex's key.
using Fraction = std::uint16_t;  // A position within a cell, in units of 1 / ONE.

constexpr int ONE = 1 << 16;
constexpr int MAX_DIMENSIONS = 16;
constexpr int MAX_WORDS = 9;
constexpr int BLOCK = 128;  // Points are handled a block at a time, one to a vector lane.

// Ask for the memory `bytes` past `base`, which may lie outside its array.
FFCCRF_INLINE void prefetch(const void* base, std::ptrdiff_t bytes = 0) {
    FFCCRF_PREFETCH(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + bytes));
}

// `vectorized` runs `work`, compiled for the widest instructions that this processor has.
#ifdef FFCCRF_DISPATCH
// __builtin_cpu_supports would need a support library that not every linker is given.
inline bool detect_avx2() {
    constexpr unsigned FIRST = bit_OSXSAVE | bit_AVX | bit_FMA, EXTENDED = bit_AVX2 | bit_BMI2;
    constexpr unsigned WIDE_REGISTERS_SAVED = 0b110;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & FIRST) != FIRST) return false;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (b & EXTENDED) != EXTENDED) return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & WIDE_REGISTERS_SAVED) == WIDE_REGISTERS_SAVED;
}

static const bool HAS_AVX2 = detect_avx2();

template <class Work>
__attribute__((target("avx2,fma,bmi2"))) void run_with_avx2(Work work) {
    work();
}

template <class Work>
FFCCRF_NOINLINE void run_with_baseline(Work work) {
    work();
}

template <class Work>
FFCCRF_INLINE void vectorized(Work work) {
    HAS_AVX2 ? run_with_avx2(work) : run_with_baseline(work);
}
#else
constexpr bool HAS_AVX2 = false;

template <class Work>
FFCCRF_NOINLINE void vectorized(Work work) {
    work();
}
#endif

template <int Value>
using Constant = std::integral_constant<int, Value>;

// Call `work` with `value` as a compile-time constant if it is in 1..Max, so that loops over it
// unroll, and as a plain int otherwise.
template <int Max, class Work>
FFCCRF_INLINE void specialized(int value, Work work) {
    if constexpr (Max == 0) {
        work(value);
    } else if (value == Max) {
        work(Constant<Max>{});
    } else {
        specialized<Max - 1>(value, work);
    }
}

template <class Work, int... Indices>
FFCCRF_INLINE void for_each_of(std::integer_sequence<int, Indices...>, [[maybe_unused]] Work work) {
    (work(Indices), ...);
}

// Call work(0), ..., work(count - 1), with no loop left if the count is a constant.
template <int Count, class Work>
FFCCRF_INLINE void for_each_index(Constant<Count>, Work work) {
    for_each_of(std::make_integer_sequence<int, Count>{}, work);
}

template <class Work>
FFCCRF_INLINE void for_each_index(int count, Work work) {
    for (int index = 0; index < count; ++index) work(index);
}

template <int Value>
constexpr Constant<Value + 1> plus_one(Constant<Value>) {
    return {};
}

constexpr int plus_one(int value) { return value + 1; }

}  // namespace ffccrf
