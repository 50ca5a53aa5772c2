// A mean-field step in one sweep over the rows.
//
// While a tile of rows is in the cache, it reads its messages from every lattice, takes its
// softmax, and splats the new beliefs for the next step. So the beliefs need not go to memory.
#pragma once

#include <optional>

#include "beliefs.hpp"
#include "blur.hpp"
#include "splat.hpp"

namespace ffccrf {

constexpr size_t MAX_TERMS = 8;
constexpr int SWEEP_ROWS = 64;  // Such a tile shares the first-level cache with the vertices.
constexpr int UNROLLED_FOR_SWEEP = 5;  // The dimensions of a colour picture.

// One kernel's part in the logits: (sliced sums - weight * self_weights * beliefs) @ compatibility.
struct Term {
    const Shard* shards;
    size_t n_shards;
    const Handovers* handovers;  // For each shard, as are the next two. Null for doubles.
    double* const* totals;
    void* const* splatted;
    Planes blurred;
    char* copies;  // With several shards, each thread's copy of the blurred vertices of one.
    size_t copy_bytes;
    Signal sent, received;  // Only their factors are used.
    const double* self_weights;  // Null for none.
    double weight;
    const void* compatibility;  // A row of the layout's width for each class. Null for Potts.
};

struct Sweep {
    Signal logits;
    const void* beliefs;  // Those whose sums are on the vertices. Only `self_weights` need them.
    void* out;            // Null if the rows are only splatted. It may be either of the above.
    const Term* terms;
    size_t n_terms;
    bool slices, normalizes, splats;
};

// Set `rows` to `base`, whose rows are `stride` apart, plus what the points read from the vertices.
template <class Packed, class T, class Dimensions>
void slice_onto(const Tile& tile, Dimensions d, const Signal& factors, const T* vertices,
                size_t any_width, const T* base, size_t stride, T* rows) {
    vectorized([=, &factors]() FFCCRF_LAMBDA {
        const size_t width = vertex_width<Packed, Dimensions>(any_width);
        const auto slice_point = [=](int i, const Corner* corners, const T* weights) FFCCRF_LAMBDA {
            for (size_t first = 0; first < width; first += Packed::WIDTH) {
                Packed sum = Packed::load(base + i * stride + first);
                for_each_index(plus_one(d), [&](int k) FFCCRF_LAMBDA {
                    const T* vertex = vertices + first + corners[k * BLOCK] * width;
                    sum = sum + Packed::load(vertex) * weights[k * STRIP];
                });
                sum.store(rows + i * width + first);
            }
        };
        for_each_point<T>(tile, d, factors, vertices, width, slice_point);
    });
}

// One thread's way through rows that begin and end a shard of every lattice.
template <class Packed>
class Sweeper {
    using T = typename Packed::Number;
    static constexpr size_t TILE_SIZE = TILE_BYTES / sizeof(T);

    struct Place {
        const Shard* shard = nullptr;
        const T* blurred;
        T* splatted;
        std::optional<Totals<Packed>> totals;
    };

  public:
    Sweeper(const Sweep& sweep, int lane)
        : sweep_(sweep), lane_(lane), n_classes_(sweep.logits.stride),
          width_(sweep.logits.layout().width) {
        constexpr T INFINITE = std::numeric_limits<T>::infinity();
        for (size_t c = 0; c < width_; ++c) caps_[c] = c < n_classes_ ? INFINITE : -INFINITE;
    }

    void run(size_t start, size_t stop) {
        const int limit = std::min(SWEEP_ROWS, rows_per_tile(sweep_.logits.layout()));
        for (size_t row = start; row < stop; row += BLOCK) {
            for (size_t t = 0; t < sweep_.n_terms; ++t) begin_block(t, row);
            const int count = block_size(row, stop);
            for (int first = 0; first < count; first += limit) {
                const int n_rows = std::min(limit, count - first);
                update_tile(row, first, n_rows, row + first + n_rows + 2 * STRIP > stop);
            }
            for (size_t t = 0; sweep_.splats && t < sweep_.n_terms; ++t) end_block(t, row);
        }
    }

  private:
    void begin_block(size_t t, size_t row) {
        const Term& term = sweep_.terms[t];
        Place& place = places_[t];
        if (place.shard && row < place.shard->stop) return;
        const Shard* shard = place.shard ? place.shard : term.shards;
        while (shard->stop <= row) ++shard;
        const size_t index = shard - term.shards;
        place.shard = shard;
        place.blurred = static_cast<const T*>(term.blurred.data);
        if (sweep_.slices && term.n_shards > 1) {
            void* copy = term.copies + lane_ * term.copy_bytes;
            copy_from_lattice(shard->to_lattice, shard->n_vertices + 1, term.blurred, copy);
            place.blurred = static_cast<const T*>(copy);
        }
        if (!sweep_.splats) return;
        place.splatted = static_cast<T*>(term.splatted[index]);
        std::fill_n(place.splatted, (shard->n_vertices + 1) * width_, T{0});
        place.totals.emplace(term.handovers ? term.handovers[index] : Handovers{},
                             term.handovers ? term.totals[index] : nullptr, width_);
    }

    void end_block(size_t t, size_t row) {
        Place& place = places_[t];
        place.totals->collect((row - place.shard->start) / BLOCK, place.splatted);
        if (row + BLOCK >= place.shard->stop) place.totals->restore(place.splatted);
    }

    FFCCRF_INLINE Tile tile_of(size_t t, size_t row, int first, int count, const Signal& signal) {
        const Shard& shard = *places_[t].shard;
        const Fraction* block = shard.fractions(row);
        Tile tile{block + first, row + first, count, shard.n_vertices,
                  Lookahead(block + first * (2 * shard.d + 1), signal, row + first)};
        // Only the tile's first stage requests the logits.
        const Signal& earliest = sweep_.slices ? sweep_.terms[0].received : sweep_.terms[0].sent;
        if (&signal != &earliest) tile.lookahead.row_bytes = tile.lookahead.used_bytes = 0;
        return tile;
    }

    void update_tile(size_t row, int first, int count, bool is_last) {
        const size_t start = row + first;
        const T* base = sweep_.logits.template row<T>(start);
        size_t stride = n_classes_;
        // Packs and strips read past the tile's end, which is safe only if more rows follow.
        if (is_last) {
            std::fill_n(rows_, TILE_SIZE, T{0});
            for (int i = 0; i < count; ++i) {
                std::copy_n(base + i * n_classes_, n_classes_, rows_ + i * width_);
            }
            base = rows_, stride = width_;
        }
        for (size_t t = 0; sweep_.slices && t < sweep_.n_terms; ++t) {
            add_messages(t, tile_of(t, row, first, count, sweep_.terms[t].received), base, stride);
            base = rows_, stride = width_;
        }
        if (sweep_.normalizes) softmax_padded<Packed>(base, stride, count, width_, caps_, rows_);
        if (sweep_.out) {
            copy_rows<Packed>(rows_, width_, count, width_, spare_, n_classes_);
            T* out = static_cast<T*>(sweep_.out) + start * n_classes_;
            std::copy_n(spare_, count * n_classes_, out);
        }
        for (size_t t = 0; sweep_.splats && t < sweep_.n_terms; ++t) {
            const Signal& sent = sweep_.terms[t].sent;
            const Tile tile = tile_of(t, row, first, count, sent);
            with_dimensions<Packed, UNROLLED_FOR_SWEEP>(places_[t].shard->d, width_, [&](auto d) {
                splat_packs<Packed>(tile, d, sent, rows_, width_, places_[t].splatted, width_);
            });
        }
    }

    void add_messages(size_t t, const Tile& tile, const T* base, size_t stride) {
        static constexpr T ZEROS[MAX_CHANNELS] = {};
        const Term& term = sweep_.terms[t];
        const T* table = static_cast<const T*>(term.compatibility);
        T* sums = table ? spare_ : rows_;
        with_dimensions<Packed, UNROLLED_FOR_SWEEP>(places_[t].shard->d, width_, [&](auto d) {
            slice_onto<Packed>(tile, d, term.received, places_[t].blurred, width_,
                               table ? ZEROS : base, table ? 0 : stride, sums);
        });
        if (term.self_weights) {
            remove_own(static_cast<const T*>(sweep_.beliefs) + tile.row * n_classes_,
                       term.self_weights + tile.row, term.weight, tile.count, n_classes_, width_,
                       sums);
        }
        if (table) {
            mix_classes<Packed>(sums, tile.count, n_classes_, table, width_, base, stride, rows_);
        }
    }

    const Sweep& sweep_;
    const int lane_;
    const size_t n_classes_, width_;
    Place places_[MAX_TERMS];
    alignas(CACHE_LINE) T rows_[TILE_SIZE], spare_[TILE_SIZE], caps_[MAX_CHANNELS];
};

// Sweep the rows between each of `n_parts + 1` cuts and the next, for 2 to MAX_CHANNELS classes.
inline void sweep_rows(Team team, const Sweep& sweep, const size_t* cuts, size_t n_parts) {
    team.for_each(n_parts, [&](size_t part, int lane) {
        with_number(sweep.logits.is_double, [&](auto number) {
            with_pack<decltype(number)>(sweep.logits.layout().width, [&](auto pack) {
                Sweeper<decltype(pack)>(sweep, lane).run(cuts[part], cuts[part + 1]);
            });
        });
    });
}

}  // namespace ffccrf
