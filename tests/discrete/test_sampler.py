import numpy as np
import pytest
from class_oracle import TinyField, all_states
from numpy.testing import assert_allclose
from scipy.special import softmax

from ffccrf._discrete.field import ClassField
from ffccrf._discrete.sampler import GibbsSampler


def pair_statistics(kernel, states, weights):
    indicators = np.eye(3)[states]
    sent = np.einsum("ij,sjb->sib", kernel, indicators)
    return np.tensordot(indicators * weights[:, None, None], sent, ([0, 1], [0, 1]))


@pytest.mark.parametrize("tables", [False, True], ids=["potts", "tables"])
def test_pair_statistics_are_within_a_percent_of_enumeration(tables):
    tiny = TinyField(tables, n_rows=5)
    nodes, weights = tiny.copies(3000), tiny.weights.mixed(0.6 * np.eye(3))
    sampler = GibbsSampler(ClassField.among(nodes), np.random.default_rng(0))
    sweep, unary = sampler.sweeper(weights), sampler.unary(weights)
    labels, counts = sampler.independent(unary), np.zeros(3**5)
    for step in range(130):
        labels = sweep(labels, unary)
        counts += (step >= 15) * np.bincount(
            labels.reshape(-1, 5) @ 3 ** np.arange(5)[::-1], None, 243
        )
    states = all_states(5, 3)
    exact = softmax(tiny.energies(weights, states))
    for kernel in tiny.kernels[1:]:
        drawn, true = (pair_statistics(kernel, states, p) for p in (counts / counts.sum(), exact))
        assert_allclose(np.trace(drawn), np.trace(true), rtol=0.01)
        assert np.linalg.norm(drawn - true) < 0.01 * np.linalg.norm(true)


def test_an_impossible_class_is_never_drawn():
    sampler = GibbsSampler(ClassField.among(TinyField(False).nodes), np.random.default_rng(0))
    logits = np.tile([-np.inf, 0.0, -np.inf, np.log(3), -np.inf], (20_000, 1))
    counts = np.bincount(sampler.independent(logits), minlength=5)
    assert_allclose(counts, [0, 5000, 0, 15_000, 0], rtol=0.04)
