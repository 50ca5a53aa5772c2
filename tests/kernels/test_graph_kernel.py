import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import inverse_root, rmse
from scipy import sparse
from sklearn.base import clone

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._filters import PointCloud
from ffccrf._filters.sparse import SparseBackend
from ffccrf._kernels.graph_kernel import GraphKernel, checked_adjacency

N_NODES = 30


def random_graph(rng):
    """Node 0 is isolated, and node 1 alone has a given diagonal."""
    weights = np.triu(rng.uniform(1, 9, (N_NODES,) * 2) * (rng.random((N_NODES,) * 2) < 0.1), 1)
    weights[0] = 0
    weights += weights.T
    weights[1, 1] = 0.5
    return weights


def random_rows(rng, n_rows, n_groups):
    """Node, prediction and group."""
    nodes = np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(0, N_NODES, n_rows))
    return np.column_stack([nodes, rng.normal(size=n_rows), rng.integers(0, n_groups, n_rows)])


def direct(weights, X, Z):
    def edge(a, b):
        if np.isnan(a[0]) or np.isnan(b[0]) or a[2] != b[2]:
            return 0.0
        i, j = int(a[0]), int(b[0])
        return weights[i, j] or (i == j) * (weights[i].max() or 1.0)

    return np.array([[edge(a, b) for b in Z] for a in X])


def model_of(adjacency, normalize=True, **options):
    kernels = [("graph", GraphKernel(adjacency, 0, normalize=normalize))]
    return FFCCRFRegressor([("base", PredictionColumn(1))], kernels, random_state=0, **options)


@given(st.integers(0, 1000))
def test_the_filter_against_direct_sums(seed):
    rng = np.random.default_rng(seed)
    weights, new = random_graph(rng), random_rows(rng, 15, 3)
    X, values = np.nan_to_num(random_rows(rng, 25, 2)), rng.normal(size=(25, 2))
    old, queries = (PointCloud((t[:, 0],), (1.0,), t[:, 2].astype(np.intp)) for t in (X, new))
    backend, K = SparseBackend.of(sparse.csr_array(weights)), direct(weights, X, X)
    matrix = backend.filter(old)
    assert_allclose(matrix @ values, K @ values, atol=1e-12)
    assert_allclose(matrix.diagonal(), np.diag(K))
    assert_allclose(matrix.project(sparse.csr_array(values)).toarray(), values.T @ K @ values)
    sums = backend.evaluator(old, values)(queries)
    assert_allclose(sums, direct(weights, new, X) @ values, atol=1e-12)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("neighbors", ["batch", "train", "all"])
def test_mean_and_variance_against_dense_algebra(neighbors, normalize):
    rng = np.random.default_rng(0)
    weights, X, new = random_graph(rng), random_rows(rng, 60, 2), random_rows(rng, 50, 3)
    y = rng.normal(size=60)
    among = direct(weights, new, new) * (neighbors != "train")
    cross = direct(weights, new, X) * (neighbors != "batch")
    if normalize:
        among *= np.outer(*[inverse_root(among.sum(1) + cross.sum(1))] * 2)
        own, trained = np.diag(direct(weights, new, new)), direct(weights, X, X).sum(1)
        cross *= np.outer(inverse_root(cross.sum(1) + own), inverse_root(trained))
    A = 0.7 * np.eye(50) + 2 * 0.4 * (np.diag(among.sum(1) + cross.sum(1)) - among)
    fixed = {"optimizer": None, "alpha_init": 0.7, "beta_init": 0.4, "solver_tol": 1e-11}
    model = model_of(sparse.coo_matrix(weights), normalize, neighbors=neighbors, **fixed)
    model.set_params(group_column=2, variance="marginal").fit(X, y)
    mean, std = model.predict(new, return_std=True)
    assert_allclose(mean, np.linalg.solve(A, 0.7 * new[:, 1] + 2 * 0.4 * cross @ y), atol=1e-8)
    assert_allclose(std**2, np.diag(np.linalg.inv(2 * A)))


def test_beside_a_learned_bandwidth_and_through_clone_and_pickle():
    rng = np.random.default_rng(0)
    nodes, place = rng.integers(0, 200, 900), rng.uniform(0, 20, 900)
    y = np.sin(nodes / 8) + 0.3 * np.sin(place) + rng.normal(0, 0.2, 900)
    X = np.column_stack([nodes, y + rng.normal(0, 1, 900), place])
    road = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(200, 200)).tocsr()
    model = model_of(road, objective="pseudo_likelihood")
    model.kernels.append(("near", GaussianKernel([2])))
    model = clone(model).set_params(graph__adjacency=road).fit(X[:700], y[:700])
    mean = model.predict(X[700:])
    assert rmse(mean, y[700:]) < 0.35
    assert "x0, in a graph of 200 nodes" in model.summary()
    assert_array_equal(road.diagonal(), 0)
    road.data[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[700:]), mean)


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [
        (sparse.csr_array((3, 4)), "not square"),
        ("roads", "not square"),
        (np.triu(np.ones((3, 3))), r"not symmetric.*maximum\(adjacency.T\)"),
        (1e-30 * np.triu(np.ones((3, 3))), "not symmetric"),
        (-sparse.eye_array(3), "negative"),
        (np.full((3, 3), np.nan), "NaN"),
        (np.eye(3) * 1j, "real numbers"),
        (np.ma.masked_equal(np.eye(3), 0), "masked"),
    ],
)
def test_a_bad_adjacency_is_refused(adjacency, message):
    with pytest.raises(ValueError, match=f"Kernel 'graph'.*{message}"):
        model_of(adjacency).fit(np.zeros((9, 2)), np.arange(9))


@pytest.mark.parametrize("index", [-1, 3, 0.5, np.inf])
def test_an_index_outside_the_graph_is_refused(index):
    X = np.column_stack([np.arange(9) % 3, np.arange(9.0)])
    model, bad = model_of(np.ones((3, 3), bool), optimizer=None), X.copy()
    bad[4, 0] = index
    with pytest.raises(ValueError, match=r"column 0.*from 0 to 2"):
        model.fit(bad, X[:, 1] ** 2)
    with pytest.raises(ValueError, match=r"column 0.*from 0 to 2"):
        model.fit(X, X[:, 1] ** 2).predict(bad)


@pytest.mark.parametrize("first", [0, 1, 48_001])
@pytest.mark.parametrize("spelling", [int, str, float])
def test_a_frame_is_read_by_its_labels(first, spelling):
    rng = np.random.default_rng(0)
    weights, X = random_graph(rng), random_rows(rng, 90, 1)
    y, labels = np.nan_to_num(X[:, 0]) / 10 + X[:, 1], first + np.arange(N_NODES)
    frame = pd.DataFrame(weights, labels, labels).loc[rng.permutation(labels), labels[::-1]]
    labelled = X + np.array([first, 0, 0])
    found = model_of(frame.rename(columns=spelling)).fit(labelled, y).predict(labelled)
    assert_allclose(found, model_of(weights).fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize("labels", [np.arange(1, N_NODES + 1), [f"n{i}" for i in range(N_NODES)]])
def test_other_labels_leave_the_nodes_in_the_order_of_the_rows(labels):
    weights = random_graph(np.random.default_rng(0))
    frame, nodes = pd.DataFrame(weights, labels, labels).iloc[:, ::-1], np.arange(float(N_NODES))
    assert_array_equal(checked_adjacency("test", frame, nodes).toarray(), weights)
