// The slice of a mean-field step, which finishes each tile of rows while it is in the cache.
#pragma once

#include "ffccrf/_support/softmax.hpp"
#include "slice.hpp"

namespace ffccrf {

// What becomes of the sliced sums: out = logits + (sums - own * beliefs) @ compatibility. The
// arrays have the signal's precision and shape, and `out` may be either of them.
struct Update {
    const void *logits, *beliefs;
    const double* self_weights;  // Times the signal's weight, these are `own`. Null for none.
    double weight;
    const void* compatibility;  // A row of the layout's width for each class. Null for Potts.
    bool normalize;             // Whether to end with a softmax.
};

// Three or four tiles of this many rows share the first-level cache with the vertices.
constexpr int UPDATE_ROWS = 32;

// Multiply rows without a gap by the table. They overrun as in slice_packs.
template <class T>
void mix_classes(const T* rows, int count, size_t n_classes, const T* table, size_t width, T* out) {
    with_pack<T>(width, [&](auto pack) {
        using Packed = decltype(pack);
        vectorized([=]() FFCCRF_LAMBDA {
            for (size_t at = 0; at < count * n_classes; at += n_classes) {
                for (size_t first = 0; first < width; first += Packed::WIDTH) {
                    Packed sum{};
                    for (size_t c = 0; c < n_classes; ++c) {
                        sum = sum + Packed::load(table + c * width + first) * rows[at + c];
                    }
                    sum.store(out + at + first);
                }
            }
        });
    });
}

template <class T>
void remove_own(const Update& update, const Tile& tile, size_t n_classes, T* messages) {
    const T* beliefs = static_cast<const T*>(update.beliefs) + tile.row * n_classes;
    vectorized([=, &update, &tile]() FFCCRF_LAMBDA {
        for (int i = 0; i < tile.count; ++i) {
            const T own = T(update.weight * update.self_weights[tile.row + i]);
            T* __restrict row = messages + i * n_classes;
            for (size_t c = 0; c < n_classes; ++c) row[c] -= own * beliefs[i * n_classes + c];
        }
    });
}

template <class T>
void add_logits(const T* logits, const T* messages, size_t size, T* sums) {
    vectorized([=]() FFCCRF_LAMBDA {
        for (size_t i = 0; i < size; ++i) sums[i] = logits[i] + messages[i];
    });
}

template <class T>
void update_rows(const Shard& shard, const T* vertices, const Signal& out, const Update& update) {
    const Layout layout = out.layout();
    const size_t n_classes = out.n_channels;
    const int limit = std::min(UPDATE_ROWS, rows_per_tile(layout));
    const T* table = static_cast<const T*>(update.compatibility);
    alignas(CACHE_LINE) T sliced[TILE_BYTES / sizeof(T)], mixed[TILE_BYTES / sizeof(T)];
    alignas(CACHE_LINE) T columns[SOFTMAX_ROWS * MAX_CHANNELS];
    for (size_t row = shard.start; row < shard.stop; row += BLOCK) {
        for_each_tile(shard, row, out, limit, [&](Tile tile) {
            const T* logits = static_cast<const T*>(update.logits) + tile.row * n_classes;
            tile.lookahead.twin = logits;
            slice_tile(shard, tile, out, vertices, sliced, n_classes);
            if (update.self_weights) remove_own(update, tile, n_classes, sliced);
            if (table) mix_classes(sliced, tile.count, n_classes, table, layout.width, mixed);
            T *messages = table ? mixed : sliced, *target = out.row<T>(tile.row);
            add_logits(logits, messages, tile.count * n_classes,
                       update.normalize ? messages : target);
            if (update.normalize) softmax_rows(messages, tile.count, n_classes, columns, target);
        });
    }
}

// As `slice`, for all of 2 to MAX_CHANNELS classes at once.
inline void slice_messages(const Shard& shard, const void* sums, const Signal& out,
                           const Update& update) {
    with_number(out.is_double, [&](auto number) {
        update_rows(shard, static_cast<const decltype(number)*>(sums), out, update);
    });
}

}  // namespace ffccrf
