// Kriging from shared systems: one for all labels, or one for each cell, blended at the borders.
#pragma once

#include "cells.hpp"
#include "factored.hpp"
#include "ffccrf/_support/team.hpp"

namespace ffccrf::kriging {

inline void krige_from_all(Team team, const Model& model, const Factored& system,
                           const Targets& targets, Index n_targets) {
    constexpr Index PER_TASK = 8 * TARGETS_AT_ONCE;
    const size_t size = target_scratch_size(system.count, model.n_axes);
    std::vector<double> scratch(team.size * size);
    team.for_each((n_targets + PER_TASK - 1) / PER_TASK, [&](size_t task, int lane) {
        vectorized([&]() FFCCRF_LAMBDA {
            Index rows[TARGETS_AT_ONCE];
            double weights[TARGETS_AT_ONCE];
            std::fill_n(weights, TARGETS_AT_ONCE, 1.0);
            const Index stop = std::min<Index>((task + 1) * PER_TASK, n_targets);
            for (Index first = task * PER_TASK; first < stop; first += TARGETS_AT_ONCE) {
                std::iota(rows, rows + TARGETS_AT_ONCE, first);
                const int n_rows = int(std::min<Index>(TARGETS_AT_ONCE, stop - first));
                add_predictions(model, system, targets, rows, weights, n_rows,
                                {&scratch[lane * size]});
            }
        });
    });
}

struct Labels {
    const double *points, *noise, *values;
    int n_columns;  // of the values
    int n_wanted;   // of these, from the first on
};

// Predicts rows from the cells that reach them. A row meets its cells in the order of the tree,
// and each cell's labels depend on the labels alone, so other rows and threads change no digit.
class Blender {
  public:
    Blender(const Model& model, const Cells& tree, const Labels& labels, int n_chosen,
            const Targets& targets, const double* places, double* totals)
        : model(model), tree(tree), labels(labels), targets(targets), places(places),
          totals(totals), chosen(n_chosen) {
        const size_t size = padded(n_chosen);
        memory.resize(size * (QUAD * model.n_axes + size + labels.n_wanted + 2) +
                      target_scratch_size(n_chosen, model.n_axes));
    }

    void predict(Index root, Index* rows, Index count) {
        group = root;
        descend(tree.cells[root], rows, count);
        for (Index i = 0; i < count; ++i) {
            const double share = 1 / totals[rows[i]];
            double* values = targets.values + rows[i] * labels.n_wanted;
            for (int c = 0; c < labels.n_wanted; ++c) values[c] *= share;
            if (targets.variances) targets.variances[rows[i]] *= share;
        }
    }

  private:
    const Model& model;
    const Cells& tree;
    const Labels& labels;
    const Targets& targets;
    const double* places;
    double* totals;
    std::vector<Cells::Candidate> chosen;
    std::vector<double> memory;
    Index group = 0;

    // How far a row is from a cell's centre along an axis. One beyond the root is on its border.
    FFCCRF_INLINE auto offsets(const Cell& cell, int axis) const {
        const Cell& root = tree.cells[group];
        const double low = root.center[axis] - root.half[axis], high = low + 2 * root.half[axis];
        return [=, along = places + axis, stride = tree.n_axes,
                center = cell.center[axis]](Index row) {
            return std::abs(std::min(std::max(along[row * stride], low), high) - center);
        };
    }

    void descend(const Cell& cell, Index* rows, Index count) {
        if (!cell.children) return vectorized([&]() FFCCRF_LAMBDA { add(cell, rows, count); });
        for (int side = 0; side < 2; ++side) {
            const Cell& child = tree.cells[cell.children + side];
            const double reach = (1 + MARGIN) * child.half[cell.axis];
            const auto offset = offsets(child, cell.axis);
            const auto is_reached = [=](Index row) { return offset(row) < reach; };
            if (const Index kept = move_to_front(rows, count, is_reached))
                descend(child, rows, kept);
        }
    }

    FFCCRF_INLINE void add(const Cell& cell, const Index* rows, Index count) {
        double* rest = memory.data();
        const Factored system = factored(cell, rest);
        for (Index first = 0; first < count; first += TARGETS_AT_ONCE) {
            const int n_rows = int(std::min<Index>(TARGETS_AT_ONCE, count - first));
            double weights[TARGETS_AT_ONCE];
            std::fill_n(weights, TARGETS_AT_ONCE, 1.0);
            for (int axis = 0; axis < tree.n_axes; ++axis) {
                const auto offset = offsets(cell, axis);
                const double reach = (1 + MARGIN) * cell.half[axis];
                const double slope = 1 / (2 * MARGIN * cell.half[axis]);
                for (int i = 0; i < n_rows; ++i) {
                    const double rise = (reach - offset(rows[first + i])) * slope;
                    const double t = std::min(std::max(rise, 0.0), 1.0);
                    weights[i] *= t * t * (3 - 2 * t);
                }
            }
            for (int i = 0; i < n_rows; ++i) totals[rows[first + i]] += weights[i];
            add_predictions(model, system, targets, rows + first, weights, n_rows, {rest});
        }
    }

    FFCCRF_INLINE Factored factored(const Cell& cell, double*& rest) {
        const int count = tree.choose(group, cell, int(chosen.size()), chosen.data());
        const size_t size = padded(count), n_axes = model.n_axes, n_wanted = labels.n_wanted;
        const Factored system{count,
                              labels.n_wanted,
                              take(rest, QUAD * size * n_axes),
                              take(rest, size * size),
                              take(rest, size),
                              take(rest, size * n_wanted),
                              nullptr};
        double* noise = take(rest, size);
        for (int i = 0; i < count; ++i) {
            const Index label = chosen[i].second;
            for (size_t axis = 0; axis < n_axes; ++axis)
                Quads{system.points}.set(i * n_axes + axis,
                                         filled(labels.points[label * n_axes + axis]));
            noise[i] = labels.noise[label];
            std::copy_n(labels.values + label * labels.n_columns, n_wanted,
                        system.duals + i * n_wanted);
        }
        std::fill(system.duals + count * n_wanted, system.duals + size * n_wanted, 0.0);
        system.factorize(model, noise, {rest});
        system.solve_duals({rest});
        return system;
    }
};

struct Share {
    Index root, *rows, count;
};

// Cut rows into shares of at most `most` that lie together, so that few cells serve two shares.
inline void cut_into_shares(const Cells& tree, const Cell& cell, const double* places, Share share,
                            Index most, std::vector<Share>& shares) {
    if (share.count <= most) {
        if (share.count) shares.push_back(share);
        return;
    }
    const auto is_low = [&](Index row) {
        return places[row * tree.n_axes + cell.axis] < cell.center[cell.axis];
    };
    const Index low =
        cell.children ? move_to_front(share.rows, share.count, is_low) : share.count / 2;
    const Share halves[2] = {{share.root, share.rows, low},
                             {share.root, share.rows + low, share.count - low}};
    for (int side = 0; side < 2; ++side) {
        const Cell& next = cell.children ? tree.cells[cell.children + side] : cell;
        cut_into_shares(tree, next, places, halves[side], most, shares);
    }
}

// `rows` lists the targets by group, and group g has those from starts[g] to starts[g + 1].
inline void krige_from_cells(Team team, const Model& model, const Cells& tree, const Labels& labels,
                             int n_chosen, const Targets& targets, const double* places,
                             Index n_targets, Index* rows, const Index* starts, Index n_groups) {
    // Several shares a thread even out the dense parts of a map.
    const Index most = team.size > 1 ? n_targets / (6 * team.size) + 1 : n_targets;
    std::vector<Share> shares;
    for (Index g = 0; g < n_groups; ++g) {
        const Share all{g, rows + starts[g], starts[g + 1] - starts[g]};
        cut_into_shares(tree, tree.cells[g], places, all, most, shares);
    }
    std::sort(shares.begin(), shares.end(), [](Share a, Share b) { return a.count > b.count; });
    std::vector<double> totals(n_targets);
    std::vector<Blender> blenders(
        team.size, Blender(model, tree, labels, n_chosen, targets, places, totals.data()));
    team.for_each(shares.size(), [&](size_t task, int lane) {
        blenders[lane].predict(shares[task].root, shares[task].rows, shares[task].count);
    });
}

}  // namespace ffccrf::kriging
