import _thread
import signal
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from ffccrf.image import nl_means, patch_features


def noisy_stripes(shape):
    stripes = 100.0 * (np.indices(shape).sum(axis=0) // 6 % 2)
    return stripes + np.random.default_rng(0).normal(0, 20, shape)


def naive_nl_means(image, sigma, patch_size, search_size, h):
    radius = search_size // 2
    margin = radius + patch_size - 1
    padded = np.pad(image, margin, mode="reflect")
    patches = sliding_window_view(padded, (patch_size, patch_size))
    total = np.zeros_like(padded)
    for y in range(radius, len(patches) - radius):
        for x in range(radius, patches.shape[1] - radius):
            matches = patches[y - radius : y + radius + 1, x - radius : x + radius + 1]
            distance = ((matches - patches[y, x]) ** 2).mean(axis=(2, 3))
            weight = np.exp(-np.maximum(distance - 2 * sigma**2, 0) / h**2)
            weight[radius, radius] = 0
            weight[radius, radius] = max(weight.max(), 0.01)
            estimate = np.tensordot(weight, matches) / weight.sum()
            total[y : y + patch_size, x : x + patch_size] += estimate
    return total[margin:, margin:][: image.shape[0], : image.shape[1]] / patch_size**2


def denoise(image):
    return nl_means(image, 20)


@pytest.mark.parametrize(
    ("shape", "patch_size", "search_size"),
    [
        *[((13, 17), patch_size, 7) for patch_size in (1, 3, 5, 7, 9, 11)],
        ((9, 9), 5, 1),
        ((1, 1), 5, 11),
        ((1, 6), 3, 21),
        ((6, 2), 5, 11),
        ((67, 259), 3, 5),  # four tiles of unequal size
    ],
)
def test_nl_means_matches_its_naive_twin(shape, patch_size, search_size):
    image = noisy_stripes(shape)
    options = {"patch_size": patch_size, "search_size": search_size, "h": 11.0}
    assert_allclose(nl_means(image, 20, **options), naive_nl_means(image, 20, **options), atol=2e-3)


def test_nl_means_beats_the_pixelwise_filter():
    clean = data.camera()[100:228, 180:308].astype(float)
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    pixelwise = denoise_nl_means(noisy, 5, 5, h=0.6 * 25, sigma=25, fast_mode=False)
    ours, theirs = (
        peak_signal_noise_ratio(clean, estimate, data_range=255)
        for estimate in (nl_means(noisy, 25), pixelwise)
    )
    assert ours > theirs > 25


def test_nl_means_follows_the_scale_and_offset_of_the_image():
    image = noisy_stripes((20, 20))
    assert_allclose((nl_means(image / 255 + 1e6, 20 / 255) - 1e6) * 255, denoise(image), atol=1e-3)


def test_a_wild_pixel_harms_only_its_surroundings():
    image = noisy_stripes((40, 40))
    expected = denoise(image)
    image[0, 0] = 1e300
    denoised = denoise(image)
    assert np.isfinite(denoised).all()
    assert_allclose(denoised[12:], expected[12:], atol=1e-3)


def test_nl_means_is_the_same_on_any_number_of_threads():
    image = noisy_stripes((200, 30))
    with threadpool_limits(1):
        expected = denoise(image)
    with threadpool_limits(3):
        assert_array_equal(denoise(image), expected)


@pytest.mark.parametrize(("patch_size", "n_components"), [(1, 1), (3, 6), (3, 9), (5, 4)])
def test_patch_features_are_principal_components(patch_size, n_components):
    image = noisy_stripes((90, 110)) + 1e7
    padded = np.pad(image, patch_size // 2, mode="reflect")
    patches = sliding_window_view(padded, (patch_size, patch_size)).reshape(image.size, -1)
    expected = PCA(n_components, svd_solver="full").fit_transform(patches)
    assert_allclose(patch_features(image, patch_size, n_components), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (5, 7)])
def test_a_constant_image_stays_constant(shape):
    image = np.full(shape, 7.0)
    assert_array_equal(denoise(image), image)
    assert_array_equal(patch_features(image), np.zeros((image.size, 6)))


@pytest.mark.parametrize("function", [denoise, patch_features])
@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint8),
        lambda image: image.astype(np.float32),
        np.asfortranarray,
        lambda image: image.repeat(2, axis=1)[:, ::2],
        lambda image: np.broadcast_to(image, image.shape),
        np.ndarray.tolist,
    ],
    ids=["integer", "float32", "fortran", "strided", "read-only", "list"],
)
def test_any_array_layout_works(function, convert):
    image = noisy_stripes((12, 15)).clip(0, 255).round()
    assert_allclose(function(convert(image)), function(image), atol=1e-9)


@pytest.mark.parametrize("function", [denoise, patch_features])
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros(5), "2-D"),
        (np.zeros((5, 5, 3)), "one channel at a time"),
        (np.zeros((0, 5)), "non-empty"),
        ([[0, np.nan]], "NaN"),
        ([[0, np.inf]], "infinity"),
        (np.zeros((5, 5), complex), "Complex"),
    ],
)
def test_bad_images_are_refused(function, image, message):
    with pytest.raises(ValueError, match=message):
        function(image)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sigma", 0),
        ("sigma", np.nan),
        ("sigma", "25"),
        ("h", -1),
        ("h", np.inf),
        ("patch_size", 4),
        ("patch_size", 3.0),
        ("search_size", -1),
    ],
)
def test_bad_nl_means_options_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        nl_means(np.eye(5), **{"sigma": 1, name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("patch_size", 2), ("n_components", 0), ("n_components", 10)]
)
def test_bad_patch_options_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        patch_features(np.eye(5), **{name: value})


@pytest.mark.parametrize("function", [lambda image: nl_means(image, 5), patch_features])
def test_masked_pixels_are_refused(function):
    image = np.random.default_rng(0).normal(100, 5, (12, 12))
    assert_array_equal(function(np.ma.masked_less(image, 0)), function(image))
    with pytest.raises(ValueError, match="image has masked entries"):
        function(np.ma.masked_less(image, 95))


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint64])
def test_numpy_integers_are_as_good_as_pythons(kind):
    image = np.random.default_rng(0).normal(100, 60, (20, 20))
    settings = {"sigma": 60, "h": 90, "patch_size": 17, "search_size": 5}
    narrow = {name: kind(value) for name, value in settings.items()}
    assert_array_equal(nl_means(image, **narrow), nl_means(image, **settings))
    features = patch_features(image, kind(17), kind(3))
    assert_array_equal(features, patch_features(image, 17, 3))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_is_answered_from_inside_the_loops(n_threads, request):
    # A job in the background starts with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with threadpool_limits(n_threads, "openmp"):
        threading.Timer(0.3, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt) as caught:
            nl_means(np.eye(100), 1, search_size=401)
    assert caught.traceback[-1].name.endswith("SignalWatch.check")
