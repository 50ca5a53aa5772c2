"""Both layers behave as PyTorch's own do, and refuse bad input."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest
from torch_oracle import torch, two_regions

from ffccrf._filters import BACKENDS
from ffccrf.torch import ContinuousCRF, DenseCRF

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=[DenseCRF, ContinuousCRF])
def make(request):
    return lambda **settings: request.param(3, **settings)


def batch_for(layer):
    maps, image, labels = two_regions(2, side=10)
    return maps, image, labels if isinstance(layer, DenseCRF) else labels[:, None].float()


def results(layer, maps, image, truth):
    """Return the output, the loss, and the gradient of both in the network's maps."""
    maps = maps.detach().requires_grad_()
    output, loss = layer(maps, image), layer.loss(maps, image, truth)
    return output, loss, *torch.autograd.grad(output.square().mean() + loss, maps)


def test_float32_agrees_with_float64(make):
    maps, image, truth = batch_for(make())
    single = results(make(), maps, image, truth)
    double = results(make().double(), maps.double(), image.double(), truth)
    assert {each.dtype for each in single} == {torch.float32}
    assert {each.dtype for each in double} == {torch.float64}
    torch.testing.assert_close(single, double, check_dtype=False, atol=2e-3, rtol=2e-3)


def test_autocast_leaves_the_field_in_float32(make):
    layer = make()
    maps, image, truth = batch_for(layer)
    maps = maps.bfloat16()
    with torch.autocast("cpu"):
        output, loss = layer(maps, image), layer.loss(maps, image, truth)
    assert torch.equal(output, layer(maps.float(), image).bfloat16())
    assert torch.equal(loss, layer.loss(maps.float(), image, truth))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda t: t.movedim(1, -1).contiguous().movedim(-1, 1),
        lambda t: t.repeat_interleave(2, dim=-1)[..., ::2],
        lambda t: t.mT.contiguous().mT,
    ],
    ids=["channels last", "strided", "transposed"],
)
def test_any_memory_layout_is_read_and_left_unchanged(make, arrange):
    layer = make()
    batch = batch_for(layer)
    arranged = [arrange(part) for part in batch]
    torch.testing.assert_close(results(layer, *arranged), results(layer, *batch))
    assert all(map(torch.equal, arranged, batch_for(layer)))


def test_the_output_keeps_the_memory_format():
    maps, image, _ = two_regions(2)
    for form in (torch.contiguous_format, torch.channels_last):
        output = DenseCRF(3)(maps.contiguous(memory_format=form), image)
        assert output.is_contiguous(memory_format=form)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(make, mode):
    layer = make(learn_bandwidths=True)
    maps, image, _ = batch_for(layer)
    with mode():
        output = layer(maps, image)
    assert not output.requires_grad
    torch.testing.assert_close(output, layer(maps, image))


def test_a_picture_does_not_depend_on_its_batch(make):
    layer = make()
    maps, image, _ = batch_for(layer)
    torch.testing.assert_close(layer(maps, image)[1:], layer(maps[1:], image[1:]))


@pytest.mark.parametrize("pixels", [(1, 1), (1, 5), (1, 4, 4)])
def test_thin_and_flat_pictures(make, pixels):
    layer, maps = make(learn_bandwidths=True), torch.ones(1, 3, *pixels)
    output = layer(maps, torch.zeros(1, 1, *pixels))
    output.sum().backward()
    torch.testing.assert_close(output, output.mean().expand_as(output))
    assert layer.log_bandwidths.grad.isfinite().all()


def test_copies_give_the_same_results(make):
    layer = make(color_bandwidth=0.2, smoothness_weight=0.5, appearance_bandwidth=4)
    batch = batch_for(layer)
    if isinstance(layer, DenseCRF):
        layer.refit([batch], n_epochs=1)
    expected, file, loaded = results(layer, *batch), io.BytesIO(), make()
    torch.save(layer.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for other in (loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert all(map(torch.equal, results(other, *batch), expected))


class Refined(torch.utils.data.Dataset):
    def __init__(self, layer):
        self.layer, (self.maps, self.image, _) = layer, two_regions(2, side=128)

    def __len__(self):
        return 2

    @torch.no_grad()
    def __getitem__(self, place):
        return self.layer(self.maps[place, None], self.image[place, None])[0]


@pytest.mark.skipif("fork" not in torch.multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_layer_runs_in_a_forked_worker_after_it_ran_here(make):
    refined = Refined(make())
    here = torch.stack([refined[0], refined[1]])
    loader = torch.utils.data.DataLoader(
        refined, 2, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    torch.testing.assert_close(*loader, here, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("method", ["forward", "loss"])
def test_each_lattice_is_built_once_and_freed_with_the_graph(make, method, monkeypatch):
    built, backend = [], type(BACKENDS["lattice"])
    build = backend.filter

    def recording(self, points):
        matrix = build(self, points)
        built.append(weakref.ref(matrix))
        return matrix

    monkeypatch.setattr(backend, "filter", recording)
    layer = make(learn_bandwidths=True)
    maps, image, truth = batch_for(layer)
    inputs = [maps.requires_grad_(), image.requires_grad_(), truth][: 2 + (method == "loss")]
    gc.disable()
    try:
        getattr(layer, method)(*inputs).sum().backward()
        # One of positions for the batch, and one of colours for each picture.
        assert [matrix() for matrix in built] == [None] * 3
    finally:
        gc.enable()


def test_a_picture_on_an_unexpected_scale_warns(make):
    maps, image, _ = two_regions(1)
    with pytest.warns(UserWarning, match="color_bandwidth of 13 is probably too wide"):
        make()(maps, (image - 0.4) / 0.2)
    with pytest.warns(UserWarning, match="color_bandwidth of 13 is probably too wide"):
        make(color_bandwidth=13)(maps, image)


def with_first(tensor, value):
    return tensor.flatten().index_fill(0, torch.tensor([0]), value).view_as(tensor)


@pytest.mark.parametrize(
    ("place", "spoil", "message"),
    [
        (0, lambda t: t[:, :2], r"(logits|predictions) must have the shape \(batch, 3, "),
        (0, lambda t: t[0], "(logits|predictions) must have the shape"),
        (0, lambda t: t[:0], "(logits|predictions) must have the shape"),
        (0, lambda t: t * torch.nan, "(logits|predictions) contains? NaN"),
        (0, lambda t: with_first(t, torch.inf), "(logits|predictions) contains? NaN"),
        (0, lambda t: t - torch.inf, "(logits|predictions) contains? NaN"),
        (1, lambda t: t.movedim(1, -1), r"image must have the shape \(2, channels, 10, 10\)"),
        (1, lambda t: t[:1], "image must have the shape"),
        (1, lambda t: t[:, 0], "image must have the shape"),
        (1, lambda t: t.numpy(), "image must be a torch.Tensor"),
        (1, lambda t: with_first(t, torch.nan), "image contains NaN"),
        (1, lambda t: t.repeat(1, 7, 1, 1), "image's axes and channels make 23 dimensions"),
        (2, lambda t: t[..., 1:], "(labels|y) must have the shape"),
        (2, lambda t: with_first(t.float(), torch.inf), "labels must be integers|y contains inf"),
    ],
)
def test_bad_tensors(make, place, spoil, message):
    layer = make()
    batch = list(batch_for(layer))
    batch[place] = spoil(batch[place])
    with pytest.raises(ValueError, match=message):
        layer.loss(*batch)
    if place < 2:
        with pytest.raises(ValueError, match=message):
            layer(*batch[:2])


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_outside_the_classes(label):
    logits, image, labels = two_regions(1)
    with pytest.raises(
        ValueError, match=f"labels contain {label}, .* from 0 to 2 nor ignore_index"
    ):
        DenseCRF(3).loss(logits, image, with_first(labels, label))


def test_bad_batches_to_refit():
    logits, image, labels = two_regions(3)
    with pytest.raises(ValueError, match="batches must yield"):
        DenseCRF(3).refit((logits, image, labels))
    with pytest.raises(ValueError, match="batches hold no labelled pixel"):
        DenseCRF(3, ignore_index=np.uint8(0)).refit([(logits, image, 0 * labels)])


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "gpu"},
        {"smoothness_weight": -1},
        {"smoothness_weight": 0, "appearance_weight": 0},
        {"appearance_bandwidth": 0},
        {"color_bandwidth": np.nan},
        {"spacing": (1, -1)},
        {"spacing": (1, 1, 1)},
    ],
    ids=str,
)
def test_bad_settings(make, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        make(**settings)(*two_regions(1)[:2])


def test_a_layer_that_has_diverged(make):
    layer = make()
    layer.log_weights.data[0] = torch.nan
    with pytest.raises(ValueError, match="log_weights has diverged"):
        layer(*two_regions(1)[:2])
