// Numbers the vertices in order of first appearance, and finds them by key.
#pragma once

#include "ffccrf/_support/buffer.hpp"

namespace ffccrf {

// Hash a key by its first word. That is already scrambled, but linearly, and a lattice of keys
// would fall into long clusters of slots.
FFCCRF_INLINE size_t slot_of(Word key, int shift) {
    return (key ^ key >> 32) * 0xD6E8FEB86659FD93 >> shift;
}

// Open addressing with linear probing. No key is all zeros, so vertex 0 fills the empty slots and
// never matches.
template <class Number>
class Table {
  public:
    int n_words = 1;
    size_t size = 0;

    // What a look-up needs, by value, so that a loop can hold it in registers.
    template <class Words>
    struct View {
        const Number* slots;
        const Word* keys;
        int shift;
        Words n_words;

        FFCCRF_INLINE size_t home(const Word* key) const { return slot_of(key[0], shift); }

        FFCCRF_INLINE bool matches(Vertex vertex, const Word* key) const {
            Word differences = 0;
            for (int w = 0; w < n_words; ++w) {
                differences |= keys[size_t{vertex} * n_words + w] ^ key[w];
            }
            return !differences;
        }

        // Return the slot that holds the key, or the empty one where it belongs.
        FFCCRF_INLINE size_t probe(const Word* key) const {
            size_t slot = home(key);
            while (slots[slot] && !matches(slots[slot], key)) {
                slot = (slot + 1) & (~Word{0} >> shift);
            }
            return slot;
        }

        FFCCRF_INLINE Vertex find(const Word* key) const { return slots[probe(key)]; }
    };

    template <class Words>
    FFCCRF_INLINE View<Words> view(Words words) const {
        return {slots_.data(), keys_.data(), shift_, words};
    }

    // Return the key's vertex, which is added if it is new. Room must have been reserved.
    template <class Words>
    FFCCRF_INLINE Vertex insert(const View<Words>& view, const Word* key) {
        Vertex vertex = view.slots[view.home(key)];
        if (FFCCRF_UNLIKELY(!view.matches(vertex, key))) {
            const size_t slot = view.probe(key);
            vertex = view.slots[slot];
            if (!vertex) {
                vertex = slots_[slot] = static_cast<Number>(++size);
                for (int w = 0; w < view.n_words; ++w) keys_[size * view.n_words + w] = key[w];
            }
        }
        return vertex;
    }

    // Make room for `extra` more vertices, or return false. Earlier views become invalid.
    bool reserve(size_t extra) { return size + extra < capacity_ || grow(size + extra); }

    const Word* key(size_t vertex) const { return &keys_[vertex * n_words]; }

    // Forget the vertices, and keep the memory.
    void clear() {
        if (size) std::fill_n(slots_.data(), size_t{1} << (64 - shift_), 0);
        size = 0;
    }

    // Give vertex v the number numbers[v], or return false.
    bool renumber(const Vertex* numbers) {
        Buffer<Word> old;
        if (!old.resize((size + 1) * n_words)) return false;
        std::copy_n(keys_.data(), (size + 1) * n_words, old.data());
        for (size_t vertex = 1; vertex <= size; ++vertex) {
            for (int w = 0; w < n_words; ++w) {
                keys_[size_t{numbers[vertex]} * n_words + w] = old[vertex * n_words + w];
            }
        }
        for (size_t slot = 0; slot < size_t{1} << (64 - shift_); ++slot) {
            slots_[slot] = static_cast<Number>(numbers[slots_[slot]]);
        }
        return true;
    }

  private:
    static constexpr size_t LOOKAHEAD = 16, CACHED_BYTES = 256 << 10;

    bool grow(size_t needed) {
        if (needed >= UINT32_MAX) return false;
        // Collisions cost mispredicted branches, but a table that leaves the cache costs more.
        const auto capacity_for = [](size_t n_slots) {
            return n_slots / (n_slots * sizeof(Number) < CACHED_BYTES ? 8 : 2);
        };
        int bits = 6;
        while (capacity_for(size_t{1} << bits) <= needed) ++bits;
        const size_t n_slots = size_t{1} << bits, capacity = capacity_for(n_slots);
        if (!keys_.resize(capacity * n_words, capacity_ ? (size + 1) * n_words : 0)) return false;
        if (!slots_.resize(n_slots)) return false;
        std::fill_n(keys_.data(), n_words, 0);
        std::fill_n(slots_.data(), n_slots, 0);
        capacity_ = std::min<size_t>(capacity, UINT32_MAX);
        shift_ = 64 - bits;
        for (size_t vertex = 1; vertex <= size; ++vertex) {
            prefetch(&slots_[slot_of(*key(std::min(vertex + LOOKAHEAD, size)), shift_)]);
            size_t slot = slot_of(*key(vertex), shift_);
            while (slots_[slot]) slot = (slot + 1) & (n_slots - 1);
            slots_[slot] = static_cast<Number>(vertex);
        }
        return true;
    }

    Buffer<Number> slots_;
    Buffer<Word> keys_;
    size_t capacity_ = 0;
    int shift_ = 0;
};

using VertexTable = Table<Vertex>;
using CornerTable = Table<Corner>;

// Write to `found` the vertex at each of `count` keys plus `step`, or 0 where there is none.
inline void find_all(const VertexTable& table, const Word* keys, size_t count, const Word* step,
                     Vertex* found) {
    specialized<2>(table.n_words, [&](auto n_words) {
        vectorized([=, view = table.view(n_words)]() FFCCRF_LAMBDA {
            // Whether a key is present cannot be predicted. So each round moves every open
            // search on by one slot without a branch, which also lets the cache misses overlap.
            constexpr size_t BATCH = 512;
            const size_t mask = ~Word{0} >> view.shift;
            size_t slots[BATCH];
            std::uint32_t open[BATCH];
            for (size_t start = 0; start < count; start += BATCH) {
                const Word* batch = keys + start * n_words;
                Vertex* out = found + start;
                size_t n_open = std::min(BATCH, count - start);
                for (std::uint32_t i = 0; i < n_open; ++i) {
                    open[i] = i;
                    slots[i] = slot_of(batch[i * n_words] + step[0], view.shift);
                    prefetch(view.slots + slots[i]);
                }
                for (size_t distance = 0; n_open; ++distance) {
                    for (size_t k = 0; k < n_open; ++k) {
                        const Vertex vertex = view.slots[(slots[open[k]] + distance) & mask];
                        out[open[k]] = vertex;
                        prefetch(view.keys + size_t{vertex} * n_words);
                    }
                    const size_t n_tried = std::exchange(n_open, 0);
                    for (size_t k = 0; k < n_tried; ++k) {
                        const std::uint32_t i = open[k];
                        Word key[MAX_WORDS] = {};
                        for (int w = 0; w < n_words; ++w) key[w] = batch[i * n_words + w] + step[w];
                        open[n_open] = i;
                        n_open += !view.matches(out[i], key) & (out[i] != 0);
                    }
                }
            }
        });
    });
}

// Add the keys plus `step` that `found` marks as missing, and fill in their vertices. Only keys
// marked in `wanted` are added, unless that is null. Room must have been reserved.
inline void insert_missing(VertexTable& table, const Word* keys, size_t count, const Word* step,
                           const std::uint8_t* wanted, Vertex* found) {
    specialized<1>(table.n_words, [&](auto n_words) {
        const auto view = table.view(n_words);
        for (size_t i = 0; i < count; ++i) {
            const Word ahead = keys[std::min(i + 16, count - 1) * n_words] + step[0];
            prefetch(view.slots + view.home(&ahead));
            if (found[i] || (wanted && !wanted[i])) continue;
            Word key[MAX_WORDS] = {};
            for (int w = 0; w < n_words; ++w) key[w] = keys[i * n_words + w] + step[w];
            found[i] = table.insert(view, key);
        }
    });
}

}  // namespace ffccrf
