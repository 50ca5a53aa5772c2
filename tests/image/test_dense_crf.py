import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter, zoom
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ffccrf.image import dense_crf
from ffccrf.image._logits import covers


def scene(shape=(12, 15), n_classes=3):
    rng = np.random.default_rng(0)
    image = rng.integers(90, 140, (*shape, 3), dtype=np.uint8)
    return rng.dirichlet(np.ones(n_classes), shape), image


def dense_steps(probabilities, features, weights, tables, n_steps):
    unary = np.log(probabilities.reshape(-1, probabilities.shape[-1]))
    kernels = [np.exp(-0.5 * cdist(points, points, "sqeuclidean")) for points in features]
    kernels = [k / np.sqrt(np.outer(k.sum(axis=0), k.sum(axis=0))) for k in kernels]
    beliefs = softmax(unary, axis=1)
    for _ in range(n_steps):
        pulls = [w * k @ beliefs @ t for w, k, t in zip(weights, kernels, tables, strict=True)]
        beliefs = softmax(unary + sum(pulls), axis=1)
    return beliefs.reshape(probabilities.shape)


def test_the_defaults_are_the_usual_model():
    probabilities, image = scene()
    places = np.indices(image.shape[:2]).reshape(2, -1).T
    features = places / 3, np.c_[places / 80, image.reshape(-1, 3) / 13]
    expected = dense_steps(probabilities, features, (3, 10), [np.eye(3)] * 2, 5)
    assert_allclose(dense_crf(probabilities, image, backend="exact"), expected, rtol=1e-9)


def test_a_grey_volume_with_every_setting():
    probabilities, image = scene((4, 5, 6))
    grey, spacing = 20.0 * image[..., 0], np.array([2.5, 1.0, 0.5])
    tables = np.random.default_rng(1).normal(size=(2, 3, 3))
    places = np.indices(grey.shape).reshape(3, -1).T * spacing
    features = places / [1, 2, 3], np.c_[places / 4, grey.ravel() / 200]
    refined = dense_crf(
        probabilities,
        grey,
        n_steps=np.uint8(3),
        smoothness_bandwidth=[1, 2, 3],
        smoothness_weight=np.uint8(2),
        appearance_bandwidth=np.int8(4),
        color_bandwidth=np.uint8(200),
        appearance_weight=1.5,
        spacing=spacing,
        compatibility=tables,
        backend="exact",
    )
    assert_allclose(refined, dense_steps(probabilities, features, (2, 1.5), tables, 3), rtol=1e-9)


def test_labels_agree_with_pydensecrf_on_a_photograph():
    densecrf = pytest.importorskip("pydensecrf.densecrf")
    image = pytest.importorskip("skimage.data").chelsea()[::2, ::2].copy()
    height, width = image.shape[:2]
    noise = np.random.default_rng(0).normal(size=(height, width, 5))
    probabilities = softmax(60 * gaussian_filter(noise, (12, 12, 0)) + noise, axis=-1)
    field = densecrf.DenseCRF2D(width, height, 5)
    field.setUnaryEnergy(-np.log(probabilities).reshape(-1, 5).T.astype(np.float32, order="C"))
    field.addPairwiseGaussian(sxy=3, compat=3)
    field.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
    theirs = np.argmax(field.inference(5), axis=0).reshape(height, width)
    assert np.mean(probabilities.argmax(axis=-1) == theirs) < 0.7
    assert np.mean(dense_crf(probabilities, image).argmax(axis=-1) == theirs) > 0.97


@pytest.mark.parametrize("zero_unsure", [True, False])
def test_the_guides_recipes_for_hard_labels_are_pydensecrfs(zero_unsure):
    unary_from_labels = pytest.importorskip("pydensecrf.utils").unary_from_labels
    guide = (Path(__file__).parents[2] / "docs/guide/dense-crf.md").read_text("utf-8")
    [recipe] = re.findall(rf"^\| `{zero_unsure}` \|.*\| `(.*)` \|$", guide, re.MULTILINE)
    labels = np.arange(12).reshape(3, 4) % (3 + zero_unsure)
    found = dense_crf(eval(recipe, {"np": np, "n": 3, "labels": labels}), labels, n_steps=0)
    expected = np.exp(-unary_from_labels(labels, 3, 0.7, zero_unsure))
    assert_allclose(found.reshape(12, 3), expected.T, rtol=1e-6)


def test_an_image_in_zero_to_one_gives_the_same():
    probabilities, image = scene()
    expected = dense_crf(probabilities, image, n_steps=2)
    for same in image / 255, image.astype(np.float32), np.asfortranarray(image):
        assert_allclose(dense_crf(probabilities, same, n_steps=2), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("rescale", "bandwidth", "verdict"),
    [
        (lambda image: image / 255, 13, "wide"),
        (lambda image: (image - image.mean()) / image.std(), None, "wide"),
        (lambda image: image.astype(np.uint16) * 257, None, "narrow"),
    ],
)
def test_a_bandwidth_for_another_scale_warns(rescale, bandwidth, verdict):
    probabilities, image = scene()
    with pytest.warns(UserWarning, match=f"color_bandwidth.*too {verdict}"):
        dense_crf(probabilities, rescale(image), color_bandwidth=bandwidth)


def test_zeros_are_impossible_unless_a_pixel_has_nothing_else():
    probabilities = np.tile([0.8, 0.2], (6, 6, 1))
    probabilities[2, 2], probabilities[3, 3] = (0, 1), (0, 0)
    refined = dense_crf(probabilities, np.zeros((6, 6)))
    assert_array_equal(refined[2, 2], [0, 1])
    assert refined[3, 3, 0] > 0.99
    with pytest.warns(UserWarning, match="hard labels"):
        dense_crf(np.tile([0, 1], (6, 6, 1)), np.zeros((6, 6)))


@pytest.mark.parametrize(
    ("given", "returned"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("u1", "f8"), (">f8", "f8")]
)
def test_without_kernels_the_probabilities_are_only_normalised(given, returned):
    votes = np.random.default_rng(0).integers(1, 200, (3, 5, 4)).astype(given).transpose(1, 2, 0)
    votes.flags.writeable = False
    refined = dense_crf(votes, np.eye(5, 4), smoothness_weight=0, appearance_weight=0)
    assert refined.dtype == returned
    assert_allclose(refined, votes / votes.sum(axis=-1, keepdims=True, dtype=float), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("probabilities", np.log, "softmax"),
        ("probabilities", lambda p: np.where(p > 0.9, np.nan, p), "finite"),
        ("probabilities", lambda p: np.ma.masked_greater(p, 0.9), "probabilities has masked"),
        ("probabilities", lambda p: np.moveaxis(p, -1, 0), "moveaxis"),
        ("probabilities", lambda p: p[..., :0], "non-empty"),
        ("probabilities", lambda p: 255 * p[..., 0], "single channel .* must lie in 0–1"),
        ("probabilities", lambda p: p[1:], "shape"),
        ("probabilities", lambda p: p[::4, ::2], "one stride"),
        ("image", lambda image: image[1:], "shape"),
        ("image", lambda image: np.where(image > 130, np.inf, image), "infinity"),
        ("image", lambda image: np.ma.masked_greater(image, 130), "image has masked"),
        ("image", lambda image: np.tile(image, 5), "PCA"),
        ("n_steps", lambda _: 2.0, "n_steps"),
        ("spacing", lambda _: (1, 1, 1), "spacing"),
        ("color_bandwidth", lambda _: 0, "color_bandwidth"),
        ("appearance_weight", lambda _: np.nan, "appearance_weight"),
        ("compatibility", lambda _: np.eye(4), "compatibility"),
        ("backend", lambda _: "fast", "backend"),
    ],
)
def test_bad_input(name, spoil, message):
    arguments = dict(zip(("probabilities", "image"), scene(), strict=True))
    with pytest.raises(ValueError, match=message):
        dense_crf(**arguments | {name: spoil(arguments.get(name))})


@pytest.mark.parametrize("channel", [np.s_[1], np.s_[1:]], ids=["no axis", "an axis"])
def test_one_channel_is_the_foreground_of_two_classes(channel):
    probabilities, image = scene(n_classes=2)
    expected = dense_crf(probabilities, image, n_steps=1)[..., channel]
    found = dense_crf(probabilities[..., channel], image, n_steps=1)
    assert found.shape == expected.shape
    assert_allclose(found, expected)


def test_coarse_probabilities_have_their_logarithms_interpolated():
    (coarse, _), (_, image) = scene((4, 5)), scene((15, 18))
    logits = zoom(np.log(coarse), (15 / 4, 18 / 5, 1), order=1, mode="nearest", grid_mode=True)
    assert_allclose(dense_crf(coarse, image), dense_crf(softmax(logits, axis=-1), image))


def test_a_class_stays_impossible_only_where_every_near_cell_rules_it_out():
    coarse = np.array([[[1, 0, 0], [0, 0.5, 0.5]]])
    fine = dense_crf(coarse, np.zeros((2, 4)), n_steps=0)
    assert_allclose(fine[0], [[1, 0, 0], [0.6, 0.2, 0.2], [1 / 7, 3 / 7, 3 / 7], [0, 0.5, 0.5]])


@given(st.tuples(st.integers(2, 600), st.integers(2, 600)), st.integers(2, 32), st.booleans())
@settings(derandomize=True, max_examples=50)
def test_the_output_of_any_stride_covers_its_picture(fine, stride, rounds_up):
    coarse = [-(-side // stride) if rounds_up else max(1, side // stride) for side in fine]
    assert covers(coarse, fine)
    assert not covers(fine, coarse)


def test_a_point_cloud_matches_dense_steps():
    probabilities, colors = scene((60,))
    places = np.random.default_rng(1).uniform(0, 1, (60, 3))
    features = places / 0.1, np.c_[places / [1, 2, 3], colors / 13]
    refined = dense_crf(
        probabilities,
        colors,
        positions=places,
        smoothness_bandwidth=0.1,
        appearance_bandwidth=[1, 2, 3],
        backend="exact",
    )
    assert_allclose(refined, dense_steps(probabilities, features, (3, 10), [np.eye(3)] * 2, 5))


@pytest.mark.filterwarnings("error")
def test_shuffled_pixels_far_from_the_origin_give_the_pictures_result():
    probabilities, image = scene(n_classes=2)
    mask, grey = probabilities[..., 1], image[..., 0]
    order = np.random.default_rng(0).permutation(mask.size)
    places = 5e9 + np.indices(mask.shape).reshape(2, -1).T[order]
    found = dense_crf(mask.ravel()[order], grey.ravel()[order], positions=places)
    assert_allclose(found, dense_crf(mask, grey).ravel()[order], rtol=1e-6)


@pytest.mark.parametrize("width", [0.5, 5000])
def test_default_bandwidths_warn_on_a_cloud_in_other_units(width):
    places = np.random.default_rng(1).uniform(0, width, (200, 3))
    with pytest.warns(UserWarning, match="in the units of positions"):
        dense_crf(*scene((200,)), positions=places)


@pytest.mark.parametrize("places", [np.zeros((5, 2)), np.zeros(6), np.full((6, 2), np.nan)])
def test_bad_positions(places):
    with pytest.raises(ValueError, match="positions"):
        dense_crf(*scene((6,)), positions=places)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("glint", [2, 200, -1])
def test_a_glint_does_not_change_the_scale(glint):
    probabilities, image = scene()
    image = image / 255
    image[0, 0] = glint
    expected = dense_crf(probabilities, image, color_bandwidth=13 / 255)
    assert_allclose(dense_crf(probabilities, image), expected, rtol=1e-6)


def test_a_scale_in_doubt_warns_and_a_mostly_black_picture_does_not(recwarn):
    probabilities, image = scene((30, 30))
    stars = np.zeros((30, 30))
    stars[4, 5] = 200
    dense_crf(probabilities, stars)
    assert not recwarn
    highlights = np.where(image > 137, 50, image / 255)
    for doubtful in (highlights, np.maximum(stars, 1)):
        with pytest.warns(UserWarning, match="color_bandwidth of 13 is probably too wide"):
            dense_crf(probabilities, doubtful)


@pytest.mark.parametrize("least", [0.01, 1e-200, 0])
def test_large_float64_input_keeps_its_range_and_its_sums(least, monkeypatch):
    probabilities, image = scene()
    probabilities[3, 4, 0] = least
    expected = dense_crf(probabilities, image)
    monkeypatch.setattr("ffccrf.image._dense_crf._FLOAT64_SIZE", 0)
    found = dense_crf(probabilities, image)
    assert not np.array_equal(found, expected)
    assert_allclose(found, expected, rtol=1e-3)
    assert_allclose(found.sum(axis=-1), 1, rtol=1e-14)


def test_three_classes_and_three_channels_that_come_first():
    first = [np.moveaxis(array, -1, 0) for array in scene((20, 20))]
    with pytest.raises(ValueError, match="takes them last"):
        dense_crf(*first)
    with pytest.warns(UserWarning, match="moveaxis"):
        dense_crf(*first, appearance_weight=0)


def test_weights_that_would_overflow_are_refused_and_the_rest_are_finite():
    probabilities, image = scene()
    single = probabilities.astype(np.float32)
    assert np.isfinite(dense_crf(single, image, appearance_weight=3e30)).all()
    for huge in ({"smoothness_weight": 1e39}, {"compatibility": 1e39 * np.eye(3)}):
        with pytest.raises(ValueError, match=r"smoothness_weight.* would overflow float32"):
            dense_crf(single, image, **huge)
