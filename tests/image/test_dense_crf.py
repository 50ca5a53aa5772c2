import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ffccrf.image import dense_crf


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
