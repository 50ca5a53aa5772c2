import numpy as np
import pytest

from ffccrf._gaussian.conditionals import Conditionals
from ffccrf._learning.newton import maximize


def test_labels_that_their_neighbours_give_exactly_leave_the_weights_finite():
    forces, diagonals = np.zeros((2, 3, 40))
    forces[0], diagonals[:2] = np.random.default_rng(0).normal(size=40), 1.0
    weights = np.ones(2)
    # The search starts each fit from the last.
    for _ in range(20):
        weights, _ = maximize(Conditionals(forces, diagonals), weights, np.array([1e-4, 0]))
    assert weights[1] == pytest.approx(0.5e20, rel=0.05)
