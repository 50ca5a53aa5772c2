// Space cut into cells that are small where labels are dense, and the labels that serve each cell.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace ffccrf::kriging {

using Index = std::int64_t;

constexpr int MOST_AXES = 4;
// Lengths in a cell's half widths. Its prediction fades out over MARGIN on either side of its
// border, and it is halved if more than CROWD labels lie within WINDOW of its centre.
constexpr double MARGIN = 0.5, WINDOW = 2;
constexpr int CROWD = 40;
// In units of the labels' spread. Between them, double precision keeps cells apart.
constexpr double FARTHEST_PLACE = 1e6, LEAST_HALF_WIDTH = 1e-8;

struct Cell {
    double center[MOST_AXES], half[MOST_AXES];
    Index begin, end;  // its labels, in `Cells::order`
    Index children;    // the first of two, or 0
    Index best;        // the label that stands for it, or -1
    int axis;          // along which it is halved
};

// Move the items that pass `test` to the front, and return their number. Which pass is
// unpredictable, so this does not branch as std::partition does.
template <class Test>
Index move_to_front(Index* items, Index count, Test test) {
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
        const Index item = items[i];
        items[i] = items[kept];
        items[kept] = item;
        kept += test(item);
    }
    return kept;
}

// A binary tree for each group. The roots come first among the cells.
class Cells {
  public:
    std::vector<Cell> cells;
    int n_axes = 0;

    // The labels are sorted by group, and group g has those from starts[g] to starts[g + 1].
    void build(const double* label_places, const double* label_noise, int axes, const Index* starts,
               Index n_groups) {
        const Index n_labels = starts[n_groups];
        n_axes = axes;
        noise = label_noise;
        places.resize(n_labels * n_axes);
        for (size_t i = 0; i < places.size(); ++i)
            places[i] = std::clamp(label_places[i], -FARTHEST_PLACE, FARTHEST_PLACE);
        order.resize(n_labels);
        std::iota(order.begin(), order.end(), 0);
        discounts.resize(n_labels);
        std::vector<Index> nearby = order;
        for (Index g = 0; g < n_groups; ++g) cells.push_back(root(starts[g], starts[g + 1]));
        for (Index g = 0; g < n_groups; ++g)
            grow(g, nearby.data() + starts[g], starts[g + 1] - starts[g]);
    }

    using Candidate = std::pair<double, Index>;

    // Write up to `count` labels for a cell to `heap`, and return how many there are.
    //
    // These are the nearest, but a label's squared distance is divided by the width of the cell
    // that it stands for. So a gap is served thinly by all its rims, and not by the nearest alone.
    int choose(Index root, const Cell& cell, int count, Candidate* heap) const {
        int size = 0;
        gather(cells[root], cell, count, heap, size);
        return size;
    }

  private:
    std::vector<double> places, discounts;
    std::vector<Index> order;
    const double* noise = nullptr;

    const double* place(Index label) const { return &places[label * n_axes]; }

    Cell root(Index begin, Index end) const {
        Cell cell{{}, {}, begin, end, 0, -1, 0};
        double extent = LEAST_HALF_WIDTH;
        for (int axis = 0; axis < n_axes; ++axis) {
            double low = place(begin)[axis], high = low;
            for (Index label = begin; label < end; ++label) {
                low = std::min(low, place(label)[axis]);
                high = std::max(high, place(label)[axis]);
            }
            cell.center[axis] = (low + high) / 2;
            extent = std::max(extent, high - low);
        }
        // Labels without depth, as on a small part of a sphere, then lie a third of the way through
        // cells of every size, and so in no margin.
        for (int axis = 0; axis < n_axes; ++axis) {
            cell.half[axis] = 1.5 * extent;
            cell.center[axis] += 0.5 * extent;
        }
        return cell;
    }

    // `nearby` lists the labels in the cell's window.
    void grow(Index index, Index* nearby, Index n_nearby) {
        const Cell cell = cells[index];
        const int axis = cell.axis;
        Index* own = order.data() + cell.begin;
        if (n_nearby <= CROWD || cell.half[axis] < LEAST_HALF_WIDTH) {
            cells[index].best = rank(cell, own, cell.end - cell.begin);
            return;
        }
        const auto is_low = [&](Index label) { return place(label)[axis] < cell.center[axis]; };
        const Index middle = cell.begin + move_to_front(own, cell.end - cell.begin, is_low);
        const Index first = cells[index].children = Index(cells.size());
        cells.resize(first + 2, cell);
        Index bests[2], n_bests = 0;
        for (int side = 0; side < 2; ++side) {
            Cell& child = cells[first + side];
            const double half = child.half[axis] /= 2;
            const double center = child.center[axis] += side ? half : -half;
            (side ? child.begin : child.end) = middle;
            child.axis = (axis + 1) % n_axes;
            grow(first + side, nearby, move_to_front(nearby, n_nearby, [&](Index label) {
                     return std::abs(place(label)[axis] - center) <= WINDOW * half;
                 }));
            if (cells[first + side].best >= 0) bests[n_bests++] = cells[first + side].best;
        }
        if (n_bests == 2 && merit(cell, bests[1]) < merit(cell, bests[0])) bests[0] = bests[1];
        cells[index].best = rank(cell, bests, std::min<Index>(n_bests, 1));
    }

    // The most exact label stands for a cell, and among equals the most central.
    std::pair<double, double> merit(const Cell& cell, Index label) const {
        double square = 0;
        for (int axis = 0; axis < n_axes; ++axis) {
            const double lag = place(label)[axis] - cell.center[axis];
            square += lag * lag;
        }
        return {noise[label], square};
    }

    // Let the best of the labels stand for the cell, the next for half of it, and so on.
    Index rank(const Cell& cell, Index* labels, Index count) {
        std::sort(labels, labels + count, [&](Index a, Index b) {
            return std::pair(merit(cell, a), a) < std::pair(merit(cell, b), b);
        });
        double volume = 1;
        for (int axis = 0; axis < n_axes; ++axis) volume *= cell.half[axis];
        for (Index i = 0; i < count; ++i)
            discounts[labels[i]] = std::pow(volume / double(i + 1), -1.0 / n_axes);
        return count ? labels[0] : -1;
    }

    // The squared distance from a box to a cell.
    double gap(const double* center, const double* half, const Cell& cell) const {
        double square = 0;
        for (int axis = 0; axis < n_axes; ++axis) {
            const double reach = half[axis] + cell.half[axis];
            const double lag = std::max(std::abs(center[axis] - cell.center[axis]) - reach, 0.0);
            square += lag * lag;
        }
        return square;
    }

    void gather(const Cell& source, const Cell& cell, int count, Candidate* heap, int& size) const {
        if (!source.children) {
            constexpr double POINT[MOST_AXES] = {};
            for (Index i = source.begin; i < source.end; ++i) {
                const Index label = order[i];
                const Candidate candidate{gap(place(label), POINT, cell) * discounts[label], label};
                if (size == count) {
                    if (!(candidate < heap[0])) continue;
                    std::pop_heap(heap, heap + size--);
                }
                heap[size++] = candidate;
                std::push_heap(heap, heap + size);
            }
            return;
        }
        const int nearer = cell.center[source.axis] >= source.center[source.axis];
        for (const int side : {nearer, 1 - nearer}) {
            const Cell& child = cells[source.children + side];
            if (child.best < 0) continue;
            const double least = gap(child.center, child.half, cell) * discounts[child.best];
            if (size < count || least < heap[0].first) gather(child, cell, count, heap, size);
        }
    }
};

}  // namespace ffccrf::kriging
