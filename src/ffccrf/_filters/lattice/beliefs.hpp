// Arithmetic on a tile of rows that hold a number for each class, padded to a vertex's width.
#pragma once

#include "ffccrf/_support/softmax.hpp"
#include "layout.hpp"

namespace ffccrf {

// Combine all the numbers of a pack, first whole vectors and then halves of one.
template <class Packed, class Combine>
FFCCRF_INLINE typename Packed::Number reduce(const Packed& pack, Combine combine) {
    using T = typename Packed::Number;
    if constexpr (sizeof(Packed) <= 16) {
        T lanes[Packed::WIDTH];
        pack.store(lanes);
        const auto pair = [&](int first) FFCCRF_LAMBDA {
            return combine(Pack<1, T>::load(lanes + first), Pack<1, T>::load(lanes + first + 1));
        };
        if constexpr (Packed::WIDTH == 2) return pair(0).vectors[0];
        else return combine(pair(0), pair(2)).vectors[0];
    } else {
        using Part = Pack<(sizeof(Packed) > 32 ? 32 : 16) / sizeof(T), T>;
        T lanes[Packed::WIDTH];
        pack.store(lanes);
        Part whole = Part::load(lanes);
        for_each_index(Constant<Packed::WIDTH / Part::WIDTH - 1>{}, [&](int part) FFCCRF_LAMBDA {
            whole = combine(whole, Part::load(lanes + (part + 1) * Part::WIDTH));
        });
        return reduce(whole, combine);
    }
}

template <class Packed>
FFCCRF_INLINE Packed greater_of(const Packed& a, const Packed& b) {
    Packed result;
    Packed::each([&](int v) FFCCRF_LAMBDA {
        result.vectors[v] = a.vectors[v] > b.vectors[v] ? a.vectors[v] : b.vectors[v];
    });
    return result;
}

template <class Packed>
FFCCRF_INLINE Packed lesser_of(const Packed& a, const Packed& b) {
    Packed result;
    Packed::each([&](int v) FFCCRF_LAMBDA {
        result.vectors[v] = a.vectors[v] < b.vectors[v] ? a.vectors[v] : b.vectors[v];
    });
    return result;
}

// Write the softmax of `logits`, which are `stride` apart and may be `rows`. `caps` is +inf for
// each class and -inf in the padding, whatever that holds.
template <class Packed, class T>
void softmax_padded(const T* logits, size_t stride, int count, size_t any_width, const T* caps,
                    T* rows) {
    vectorized([=]() FFCCRF_LAMBDA {
        const size_t width = known_width<Packed>(any_width);
        const auto greater = [](const auto& a, const auto& b) FFCCRF_LAMBDA {
            return greater_of(a, b);
        };
        const auto plus = [](const auto& a, const auto& b) FFCCRF_LAMBDA { return a + b; };
        T shifts[BLOCK];
        for (int i = 0; i < count; ++i) {
            const auto capped = [=](size_t first) FFCCRF_LAMBDA {
                return lesser_of(Packed::load(logits + i * stride + first),
                                 Packed::load(caps + first));
            };
            Packed highest = capped(0);
            for (size_t first = Packed::WIDTH; first < width; first += Packed::WIDTH) {
                highest = greater_of(highest, capped(first));
            }
            shifts[i] = reduce(highest, greater);
        }
        for (int i = 0; i < count; ++i) {
            for (size_t first = 0; first < width; first += Packed::WIDTH) {
                Packed row = lesser_of(Packed::load(logits + i * stride + first),
                                       Packed::load(caps + first));
                Packed::each([&](int v) FFCCRF_LAMBDA { row.vectors[v] -= shifts[i]; });
                row.store(rows + i * width + first);
            }
        }
        for (size_t at = 0; at < count * width; ++at) rows[at] = exp_of_negative(rows[at]);
        for (int i = 0; i < count; ++i) {
            Packed sum = Packed::load(rows + i * width);
            for (size_t first = Packed::WIDTH; first < width; first += Packed::WIDTH) {
                sum = sum + Packed::load(rows + i * width + first);
            }
            shifts[i] = reduce(sum, plus);
        }
        for (int i = 0; i < count; ++i) shifts[i] = 1 / shifts[i];
        for (int i = 0; i < count; ++i) {
            for (T* at = rows + i * width; at < rows + (i + 1) * width; at += Packed::WIDTH) {
                (Packed::load(at) * shifts[i]).store(at);
            }
        }
    });
}

// Set `rows` to `base`, whose rows are `stride` apart, plus `messages` times the table.
template <class Packed, class T>
void mix_classes(const T* messages, int count, size_t n_classes, const T* table, size_t width,
                 const T* base, size_t stride, T* rows) {
    vectorized([=]() FFCCRF_LAMBDA {
        for (int i = 0; i < count; ++i) {
            for (size_t first = 0; first < width; first += Packed::WIDTH) {
                Packed sum = Packed::load(base + i * stride + first);
                for (size_t c = 0; c < n_classes; ++c) {
                    sum = sum + Packed::load(table + c * width + first) * messages[i * width + c];
                }
                sum.store(rows + i * width + first);
            }
        }
    });
}

// Copy rows from one stride to another, `width` numbers at a time and in order.
template <class Packed, class T>
void copy_rows(const T* source, size_t source_stride, int count, size_t any_width, T* target,
               size_t target_stride) {
    vectorized([=]() FFCCRF_LAMBDA {
        const size_t width = known_width<Packed>(any_width);
        for (int i = 0; i < count; ++i) {
            for (size_t first = 0; first < width; first += Packed::WIDTH) {
                Packed::load(source + i * source_stride + first)
                    .store(target + i * target_stride + first);
            }
        }
    });
}

// Take from each row `weight` times its own weight times its beliefs, which have no padding.
template <class T>
void remove_own(const T* beliefs, const double* self_weights, double weight, int count,
                size_t n_classes, size_t width, T* rows) {
    vectorized([=]() FFCCRF_LAMBDA {
        for (int i = 0; i < count; ++i) {
            const T own = T(weight * self_weights[i]);
            T* __restrict row = rows + i * width;
            for (size_t c = 0; c < n_classes; ++c) row[c] -= own * beliefs[i * n_classes + c];
        }
    });
}

}  // namespace ffccrf
