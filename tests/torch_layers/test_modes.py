"""The layers under PyTorch's compiler, modes, devices, averaging and saved states."""

from functools import partial
from pathlib import Path

import pytest
from torch_oracle import rand, randn, torch, two_regions

from ffccrf.torch import ContinuousCRF, DenseCRF, gaussian_filter

# The compiler itself reads `.grad` at every graph break.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:The .grad attribute")
both_layers = pytest.mark.parametrize("make", [DenseCRF, ContinuousCRF])


def batch_for(make):
    maps, image, labels = two_regions(1, side=8)
    return maps, image, labels if make is DenseCRF else labels[:, None].float()


@both_layers
def test_compiled(make):
    layer, (maps, image, truth) = make(3), batch_for(make)
    maps.requires_grad_()

    def step(maps):
        return layer(2 * maps, image).square().mean() + layer.loss(maps, image, truth)

    compiled = partial(torch.compile, backend="eager")
    found, expected = compiled(step)(maps), step(maps)
    torch.testing.assert_close(*(torch.autograd.grad(each, maps) for each in (found, expected)))
    assert torch.equal(compiled(layer)(maps, image), layer(maps, image))
    assert compiled(layer.loss)(maps, image, truth) == layer.loss(maps, image, truth)


def test_compiled_filter():
    values, points = randn(2, 30, 2)
    compiled = torch.compile(gaussian_filter, backend="eager")
    assert torch.equal(compiled(values, points), gaussian_filter(values, points))


@pytest.mark.parametrize("made_there", [False, True])
@pytest.mark.parametrize("fitted_there", [False, True])
def test_refit_in_inference_mode(made_there, fitted_there):
    with torch.inference_mode(made_there):
        layer, batch = DenseCRF(3, learn_bandwidths=True), batch_for(DenseCRF)
    with torch.inference_mode(fitted_there):
        layer.refit([batch])
    expected = DenseCRF(3, learn_bandwidths=True).refit([batch_for(DenseCRF)])
    torch.testing.assert_close(layer.state_dict(), expected.state_dict())
    assert not torch.equal(layer.log_weights, DenseCRF(3).log_weights)


@both_layers
def test_training_on_tensors_from_inference_mode(make):
    with torch.inference_mode():
        maps, image, truth = batch_for(make)
    layer = make(3, learn_bandwidths=True)
    (layer(maps, image).square().mean() + layer.loss(maps, image, truth)).backward()
    assert layer.log_weights.grad.all()


@both_layers
@pytest.mark.parametrize("exponential", [False, True])
def test_weight_averaging(make, exponential):
    swa, (maps, image, _) = torch.optim.swa_utils, batch_for(make)
    rule = swa.get_ema_multi_avg_fn(0.5) if exponential else None
    average = swa.AveragedModel(make(3), multi_avg_fn=rule, use_buffers=True)
    layers = [make(3, appearance_weight=weight) for weight in (1, 4)]
    for layer in layers:
        average.update_parameters(layer)
    expected = make(3, appearance_weight=2)(maps, image)
    torch.testing.assert_close(average(maps, image), expected)
    states, loaded = [layer.state_dict() for layer in layers], make(3)
    loaded.load_state_dict({k: torch.stack([s[k] for s in states]).mean(0) for k in states[0]})
    torch.testing.assert_close(loaded(maps, image), expected)


@both_layers
@pytest.mark.parametrize("method", ["forward", "loss"])
@pytest.mark.parametrize("place", [0, 1], ids=["maps", "image"])
def test_second_derivatives_are_right_or_refused(make, method, place):
    call = getattr(make(3, color_bandwidth=0.3, backend="exact"), method)
    batch = [part.double() if part.ndim == 4 else part for part in batch_for(make)]

    def value(factor):
        inputs = [factor * part if at == place else part for at, part in enumerate(batch)]
        return call(*inputs[: 2 + (method == "loss")]).sum()

    one = torch.ones((), dtype=torch.float64)
    slope = partial(torch.autograd.functional.jacobian, value)
    assert slope(one, create_graph=True) == slope(one)
    if (make, method, place) == (ContinuousCRF, "loss", 0):
        expected = (slope(one + 1e-4) - slope(one - 1e-4)) / 2e-4
        torch.testing.assert_close(torch.autograd.functional.hessian(value, one), expected)
    else:
        with pytest.raises(RuntimeError, match="no second derivatives"):
            torch.autograd.functional.hessian(value, one)


def test_other_derivatives_of_the_filter_are_refused():
    values, points = randn(2, 5, 2)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.functional.hessian(lambda at: gaussian_filter(values, at).sum(), points)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(ValueError, match="points has a tangent"):
        gaussian_filter(values, forward_ad.make_dual(points, values))


class Elsewhere(torch.Tensor):
    """A tensor that says it is on another device."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device = torch.device("meta")


class Moves(torch.overrides.TorchFunctionMode):
    """Notes the type in which each tensor leaves the CPU."""

    def __init__(self):
        self.types = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function is torch.Tensor.to and result.is_meta:
            self.types.append(args[0].dtype)
        return result


@both_layers
def test_no_float64_goes_to_another_device(make):
    layer, (maps, image, truth) = make(3), batch_for(make)
    maps = Elsewhere(maps)
    with Moves() as moves:
        results = layer(maps, image), layer.loss(maps, image, truth)
    assert all(result.is_meta for result in results)
    assert moves.types == [torch.float32] * 2


@both_layers
@pytest.mark.parametrize("other", [{"appearance_weight": 0}, {}])
def test_a_state_of_other_kernels_is_refused(make, other):
    saved, layer = (torch.nn.Sequential(make(3, **s)) for s in ({"smoothness_weight": 0}, other))
    with pytest.raises(RuntimeError, match="saved for the kernels of appearance_weight, but"):
        layer.load_state_dict(saved.state_dict(), strict=False)
    torch.testing.assert_close(layer[0].state_dict(), make(3, **other).state_dict())


def test_the_released_layers_and_states_give_their_recorded_outputs():
    file = Path(__file__).parent / "released" / "80cbe05.pt"
    maps, image, records = torch.load(file, weights_only=False)
    for pickled, settings, state, output in records:
        loaded, passed_on = (type(pickled)(2, **settings) for _ in range(2))
        loaded.load_state_dict(state)
        passed_on.load_state_dict(pickled.state_dict())
        assert "kernels_in_use" not in state
        for layer in (pickled, loaded, passed_on):
            torch.testing.assert_close(layer(maps, image), output, atol=1e-4, rtol=1e-4)


@both_layers
def test_a_weight_that_would_overflow(make):
    with pytest.raises(ValueError, match=r"appearance_weight.* would overflow"):
        make(1, appearance_weight=1e39)(rand(1, 1, 3, 3).float(), rand(1, 1, 3, 3))
