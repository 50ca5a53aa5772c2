import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from torch_oracle import dense_edges, passes_gradcheck, rand, randn, torch

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._gaussian.mean import Solver
from ffccrf.torch import ContinuousCRF


def small_layer(**settings):
    return ContinuousCRF(
        2,
        prediction_weight=(0.7, 0.4),
        smoothness_weight=0.8,
        appearance_bandwidth=2.5,
        color_bandwidth=0.4,
        **{"backend": "exact", **settings},
    ).double()


def small_batch(*pixels):
    return randn(2, 2, *pixels), rand(2, 2, *pixels, seed=1), randn(2, 1, *pixels, seed=2)


def test_the_mean_and_the_loss_match_dense_algebra():
    layer, (predictions, image, y) = small_layer(spacing=(2.0, 1.0, 0.5)), small_batch(2, 3, 4)
    means, losses = [], []
    for maps, picture, truth in zip(predictions, image, y.flatten(1), strict=True):
        edges = sum(b * k for b, k in zip(layer.weights, dense_edges(layer, picture), strict=True))
        a = torch.diag(layer.prediction_weights.sum() + 2 * edges.sum(1)) - 2 * edges
        b = layer.prediction_weights @ maps.flatten(1)
        means.append(torch.linalg.solve(a, b))
        given_others = (b - (a - a.diag().diag()) @ truth) / a.diag()
        normal = torch.distributions.Normal(given_others, (2 * a.diag()).rsqrt())
        losses.append(-normal.log_prob(truth))
    torch.testing.assert_close(layer(predictions, image), torch.stack(means).view_as(y))
    torch.testing.assert_close(layer.loss(predictions, image, y), torch.stack(losses).mean())


def test_gradcheck_in_every_input_and_parameter():
    predictions, image, y = small_batch(2, 2)
    assert passes_gradcheck(small_layer(), "forward", predictions, image)
    assert passes_gradcheck(small_layer(), "loss", predictions, image, y)


def test_gradcheck_on_the_lattice_in_the_predictions():
    layer, (predictions, image, _) = small_layer(backend="lattice"), small_batch(2, 3)
    assert torch.autograd.gradcheck(lambda maps: layer(maps, image), predictions.requires_grad_())


def test_the_backward_pass_is_one_solve_a_picture(monkeypatch):
    predictions, image, _ = small_batch(4, 4)
    mean = small_layer(learn_bandwidths=True)(predictions.requires_grad_(), image.requires_grad_())
    solves, solve = [], Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda *given: solves.append(1) or solve(*given))
    mean.square().sum().backward()
    assert len(solves) == len(predictions)


@pytest.mark.parametrize("backend", ["lattice", "exact"])
def test_it_gives_the_regressors_predictions(backend):
    grey = rand(16, 20).round() + 0.1 * randn(16, 20)
    y = grey + torch.linspace(0, 2, 20) + 0.1 * randn(16, 20, seed=1)
    predictions = y + 0.5 * randn(2, 16, 20, seed=2)
    rows, columns = np.indices(grey.shape)
    table = np.stack([columns, rows, grey, *predictions.numpy()], axis=-1).reshape(-1, 5)
    model = FFCCRFRegressor(
        [("first", PredictionColumn(3)), ("second", PredictionColumn(4))],
        [("near", GaussianKernel([0, 1], 1.0)), ("alike", GaussianKernel([0, 1, 2], [4, 4, 0.25]))],
        neighbors="batch",
        backend=backend,
        solver_tol=1e-8,
    ).fit(table, y.ravel().numpy())
    assert model.beta_.min() > 0.05 * model.alpha_.sum()
    layer = ContinuousCRF(
        2,
        prediction_weight=model.alpha_,
        smoothness_weight=model.beta_[0],
        appearance_weight=model.beta_[1],
        appearance_bandwidth=4,
        color_bandwidth=0.25,
        backend=backend,
    )
    with torch.no_grad():
        mean = layer(predictions[None], grey[None, None])
    np.testing.assert_allclose(mean.ravel(), model.predict(table), atol=1e-5)


def test_a_solve_that_is_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="solver_max_iter=1"):
        small_layer(solver_max_iter=1)(*small_batch(4, 4)[:2])


@pytest.mark.parametrize("factor", [0.0, torch.nan])
def test_a_gradient_of_zero_or_nan_passes_through(factor):
    predictions, image, _ = small_batch(3, 3)
    (factor * small_layer()(predictions.requires_grad_(), image)).sum().backward()
    torch.testing.assert_close(predictions.grad, torch.full_like(image, factor), equal_nan=True)
