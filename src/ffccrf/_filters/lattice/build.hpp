// The stages of the build, shared out over threads. Each returns false if memory runs out.
#pragma once

#include <atomic>

#include "chains.hpp"
#include "ffccrf/_support/team.hpp"
#include "ordering.hpp"

namespace ffccrf {

// Several shards let a lattice that was built on one thread be applied on more.
constexpr size_t MAX_SHARD_ROWS = size_t{1} << 18;

// The rows that one thread locates, and the room for what it finds.
struct Part {
    size_t start, stop;
    std::uint16_t* blocks;
    VertexTable* table;
    Vertex* numbers;  // For one shard after another, its vertices' numbers in the table.
    Shard* shards;
    size_t n_shards;
};

// Add keys to a table and write their numbers.
inline bool absorb(Team team, VertexTable& table, const Word* keys, size_t count, Vertex* numbers) {
    static constexpr Word NO_STEP[MAX_WORDS] = {};
    team.for_each_range(count, [&](size_t start, size_t stop, int) {
        find_all(table, keys + start * table.n_words, stop - start, NO_STEP, numbers + start);
    });
    if (!table.reserve(std::count(numbers, numbers + count, Vertex{0}))) return false;
    insert_missing(table, keys, count, NO_STEP, nullptr, numbers);
    return true;
}

// Widen one set of boxes for each thread, `stride` apart. Here false means that there is a NaN.
inline bool widen_all_boxes(Team team, const Cloud& cloud, size_t stride, double* low,
                            double* high) {
    std::atomic<bool> valid{true};
    team.for_each_range(cloud.n_points, [&](size_t start, size_t stop, int lane) {
        if (!widen_boxes(cloud, start, stop, low + lane * stride, high + lane * stride)) {
            valid = false;
        }
    });
    return valid;
}

// Cut a part's rows into shards and gather their vertices.
inline bool fill_part(Team alone, const Cloud& cloud, const Frame& frame, Part& part) {
    CornerTable corners;
    corners.n_words = frame.n_words;
    Vertex* numbers = part.numbers;
    for (size_t start = part.start; start < part.stop; ++part.n_shards) {
        Shard& shard = part.shards[part.n_shards];
        shard.d = cloud.d;
        shard.start = start;
        shard.stop = std::min(part.stop, start + MAX_SHARD_ROWS);
        shard.blocks = part.blocks + (start - part.start) * (2 * cloud.d + 1);
        corners.clear();
        if (!fill_shard(cloud, frame, corners, shard)) return false;
        numbers[0] = 0;
        if (!absorb(alone, *part.table, corners.key(1), corners.size, numbers + 1)) return false;
        numbers += shard.n_vertices + 1;
        start = shard.stop;
    }
    return true;
}

// There is one part for each thread.
inline bool fill_parts(Team team, const Cloud& cloud, const Frame& frame, Part* parts) {
    std::atomic<bool> done{true};
    team.for_each(team.size, [&](size_t index, int) {
        if (!fill_part(team.at_most(1), cloud, frame, parts[index])) done = false;
    });
    return done;
}

inline bool sort_shards(Team team, const Shard* shards, size_t n_shards, const Vertex* numbers) {
    std::atomic<bool> done{true};
    team.for_each(n_shards, [&](size_t index, int) {
        if (!sort_shard(shards[index], numbers)) done = false;
    });
    return done;
}

// Write a row of `members` and of `runs` for each axis, and the number of its runs.
inline bool link_axes(Team team, const VertexTable& table, const Word* steps, int n_axes,
                      Vertex* members, Run* runs, std::ptrdiff_t* n_runs) {
    team.for_each(n_axes, [&](size_t axis, int) {
        n_runs[axis] = link_chains(table, steps + axis * table.n_words, members + axis * table.size,
                                   runs + axis * max_runs(table.size));
    });
    return *std::min_element(n_runs, n_runs + n_axes) >= 0;
}

}  // namespace ffccrf
