import numpy as np
import pytest
from torch_oracle import gaussians, rand, randn, torch

from ffccrf import PermutohedralLattice
from ffccrf.torch import gaussian_filter


def gradient_in_points(sums_of, points, values):
    points = points.clone().requires_grad_()
    (sums_of(values, points) * values.flip(1)).sum().backward()
    return points.grad


def dense_sums(values, points):
    return gaussians(points) @ values


def test_the_sums_are_the_gaussians_and_the_lattices():
    values, points = randn(50, 3), randn(50, 2, seed=1)
    exact = gaussian_filter(values, points, backend="exact")
    torch.testing.assert_close(exact, dense_sums(values, points))
    lattice = PermutohedralLattice(points.numpy()) @ values.numpy()
    np.testing.assert_array_equal(gaussian_filter(values, points), lattice)


def test_exact_gradients_in_values_and_points():
    inputs = randn(9, 2).requires_grad_(), randn(9, 3, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(lambda *both: gaussian_filter(*both, backend="exact"), inputs)


@pytest.mark.parametrize("backend", ["lattice", "grid"])
def test_the_values_gradient_is_exact_on_any_back_end(backend):
    values, points = randn(20, 2).requires_grad_(), randn(20, 2, seed=1)
    assert torch.autograd.gradcheck(lambda v: gaussian_filter(v, points, backend=backend), values)


@pytest.mark.parametrize("draw", [rand, randn], ids=["positive", "zero mean"])
@pytest.mark.parametrize(("n_dimensions", "side"), [(2, 10), (3, 5)])
def test_the_lattices_gradient_in_the_points_follows_the_exact_one(n_dimensions, side, draw):
    points, values = side * rand(1000, n_dimensions), draw(1000, 3, seed=1)
    lattice, exact = (gradient_in_points(f, points, values) for f in (gaussian_filter, dense_sums))
    assert torch.cosine_similarity(lattice.ravel(), exact.ravel(), dim=0) > 0.95
    assert lattice.norm() / exact.norm() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("offsets", [(1e6, 1e6), (0, 1e6)], ids=["far away", "far apart"])
def test_float32_values_keep_the_gradient_of_distant_points(offsets):
    points = randn(40, 2) + torch.tensor(offsets).repeat(20)[:, None]
    values = randn(40, 2, seed=1)
    found = gradient_in_points(
        lambda v, p: gaussian_filter(v, p, backend="exact"), points, values.float()
    )
    expected = gradient_in_points(dense_sums, points, values)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_strided_and_expanded_tensors():
    values, points = randn(3, 30).T.requires_grad_(), randn(60, 4, seed=1)[::2, 1::2]
    sums = gaussian_filter(values, points)
    assert torch.equal(sums, gaussian_filter(values.contiguous(), points.contiguous()))
    sums.sum().backward()  # its gradient has strides of 0
    torch.testing.assert_close(values.grad, gaussian_filter(torch.ones_like(values), points))


@pytest.mark.parametrize(
    ("values", "points", "message"),
    [
        (torch.ones(4), torch.ones(4, 2), r"values must have the shape \(4, n_channels\)"),
        (torch.ones(3, 1), torch.ones(4, 2), "values must have the shape"),
        (torch.ones(4, 1), torch.ones(4), "points must have the shape"),
        (torch.ones(0, 1), torch.ones(0, 2), "points must have the shape"),
        (torch.ones(4, 1), torch.full((4, 2), torch.nan), "points contain NaN"),
        (np.ones((4, 1)), torch.ones(4, 2), "values must be a torch.Tensor"),
        (torch.ones(4, 1) * 1j, torch.ones(4, 2), "values must be a dense tensor of real"),
    ],
)
def test_bad_input(values, points, message):
    with pytest.raises(ValueError, match=message):
        gaussian_filter(values, points)
