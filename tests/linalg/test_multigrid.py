import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve

from ffccrf._linalg._edge_loops import EdgeList
from ffccrf._linalg.multigrid import Multigrid


def weighted(n_nodes, first, second, rng, decades):
    weight = 10 ** rng.uniform(-decades, 0, len(first))
    edges = EdgeList(n_nodes, first.astype(np.int32), second.astype(np.int32), weight)
    return edges.merged(np.arange(n_nodes, dtype=np.int32), n_nodes)[0]


def grid(side, rng, decades):
    nodes = np.arange(side**2).reshape(side, side)
    first = np.append(nodes[1:], nodes[:, :-1])
    return weighted(side**2, first, np.append(nodes[:-1], nodes[:, 1:]), rng, decades)


def direct(edges, anchors, rhs):
    first, second, weight = edges.arrays
    upper = coo_array((weight, (first, second)), (edges.n_nodes,) * 2)
    adjacency = upper + upper.T
    return spsolve((diags_array(anchors + adjacency.sum(axis=1)) - adjacency).tocsc(), rhs)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 1500), st.floats(0, 1.5), st.integers(0, 6), st.integers(0, 99))
def test_any_graph_agrees_with_a_direct_solve(n_nodes, density, decades, seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(n_nodes, size=(2, int(density * n_nodes)))
    edges = weighted(n_nodes, *ends, rng, decades)
    anchors = 10 ** rng.uniform(-8, 1, n_nodes)
    rhs = anchors * rng.normal(size=n_nodes)
    x, converged = Multigrid(edges, anchors).solve(rhs, 0 * rhs, np.ones(n_nodes), 1e-10, 200)
    assert converged
    np.testing.assert_allclose(x, direct(edges, anchors, rhs), atol=1e-6)


@pytest.mark.parametrize("side", [50, 200])
def test_few_steps_cross_a_wide_gap_of_any_size(side):
    edges = grid(side, np.random.default_rng(0), decades=2)
    anchors, values = np.full(side**2, 1e-12), np.zeros(side**2)
    anchors[[0, -1]], values[-1] = 1, 1
    rhs = anchors * values
    x, converged = Multigrid(edges, anchors).solve(rhs, 0 * rhs, np.ones(side**2), 1e-4, 15)
    assert converged
    np.testing.assert_allclose(x, direct(edges, anchors, rhs), atol=2e-3)


def test_too_few_steps_are_reported():
    edges, anchors = grid(50, np.random.default_rng(0), 2), np.full(2500, 1e-6)
    rhs = np.random.default_rng(0).normal(size=2500)
    assert not Multigrid(edges, anchors).solve(rhs, 0 * rhs, np.ones(2500), 1e-9, 2)[1]
