import numpy as np
import pytest
from torch_oracle import dense_edges, passes_gradcheck, rand, randn, torch, two_regions

from ffccrf.image import dense_crf
from ffccrf.torch import DenseCRF

cross_entropy = torch.nn.functional.cross_entropy


def small_layer(table=True, **settings):
    layer = DenseCRF(
        3,
        smoothness_bandwidth=1.2,
        smoothness_weight=0.8,
        appearance_bandwidth=2.5,
        color_bandwidth=0.4,
        appearance_weight=1.5,
        **{"backend": "exact", "n_steps": 3, **settings},
    ).double()
    if table:
        layer.compatibility.data += 0.3 * randn(2, 3, 3, seed=2)
    return layer


def small_batch(*pixels):
    labels = (3 * rand(2, *pixels, seed=3)).long()
    return randn(2, 3, *pixels), rand(2, 2, *pixels, seed=1), labels


def tables_of(layer):
    return layer.weights[:, None, None] * (layer.compatibility + layer.compatibility.mT) / 2


def dense_forward(layer, logits, image):
    refined = []
    for maps, picture in zip(logits, image, strict=True):
        unary = scores = maps.flatten(1).T
        terms = list(zip(dense_edges(layer, picture), tables_of(layer), strict=True))
        for _ in range(layer.n_steps):
            scores = unary + sum(edges @ scores.softmax(1) @ table for edges, table in terms)
        refined.append(scores.log_softmax(1).T.reshape(maps.shape))
    return torch.stack(refined)


@pytest.mark.parametrize("table", [False, True], ids=["Potts", "table"])
@pytest.mark.parametrize("n_steps", [0, 1, 3])
def test_forward_and_its_gradient_match_dense_steps(table, n_steps):
    layer = small_layer(table, n_steps=n_steps, learn_bandwidths=True, spacing=(2.0, 1.0, 0.5))
    logits, image, labels = small_batch(2, 3, 4)
    leaves = [logits.requires_grad_(), image.requires_grad_(), layer.log_weights]
    leaves.append(layer.log_bandwidths)
    found, expected = layer(logits, image), dense_forward(layer, logits, image)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(cross_entropy(scores, labels), leaves, materialize_grads=True)
            for scores in (found, expected)
        )
    )
    with torch.no_grad():
        torch.testing.assert_close(layer(logits, image), expected)


def test_gradcheck_in_every_input_and_parameter():
    logits, image, labels = small_batch(2, 2)
    labels[0, 0, 0] = -100
    assert passes_gradcheck(small_layer(n_steps=2), "forward", logits, image)
    assert passes_gradcheck(small_layer(), "loss", logits, image, labels)


def test_gradcheck_on_the_lattice_in_the_logits():
    layer, (logits, image, _) = small_layer(backend="lattice"), small_batch(2, 3)
    assert torch.autograd.gradcheck(lambda maps: layer(maps, image), logits.requires_grad_())


@pytest.mark.parametrize(
    ("pixels", "scale", "settings"),
    [
        ((20, 30), "uint8", {}),
        ((20, 30), 1.0, {}),
        ((20, 30), 255.0, {"smoothness_weight": 0}),
        ((20, 30), "uint8", {"color_bandwidth": 30, "n_steps": 2, "smoothness_bandwidth": 1.5}),
        ((6, 8, 10), 1.0, {"spacing": (2.5, 1, 1), "appearance_bandwidth": 10}),
    ],
)
@pytest.mark.parametrize("wants_gradient", [False, True])
def test_it_gives_the_result_of_dense_crf(pixels, scale, settings, wants_gradient, request):
    torch.set_default_dtype(torch.float64)  # so that the settings are not rounded
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    logits, image = 3 * randn(1, 4, *pixels), rand(1, 3, *pixels, seed=1)
    image = (255 * image).byte() if scale == "uint8" else scale * image
    with torch.set_grad_enabled(wants_gradient):
        found = DenseCRF(4, **settings)(logits, image)
    arrays = (maps[0].movedim(0, -1).numpy() for maps in (logits.softmax(1), image))
    expected = dense_crf(*arrays, **settings)
    np.testing.assert_allclose(found[0].detach().exp().movedim(0, -1), expected, atol=1e-6)


def test_the_loss_comes_from_the_fields_energy():
    """Each labelled pixel's conditional, by trying each class in the energy of the labelled."""
    layer, (logits, image, labels) = small_layer(ignore_index=255), small_batch(2, 3)
    labels[0, 1, 1:] = 255
    losses = []
    for maps, picture, truth in zip(logits, image, labels.flatten(1), strict=True):
        known = truth != 255
        unary, truth = maps.flatten(1).T[known], truth[known]
        terms = list(zip(dense_edges(layer, picture, known), tables_of(layer), strict=True))
        for pixel, label in enumerate(truth):
            tried = truth.repeat(3, 1)
            tried[:, pixel] = torch.arange(3)
            scores = [
                unary[range(len(y)), y].sum()
                + sum((k * c[y][:, y]).triu(1).sum() for k, c in terms)
                for y in tried
            ]
            losses.append(cross_entropy(torch.stack(scores), label))
    plain = torch.stack(losses).mean()
    torch.testing.assert_close(layer.loss(logits, image, labels, cross_entropy_weight=0), plain)
    own = cross_entropy(logits, labels, ignore_index=255)
    torch.testing.assert_close(layer.loss(logits, image, labels.byte()), plain + own)


def test_on_the_lattice_no_label_votes_for_itself():
    # Every pixel is alone in colour, so that only its own label could tell the field anything.
    layer = DenseCRF(3, smoothness_weight=0, color_bandwidth=0.01)
    logits, _, labels = small_batch(4, 4)
    image = torch.arange(32.0).reshape(2, 1, 4, 4)
    found = layer.loss(logits, image, labels, cross_entropy_weight=0)
    torch.testing.assert_close(found, cross_entropy(logits, labels))


def test_the_loss_of_a_label_whose_probability_underflows():
    logits = torch.tensor([200.0, 0.0]).view(1, 2, 1, 1).requires_grad_()
    loss = DenseCRF(2).loss(logits, torch.zeros(1, 1, 1, 1), torch.ones(1, 1, 1).long())
    loss.backward()
    assert loss.item() == pytest.approx(2 * 200)
    assert logits.grad.ravel().tolist() == pytest.approx([2, -2])


def test_pictures_without_labels_add_nothing():
    layer, (logits, image, labels) = DenseCRF(3), two_regions(2)
    labels[0] = -100
    rest = layer.loss(logits[1:], image[1:], labels[1:])
    torch.testing.assert_close(layer.loss(logits, image, labels), rest)
    nothing = layer.loss(logits.requires_grad_()[:1], image[:1], labels[:1])
    nothing.backward()
    assert nothing == 0
    assert not logits.grad.any()
    assert not layer.log_weights.grad.any()


def test_a_class_that_is_ruled_out_stays_so_and_leaves_all_else_finite():
    layer, (logits, image, labels) = DenseCRF(3), two_regions(1)
    logits[:, 2] = -torch.inf
    refined = layer(logits.requires_grad_(), image)
    assert refined[:, 2].isneginf().all()
    (cross_entropy(refined, labels) + layer.loss(logits, image, labels)).backward()
    assert logits.grad.isfinite().all()
    assert layer.log_weights.grad.isfinite().all()
    temperatures = []
    for label in (-100, 2):
        labels[0, 0, 0] = label
        temperatures.append(layer.refit([(logits, image, labels)], n_epochs=0).temperature.item())
    assert temperatures[0] == pytest.approx(temperatures[1])


def test_refit_raises_the_accuracy_on_new_pictures():
    layer = DenseCRF(3, smoothness_weight=0.3, appearance_weight=0.3, n_steps=2)
    logits, image, labels = two_regions(4, seed=1)

    def accuracy():
        return (layer(logits, image).argmax(1) == labels).float().mean()

    before, state = accuracy(), torch.get_rng_state()
    with torch.no_grad():
        layer.refit((two_regions(2, side) for side in (12, 16)), n_epochs=20)
    assert accuracy() > before + 0.1
    torch.testing.assert_close(layer.bandwidths, DenseCRF(3).bandwidths)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(parameter.grad is None for parameter in layer.parameters())


def test_the_temperature_is_the_one_that_made_the_labels():
    logits = 4 * randn(1, 3, 60, 60)
    chances = (logits / 2.5).softmax(1).cumsum(1)
    labels = (rand(1, 1, 60, 60, seed=1) > chances).sum(1)
    image = rand(1, 1, 60, 60)
    layer = DenseCRF(3, n_steps=0).refit([(logits, image, labels)])
    assert layer.temperature.item() == pytest.approx(2.5, rel=0.08)
    torch.testing.assert_close(layer(logits, image), (logits / layer.temperature).log_softmax(1))
