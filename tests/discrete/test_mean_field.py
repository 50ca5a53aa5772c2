"""Mean-field steps against dense algebra, through the fused lattice and the plain fallback."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_lattice import cloud_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from ffccrf._discrete.mean_field import PairwiseTerm, mean_field, mean_field_step
from ffccrf._filters import BACKENDS
from ffccrf._graph.edges import Edges, weighed

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}


def random_term(rng, n, n_classes, backend="lattice", gaps=False, table=False, keep_self=False):
    points = rng.normal(size=(n, rng.integers(1, 8)))
    if gaps:
        points[1::3, 0] = np.nan
    edges = Edges.build(cloud_of(points), BACKENDS[backend])
    edges = edges.scaled(rng.random(n) * (rng.random(n) > 0.1) / np.sqrt(n))
    compatibility = rng.normal(size=(n_classes, n_classes)) if table else None
    return PairwiseTerm(edges, rng.uniform(-2, 8), compatibility, keep_self)


def plain_step(unary, terms, beliefs):
    """Take each class through the filter alone, by other loops than the fused step's."""
    logits = unary.astype(float)
    for edges, weight, table, keep_self in terms:
        sums = np.column_stack([edges.product(column) for column in beliefs.T.astype(float)])
        if not keep_self:
            sums -= edges.self_weights[:, None] * beliefs
        logits += weight * (sums if table is None else sums @ table)
    return softmax(logits, axis=1)


flags = st.booleans()
kinds = st.tuples(st.sampled_from(["lattice", "lattice", "exact"]), flags, flags, flags)


@given(
    n=st.integers(1, 300),
    n_classes=st.integers(1, 30),
    kinds=st.lists(kinds, max_size=3),
    n_steps=st.integers(0, 2),
    dtype=st.sampled_from(list(TOLERANCE)),
    has_start=flags,
    normalize=flags,
)
def test_steps_match_plain_ones(n, n_classes, kinds, n_steps, dtype, has_start, normalize):
    rng = np.random.default_rng(n)
    terms = [random_term(rng, n, n_classes, *kind) for kind in kinds]
    unary = rng.normal(size=(n, n_classes)).astype(dtype)
    start = rng.dirichlet(np.ones(n_classes), n).astype(dtype)
    unary.flags.writeable = start.flags.writeable = False
    expected = start if has_start else softmax(unary, axis=1)
    for _ in range(n_steps):
        expected = plain_step(unary, terms, expected)
    normalize |= not n_steps
    beliefs = mean_field(unary, terms, n_steps, start if has_start else None, normalize=normalize)
    beliefs = beliefs if normalize else softmax(beliefs, axis=1)
    assert beliefs.dtype == dtype
    assert beliefs.flags.writeable
    assert_allclose(beliefs, expected, rtol=TOLERANCE[dtype])


def test_a_step_matches_the_dense_matrix():
    rng = np.random.default_rng(0)
    term, unary = random_term(rng, 150, 4, table=True), rng.normal(size=(4, 150)).T
    matrix, beliefs = term.edges.product(np.eye(150)), softmax(unary, axis=1)
    np.fill_diagonal(matrix, 0)
    expected = softmax(unary + term.weight * matrix @ beliefs @ term.compatibility, axis=1)
    assert_allclose(mean_field_step(unary, [term], beliefs), expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", list(TOLERANCE))
@pytest.mark.parametrize(("n", "n_classes"), [(200, 150), (140, 256), (40, 257), (70_000, 5)])
def test_many_classes_and_many_shards(n, n_classes, dtype):
    rng = np.random.default_rng(0)
    with threadpool_limits(2, "openmp"):
        terms = [random_term(rng, n, n_classes, table=table) for table in (False, True)]
        unary = rng.normal(size=(n, n_classes)).astype(dtype)
        beliefs = mean_field(unary, terms, 1)
    assert_allclose(beliefs, plain_step(unary, terms, softmax(unary, axis=1)), TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", list(TOLERANCE))
@pytest.mark.parametrize("threads", [(1, 1), (2, 2), (1, 2)], ids=str)
@pytest.mark.parametrize("keep_self", [False, True])
def test_steps_through_lattices_whose_shards_differ(dtype, threads, keep_self):
    """One lattice is crowded, and the other so sparse that it needs further shards."""
    rng, n, terms = np.random.default_rng(0), 45_001, []
    for n_threads, points in zip(
        threads, (rng.random((n, 2)), 90 * rng.random((n, 3))), strict=True
    ):
        with threadpool_limits(n_threads, "openmp"):
            edges = weighed(Edges.build(cloud_of(points), BACKENDS["lattice"]), normalize=True)
        terms.append(PairwiseTerm(edges, 2.0, None, keep_self))
    unary = rng.normal(size=(n, 3)).astype(dtype)
    expected = plain_step(unary, terms, plain_step(unary, terms, softmax(unary, axis=1)))
    with threadpool_limits(max(threads), "openmp"):
        beliefs = mean_field(unary, terms, 2, overwrite_unary=True)
    assert_allclose(beliefs, expected, TOLERANCE[dtype])


def test_more_terms_than_one_sweep_takes():
    rng = np.random.default_rng(0)
    terms, unary = [random_term(rng, 50, 3) for _ in range(9)], rng.normal(size=(50, 3))
    assert_allclose(mean_field(unary, terms, 1), plain_step(unary, terms, softmax(unary, axis=1)))


@pytest.mark.parametrize("dtype", list(TOLERANCE))
def test_the_softmax_is_accurate_over_the_whole_range(dtype):
    limits = np.finfo(dtype)
    gaps = np.linspace(np.log(limits.tiny) + 1, 0, 5001).astype(dtype)
    beliefs = mean_field(np.column_stack([gaps, 0 * gaps]), [], 0)
    assert_allclose(beliefs[:, 0], np.exp(gaps, dtype=float) * beliefs[:, 1], rtol=5 * limits.eps)
    extremes = np.array([[-np.inf, 5], [limits.max, 0], [-1e4, -1e4], [np.nan, 0]], dtype)
    assert_array_equal(mean_field(extremes, [], 0), [[0, 1], [1, 0], [0.5, 0.5], [np.nan] * 2])


def test_a_scale_of_zero_cuts_a_row_off():
    rng = np.random.default_rng(0)
    term, unary = random_term(rng, 200, 3), rng.normal(size=(200, 3))
    cut = term.edges.scale == 0
    beliefs = mean_field(unary, [term], 3)
    assert_allclose(beliefs[cut], softmax(unary[cut], axis=1))
    unary[cut] = [9, 0, 0]
    assert_array_equal(mean_field(unary, [term], 3)[~cut], beliefs[~cut])
