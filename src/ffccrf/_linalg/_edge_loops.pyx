"""The loops of multigrid, over a graph's list of edges.

Edge e joins `first[e] < second[e]`, and the edges are sorted by `first`. A loop over edges has no
branch to mispredict, which a loop over each node's few neighbours has at every node.
"""

from libc.stdint cimport int32_t, uint32_t

import numpy as np

# A node pairs only along an edge that has this share of the weight of its strongest.
cdef double STRONG = 0.25


cdef class EdgeList:
    """Weighted edges among `n_nodes` nodes. The loops trust the order and range of the ends."""

    cdef readonly Py_ssize_t n_nodes
    cdef const int32_t[::1] first, second
    cdef const double[::1] weight
    cdef readonly tuple arrays

    def __init__(self, n_nodes, first, second, weight):
        self.n_nodes = n_nodes
        self.first, self.second, self.weight = self.arrays = first, second, weight

    def neighbor_sums(self, const double[::1] x):
        """Return the adjacency matrix times `x`."""
        cdef double[::1] out = np.zeros(self.n_nodes)
        cdef Py_ssize_t e
        with nogil:
            for e in range(self.weight.shape[0]):
                out[self.first[e]] += self.weight[e] * x[self.second[e]]
                out[self.second[e]] += self.weight[e] * x[self.first[e]]
        return out.base

    def add_laplacian(self, const double[::1] x, double[::1] out):
        """Add the Laplacian times `x` to `out`, from differences, so that nothing cancels."""
        cdef Py_ssize_t e
        cdef double flow
        with nogil:
            for e in range(self.weight.shape[0]):
                flow = self.weight[e] * (x[self.first[e]] - x[self.second[e]])
                out[self.first[e]] += flow
                out[self.second[e]] -= flow

    def sweep_down(
        self,
        const double[::1] rhs,
        const double[::1] inverse,
        const int32_t[::1] labels,
        Py_ssize_t n_groups,
    ):
        """Return a forward Gauss-Seidel sweep from 0, and its residual's sum in each group."""
        cdef double[::1] x = np.multiply(rhs, inverse)
        cdef double[::1] sums = np.zeros(n_groups + 1)
        cdef Py_ssize_t e, i, j
        with nogil:
            for e in range(self.weight.shape[0]):
                i, j = self.first[e], self.second[e]
                x[j] += self.weight[e] * inverse[j] * x[i]
            for e in range(self.weight.shape[0]):
                sums[labels[self.first[e]] + 1] += self.weight[e] * x[self.second[e]]
        return x.base, sums.base[1:]

    def sweep_up(
        self,
        const double[::1] rhs,
        const double[::1] inverse,
        const int32_t[::1] labels,
        double[::1] x,
        correction,
    ):
        """Add each group's `correction` to `x`, and return a backward sweep from there."""
        cdef const double[::1] shifts = np.append(0.0, correction)
        cdef double[::1] out = np.array(rhs)
        cdef Py_ssize_t e, i, j
        with nogil:
            for i in range(self.n_nodes):
                x[i] += shifts[labels[i] + 1]
            for e in range(self.weight.shape[0]):
                out[self.second[e]] += self.weight[e] * x[self.first[e]]
            for i in range(self.n_nodes):
                out[i] *= inverse[i]
            for e in range(self.weight.shape[0] - 1, -1, -1):
                i, j = self.first[e], self.second[e]
                out[i] += self.weight[e] * inverse[i] * out[j]
        return out.base

    def pair_up(self, int32_t[::1] labels):
        """Number groups of about two strongly joined nodes from 0, and return their count.

        `labels` comes with -1 for the nodes to leave out, and -2 for the others. A node that finds
        no free partner joins the group of its strongest neighbour.
        """
        cdef double[::1] strongest = np.zeros(self.n_nodes)
        cdef int32_t[::1] closest = np.arange(self.n_nodes, dtype=np.int32)
        cdef Py_ssize_t e, n_edges = self.weight.shape[0]
        cdef int32_t i, j, partner, n_groups = 0
        cdef double best, weight
        with nogil:
            for e in range(n_edges):
                i, j, weight = self.first[e], self.second[e], self.weight[e]
                closest[i] += (weight > strongest[i]) * (j - closest[i])
                closest[j] += (weight > strongest[j]) * (i - closest[j])
                strongest[i] = max(strongest[i], weight)
                strongest[j] = max(strongest[j], weight)
            e = 0
            for i in range(self.n_nodes):
                if labels[i] != -2:
                    continue
                while e < n_edges and self.first[e] < i:
                    e += 1
                partner, best = i, STRONG * strongest[i]
                while e < n_edges and self.first[e] == i:
                    if self.weight[e] > best and labels[self.second[e]] == -2:
                        partner, best = self.second[e], self.weight[e]
                    e += 1
                if partner == i and labels[closest[i]] >= 0:
                    labels[i] = labels[closest[i]]
                else:
                    labels[i] = labels[partner] = n_groups
                    n_groups += 1
        return n_groups

    def merged(self, const int32_t[::1] labels, Py_ssize_t n_groups):
        """Return the sorted edges between groups, and each group's weight to nodes labelled -1.

        The edges of `self` may be in any order.
        """
        cdef Py_ssize_t e, place, n_kept = 0, n_edges = self.weight.shape[0]
        cdef int32_t a, b, low, high
        cdef Py_ssize_t[::1] starts = np.zeros(n_groups + 2, np.intp)
        cdef double[::1] lost = np.zeros(n_groups + 1)
        cdef int32_t[::1] first = np.empty(n_edges + 1, np.int32)
        cdef int32_t[::1] second = np.empty(n_edges + 1, np.int32)
        cdef double[::1] weight = np.empty(n_edges + 1)
        cdef Py_ssize_t[::1] seen = np.full(n_groups, -1, np.intp)
        with nogil:
            for e in range(n_edges):
                a, b = labels[self.first[e]], labels[self.second[e]]
                low, high = min(a, b), max(a, b)
                starts[low + 1] += (low >= 0) & (low != high)
                lost[high + 1] += (low < 0) * self.weight[e]
            for low in range(n_groups):
                starts[low + 1] += starts[low]
            # A counting sort. An edge that vanishes goes to the spare last place.
            for e in range(n_edges):
                a, b = labels[self.first[e]], labels[self.second[e]]
                low, high = min(a, b), max(a, b)
                a = (low >= 0) & (low != high)
                low *= a
                place = n_edges + a * (starts[low] - n_edges)
                starts[low] += a
                first[place], second[place], weight[place] = low, high, self.weight[e]
            # Parallel edges add up, in place.
            for e in range(starts[n_groups]):
                low, high = first[e], second[e]
                place = seen[high]
                if place >= 0 and first[place] == low:
                    weight[place] += weight[e]
                else:
                    first[n_kept], second[n_kept], weight[n_kept] = low, high, weight[e]
                    seen[high] = n_kept
                    n_kept += 1
        arrays = first.base[:n_kept], second.base[:n_kept], weight.base[:n_kept]
        return EdgeList(n_groups, *arrays), lost.base[1:]


def edges_from(const uint32_t[:, ::1] neighbors, const double[::1] scale):
    """Return the edges from each node to those in its row, weighted by the two ends' `scale`.

    Neighbours are numbered from 1, with 0 for none. No two nodes may be joined twice.
    """
    cdef Py_ssize_t k, place, n_nodes = neighbors.shape[0]
    cdef int32_t i, j, low
    # Entry 0 counts the missing neighbours, and then points at a spare place for them.
    cdef Py_ssize_t[::1] starts = np.zeros(n_nodes + 1, np.intp)
    with nogil:
        for i in range(n_nodes):
            for k in range(neighbors.shape[1]):
                starts[min(i + 1, <int32_t>neighbors[i, k])] += 1
    starts[0] = 0
    np.cumsum(starts.base, out=starts.base)
    cdef Py_ssize_t n_edges = starts[n_nodes]
    cdef int32_t[::1] first = np.empty(n_edges + 1, np.int32)
    cdef int32_t[::1] second = np.empty(n_edges + 1, np.int32)
    cdef double[::1] weight = np.empty(n_edges + 1)
    starts[0] = n_edges
    with nogil:
        for i in range(n_nodes):
            for k in range(neighbors.shape[1]):
                j = <int32_t>neighbors[i, k] - 1
                low = min(i, j)
                starts[low + 1] -= low >= 0
                place = starts[low + 1]
                first[place], second[place] = low, max(i, j)
                weight[place] = scale[i] * scale[max(j, 0)]
    return EdgeList(n_nodes, first.base[:n_edges], second.base[:n_edges], weight.base[:n_edges])
