// The unbroken lines of vertices along one blur direction.
//
// Listed line by line, vertices can be blurred in place with one random access each, and those
// without a neighbour, which are most in a sparse cloud, cost nothing. Chains of equal length are
// stored together in a run, so that the blur's branches are predictable.
#pragma once

#include <cmath>

#include "vertex_table.hpp"

namespace ffccrf {

struct Run {
    std::uint32_t length;       // Of each chain.
    std::uint32_t start, stop;  // Within the list of members.
};

// Chains are sorted by length only among this many first vertices, to keep their locality.
constexpr size_t CHAIN_TILE = 2048;

// Runs of one tile differ in length, so r of them take over r² / 2 members.
inline size_t max_runs(size_t n_vertices) {
    const size_t n_tiles = n_vertices / CHAIN_TILE + 1;
    return static_cast<size_t>(std::sqrt(2.0 * n_vertices * n_tiles)) + 1;
}

// List the chains that follow `step`. Return the number of runs, or -1 if memory runs out.
inline std::ptrdiff_t link_chains(const VertexTable& table, const Word* step, Vertex* members,
                                  Run* runs) {
    const size_t end = table.size + 1;
    Buffer<Vertex> next_buffer;
    Buffer<bool> follows_buffer;
    if (!next_buffer.resize(end) || !follows_buffer.resize(end)) return -1;
    Vertex* next = next_buffer.data();
    bool* follows = follows_buffer.data();
    find_all(table, table.key(1), table.size, step, next + 1);
    std::fill_n(follows, end, false);
    for (size_t vertex = 1; vertex < end; ++vertex) follows[next[vertex]] = true;

    std::uint32_t n_members = 0;
    std::ptrdiff_t n_runs = 0;
    Vertex heads[CHAIN_TILE], tails[CHAIN_TILE], finished[CHAIN_TILE];
    for (size_t tile = 1; tile < end; tile += CHAIN_TILE) {
        size_t n_open = 0;
        for (size_t vertex = tile; vertex < std::min(tile + CHAIN_TILE, end); ++vertex) {
            heads[n_open] = static_cast<Vertex>(vertex);
            tails[n_open] = next[vertex];
            n_open += (next[vertex] != 0) & !follows[vertex];
        }
        // All open chains advance together, without a branch on where each one ends.
        for (std::uint32_t length = 2; n_open; ++length) {
            size_t n_finished = 0;
            const size_t n_tried = std::exchange(n_open, 0);
            for (size_t i = 0; i < n_tried; ++i) tails[i] = next[tails[i]];
            for (size_t i = 0; i < n_tried; ++i) {
                const Vertex head = heads[i], tail = tails[i];
                finished[n_finished] = heads[n_open] = head;
                tails[n_open] = tail;
                n_open += tail != 0;
                n_finished += tail == 0;
            }
            if (!n_finished) continue;
            const std::uint32_t start = n_members;
            for (size_t i = 0; i < n_finished; ++i) {
                Vertex vertex = members[n_members++] = finished[i];
                for (size_t k = 1; k < length; ++k) members[n_members++] = vertex = next[vertex];
            }
            runs[n_runs++] = {length, start, n_members};
        }
    }
    return n_runs;
}

struct Chains {
    const Vertex* members;
    const Run* runs;
    size_t n_runs;
};

// Write each vertex's successor to `next[vertex * stride]`, which must start as zeros.
inline void export_successors(const Chains& chains, Vertex* next, size_t stride) {
    for (const Run* run = chains.runs; run < chains.runs + chains.n_runs; ++run) {
        for (size_t first = run->start; first < run->stop; first += run->length) {
            const Vertex* chain = chains.members + first;
            for (size_t k = 1; k < run->length; ++k) next[chain[k - 1] * stride] = chain[k];
        }
    }
}

}  // namespace ffccrf
