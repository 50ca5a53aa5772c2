"""The layers take what networks give: one channel, coarse maps, holes and glints."""

import numpy as np
import pytest
from torch_oracle import dense_edges, passes_gradcheck, rand, randn, torch, two_regions

from ffccrf.image import dense_crf
from ffccrf.torch import ContinuousCRF, DenseCRF

functional = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
MILD = {"smoothness_weight": 0.5, "appearance_weight": 1.0, "color_bandwidth": 0.3}


def test_one_channel_is_two_classes():
    logit, image, mask = randn(2, 1, 6, 7), rand(2, 3, 6, 7), rand(2, 1, 6, 7, seed=1).round()
    one, two = DenseCRF(1, **MILD), DenseCRF(2, **MILD)
    both, labels = torch.cat([0 * logit, logit], 1), mask[:, 0].long()
    for given in (mask, mask.bool(), labels):
        torch.testing.assert_close(one.loss(logit, image, given), two.loss(both, image, labels))
    one.refit([(logit, image, mask)])
    two.refit([(both, image, labels)])
    torch.testing.assert_close(one(logit, image).sigmoid(), two(both, image)[:, 1:].exp())
    with pytest.raises(ValueError, match="labels must be integers"):
        one.loss(logit, image, 0.9 * mask)


def test_a_sure_sigmoid_stays_sure_and_leaves_the_gradient_finite():
    logit = randn(1, 1, 4, 4)
    logit[0, 0, 0, :2] = torch.tensor([torch.inf, -torch.inf])
    chances = DenseCRF(1, **MILD)(logit.requires_grad_(), rand(1, 1, 4, 4)).sigmoid()
    chances.sum().backward()
    assert chances[0, 0, 0, :2].tolist() == [1, 0]
    assert logit.grad.isfinite().all()


@pytest.mark.parametrize("make", [DenseCRF, ContinuousCRF])
@pytest.mark.parametrize(("coarse", "fine"), [((3, 4), (11, 13)), ((2, 2, 3), (2, 4, 6))])
def test_coarse_maps_are_interpolated(make, coarse, fine):
    layer, maps, image = make(2, **MILD), randn(2, 2, *coarse), rand(2, 1, *fine)
    truth = rand(2, *fine, seed=1).round().long() if make is DenseCRF else randn(2, 1, *fine)
    whole = functional.interpolate(maps, fine, mode="bilinear" if len(fine) == 2 else "trilinear")
    torch.testing.assert_close(layer(maps, image), layer(whole, image))
    torch.testing.assert_close(layer.loss(maps, image, truth), layer.loss(whole, image, truth))
    with pytest.raises(ValueError, match="another aspect"):
        layer(maps, image.repeat_interleave(3, dim=-1))


@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize("rules_out", [False, True])
def test_dense_crf_enlarges_as_the_layer_does(n_classes, rules_out):
    logits, image = randn(1, n_classes, 3, 4), rand(1, 3, 12, 15)
    if rules_out:
        logits[0, 0, :, :2] = logits[0, 1:, 0, 2] = -torch.inf
    squash = torch.sigmoid if n_classes == 1 else lambda maps: maps.softmax(1)
    found = squash(DenseCRF(n_classes, **MILD)(logits.requires_grad_(), image))
    arrays = (maps[0].detach().movedim(0, -1).numpy() for maps in (squash(logits), image))
    expected = dense_crf(*arrays, **MILD)
    np.testing.assert_allclose(found[0].detach().movedim(0, -1), expected, atol=1e-5)
    assert torch.autograd.grad(found[0, 0].sum(), logits)[0].isfinite().all()


def test_holes_match_dense_algebra():
    layer = ContinuousCRF(2, prediction_weight=(0.7, 0.4), backend="exact", **MILD).double()
    predictions, image, y = randn(1, 2, 4, 5), rand(1, 1, 4, 5), randn(1, 1, 4, 5, seed=1)
    predictions[0, 0, 1:3] = predictions[0, 1, :, 2:4] = y[0, 0, 2:, 3] = torch.nan
    alpha = layer.prediction_weights[:, None] * predictions[0].flatten(1).isfinite()
    b = (alpha * predictions[0].flatten(1).nan_to_num()).sum(0)

    def precision(kept):
        kernels = dense_edges(layer, image[0], kept)
        edges = sum(beta * k for beta, k in zip(layer.weights, kernels, strict=True))
        return torch.diag(alpha.sum(0)[kept] + 2 * edges.sum(1)) - 2 * edges

    mean = torch.linalg.solve(precision(slice(None)), b)
    torch.testing.assert_close(layer(predictions, image).ravel(), mean, atol=1e-5, rtol=0)
    kept = y.ravel().isfinite()
    a, truth = precision(kept), y.ravel()[kept]
    given_others = truth + (b[kept] - a @ truth) / a.diag()
    loss = -torch.distributions.Normal(given_others, (2 * a.diag()).rsqrt()).log_prob(truth).mean()
    torch.testing.assert_close(layer.loss(predictions, image, y), loss, atol=1e-5, rtol=0)
    assert layer.loss(predictions, image, y * torch.nan) == 0


def test_gradcheck_with_holes_and_a_bandwidth_for_each_channel():
    layer = ContinuousCRF(backend="exact", color_bandwidth=(0.3, 0.6)).double()
    predictions = randn(1, 1, 2, 3)
    predictions[0, 0, 0, 1] = torch.nan
    assert passes_gradcheck(layer, "forward", predictions, rand(1, 2, 2, 3))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_hole_of_a_colour_of_its_own_takes_the_nearest_prediction(stride):
    depth, image = torch.full((1, 1, 12, 12), 5.0), torch.zeros(1, 1, 12, 12)
    depth[..., 3:9, 3:9], image[..., 6, 6] = torch.nan, 1
    depth = depth[..., ::stride, ::stride]
    mean = ContinuousCRF(smoothness_weight=0)(depth, image)
    torch.testing.assert_close(mean, torch.full_like(image, 5), atol=1e-3, rtol=0)


def test_such_a_hole_does_not_spoil_the_gradient_in_float32():
    depth, image = randn(1, 1, 24, 24), 0.3 * rand(1, 1, 24, 24)
    depth[..., 6, 6], image[..., 6, 6] = torch.nan, 1
    layer, gradients = ContinuousCRF(smoothness_weight=0, appearance_weight=10), []
    for maps in (depth.float().requires_grad_(), depth.requires_grad_()):
        gradients += torch.autograd.grad((layer(maps, image) * (1 + image)).sum(), maps)
    torch.testing.assert_close(*gradients, check_dtype=False, atol=2e-3, rtol=0)


@pytest.mark.parametrize("make", [DenseCRF, ContinuousCRF])
def test_a_bandwidth_for_each_channel_rescales_it(make):
    maps, image, _ = (part.double() for part in two_regions(1))
    widths = torch.tensor([0.125, 0.25, 0.5])
    layer = make(3, color_bandwidth=widths.tolist(), backend="exact")
    expected = make(3, color_bandwidth=1, backend="exact")(maps, image / widths[:, None, None])
    torch.testing.assert_close(layer(maps, image), expected, atol=1e-5, rtol=0)
    with pytest.raises(ValueError, match="color_bandwidth has 3 numbers, but image has 2"):
        layer(maps, image[:, :2])


@pytest.mark.parametrize("make", [DenseCRF, ContinuousCRF])
def test_each_picture_has_its_own_scale_whatever_one_pixel_holds(make):
    maps, image, _ = two_regions(3)
    expected = make(3)(maps, image)
    image[0, :, 0, 0] = 200
    image[1] *= 255
    found = make(3)(maps, image)
    assert torch.equal(found[2], expected[2])
    torch.testing.assert_close(found[1], expected[1], atol=0.01, rtol=0)
    assert (found[0] - expected[0]).abs().median() < 0.02
