import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power

from ffccrf._linalg import _vector_ops
from ffccrf._linalg.chebyshev import apply_series, power_series
from ffccrf._linalg.conjugate_gradients import Iteration, eigenvalue_range


class Matrix:
    """A positive definite matrix that is far from diagonally dominant."""

    def __init__(self):
        root = np.random.default_rng(0).normal(size=(40, 60))
        self.dense = root @ root.T / 60
        self.stiffness = np.diag(self.dense).copy()

    def product(self, values):
        return self.dense @ values

    def add_coupling(self, values, out):
        out += self.dense @ values - self.stiffness * values


def test_conjugate_gradients_solve_a_bare_matrix():
    matrix, rhs = Matrix(), np.arange(40.0)
    iteration = Iteration(matrix, rhs.copy(), np.zeros(40), matrix.stiffness)
    iteration.conjugate_gradients(1e-20, 200)
    assert_allclose(iteration.x, np.linalg.solve(matrix.dense, rhs), rtol=1e-6)


def test_the_least_eigenvalue_is_that_of_the_preconditioned_matrix():
    matrix = Matrix()
    expected = np.linalg.eigvals(matrix.dense / matrix.stiffness[:, None]).real.min()
    found, _ = eigenvalue_range(matrix, matrix.stiffness, None, np.random.default_rng(0))
    assert found == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("power", [-0.5, 0.5])
def test_a_series_takes_a_root(power):
    matrix = Matrix()
    low, high = np.linalg.eigvalsh(matrix.dense)[[0, -1]]
    root = apply_series(power_series(power, low, high, 1e-8), matrix.product, np.eye(40))
    assert_allclose(root, fractional_matrix_power(matrix.dense, power), atol=1e-6)


@pytest.mark.parametrize("n", [1, 4096, 120_001])
def test_fused_vector_work_against_numpy(n):
    x, r, p, q, diagonal, stiffness, extra = np.random.default_rng(n).uniform(1, 2, (7, n))
    assert _vector_ops.dot(x, r) == pytest.approx(x @ r)
    moved, left = x + 0.3 * p, r - 0.3 * q
    assert _vector_ops.advance(x, r, p, q, diagonal, 0.3) == pytest.approx(left @ (left / diagonal))
    assert_allclose([x, r], [moved, left])
    for correction in (None, extra):
        turned = 0.4 * p + r / diagonal + (0 if correction is None else correction)
        _vector_ops.turn(p, q, r, diagonal, stiffness, correction, 0.4)
        assert_allclose([p, q], [turned, stiffness * turned])


def test_the_fused_chebyshev_step_against_numpy():
    image, current, previous, total = np.random.default_rng(0).normal(size=(4, 9000, 13))
    mapped = 0.2 * current + 0.7 * image
    for before, expected in [(None, mapped), (previous, 2 * mapped - previous)]:
        following, summed = image.copy(), total.copy()
        _vector_ops.chebyshev_step(following, current, before, summed, 0.2, 0.7, 3.0)
        assert_allclose([following, summed], [expected, total + 3 * expected], atol=1e-12)
