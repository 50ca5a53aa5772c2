import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dctn, idctn
from scipy.ndimage import distance_transform_edt
from skimage import data
from threadpoolctl import threadpool_limits

from ffccrf.image import _denoise, denoise, nl_means
from ffccrf.image._denoiser import denoise_channels
from ffccrf.image._denoiser_weights import MIXING_WITHOUT_FIELD
from ffccrf.image._noise import noise_covariance
from ffccrf.image._sliding_dct import KAISER_SHAPE, shrink_patches

GREY = data.camera()[80:176, 200:296].astype(float)
COLOUR = data.chelsea()[80:160, 130:226].astype(float)


def noisy(picture, sigma=20):
    return np.random.default_rng(0).normal(picture, sigma)


def error(estimate, truth=GREY):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def naive_shrink(picture, pilot, size, step, threshold):
    padded, guess = (
        np.pad(p, size - 1, "symmetric") for p in (picture, picture if pilot is None else pilot)
    )
    sums, weights = np.zeros((2, *padded.shape))
    window = np.outer(*[np.kaiser(size, KAISER_SHAPE)] * 2)
    for top in range(0, len(padded) - size + 1, step):
        for left in range(0, padded.shape[1] - size + 1, step):
            patch = np.s_[top : top + size, left : left + size]
            ratio = (dctn(guess[patch], norm="ortho") / threshold) ** (6 if pilot is None else 2)
            gain = ratio / (1 + ratio)
            gain[0, 0] = 1
            weight = window / np.sum(gain**2)
            sums[patch] += weight * idctn(gain * dctn(padded[patch], norm="ortho"), norm="ortho")
            weights[patch] += weight
    inner = (slice(size - 1, 1 - size),) * 2
    return sums[inner] / weights[inner]


@pytest.mark.parametrize(("size", "step"), [(4, 1), (8, 2), (16, 3), (32, 6), (8, 8)])
@pytest.mark.parametrize("has_pilot", [False, True])
def test_sliding_transforms_agree_with_a_plain_loop(size, step, has_pilot):
    clean = GREY[:9, :75] / 20
    arguments = noisy(clean, 1), clean if has_pilot else None, size, step, 2.0
    assert_allclose(shrink_patches(*arguments), naive_shrink(*arguments), atol=2e-4)


def test_threads_do_not_change_the_transforms():
    picture = noisy(np.zeros((200, 400)), 1)
    with threadpool_limits(1):
        expected = shrink_patches(picture, None, 8, 2, 2.0)
    with threadpool_limits(3):
        assert_array_equal(shrink_patches(picture, None, 8, 2, 2.0), expected)


@pytest.mark.parametrize("sigma", [10, 50])
def test_it_beats_non_local_means_that_is_told_sigma(sigma):
    picture = noisy(GREY, sigma)
    assert error(denoise(picture)) < 0.95 * error(nl_means(picture, sigma))


def test_the_field_helps():
    clean = COLOUR.transpose(2, 0, 1) / 20
    channels = noisy(clean, 1).astype(np.float32)
    without = denoise_channels(channels, MIXING_WITHOUT_FIELD, beta=0)
    assert error(denoise_channels(channels), clean) < 0.99 * error(without, clean)


def test_colour_beats_each_channel_alone_on_any_axis():
    picture = noisy(COLOUR)
    together = denoise(picture, channel_axis=-1)
    apart = np.dstack([denoise(picture[..., c]) for c in range(3)])
    assert error(together, COLOUR) < 0.9 * error(apart, COLOUR)
    first = denoise(picture.transpose(2, 0, 1), channel_axis=0)
    assert_array_equal(first.transpose(1, 2, 0), together)


def test_copied_and_constant_channels_change_nothing():
    picture = noisy(GREY)
    result = denoise(np.dstack([picture, picture, picture, 0 * picture + 255]), channel_axis=2)
    assert_allclose(result[..., 3], 255)
    assert error(result[..., 1], denoise(picture)) < 0.5


def test_each_channel_has_its_own_noise():
    sigmas = np.array([5, 20, 40])
    picture = noisy(COLOUR, sigmas)
    told = error(denoise(picture, sigmas, channel_axis=-1), COLOUR)
    assert error(denoise(picture, channel_axis=-1), COLOUR) < 1.1 * told < 7


@pytest.mark.parametrize("flaw", ["none", "gaps", "border", "padding", "burnt"])
def test_sigma_is_found(flaw):
    clean = data.camera()[::2, ::2].astype(float)
    picture = noisy(clean, 15)
    if flaw == "gaps":
        picture[np.random.default_rng(1).random(clean.shape) < 0.3] = np.nan
    elif flaw == "burnt":
        picture = picture.clip(0, 190)
    elif flaw != "none":
        picture[:60] = -200 if flaw == "border" else 100
    variance = noise_covariance(picture[None], ~np.isnan(picture))
    assert np.sqrt(variance.item()) == pytest.approx(15, rel=0.08)


def test_a_drawing_without_noise_is_left_alone():
    drawing = np.add.reduce([np.tri(96, k=k) for k in (-40, 0, 40)])
    assert_allclose(denoise(drawing), drawing, atol=1e-6)
    assert_array_equal(denoise(noisy(GREY), 0), noisy(GREY))


def test_gaps_are_filled():
    hidden = np.random.default_rng(1).random(GREY.shape) < 0.2
    hidden[40:46, 30:60] = True
    picture = np.where(hidden, np.nan, noisy(GREY))
    result = denoise(picture)
    assert error(result) < 1.35 * error(denoise(noisy(GREY)))
    assert_array_equal(denoise(np.ma.array(noisy(GREY), mask=hidden)), result)
    filled = denoise(np.where(hidden, np.nan, GREY), 0)
    nearest = GREY[tuple(distance_transform_edt(hidden, return_indices=True)[1])]
    assert_array_equal(filled[~hidden], GREY[~hidden])
    assert error(filled) < 0.8 * error(nearest)


@pytest.mark.parametrize("scale", [1e-200, 1 / 255, 1e200])
def test_the_units_do_not_matter(scale):
    picture = noisy(GREY[:40])
    assert_allclose(denoise((picture + 1e6) * scale) / scale - 1e6, denoise(picture), atol=0.01)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, float])
def test_types(dtype):
    levels = noisy(GREY[:30]).clip(0, 255).round()
    picture = np.asfortranarray(levels.astype(dtype))
    picture.flags.writeable = False
    result = denoise(picture)
    assert result.dtype == (np.float32 if dtype in (np.float16, np.float32) else float)
    assert_allclose(result, denoise(levels), atol=1e-3)


def test_a_wild_pixel_harms_only_its_surroundings():
    picture = noisy(GREY)
    expected = denoise(picture, 20)
    picture[0, 0] = 1e30
    assert error(denoise(picture, 20)[40:], expected[40:]) < 0.5
    assert error(denoise(picture)[40:], expected[40:]) < 1


def test_tiles_leave_no_seam(monkeypatch):
    whole = denoise(noisy(GREY))
    monkeypatch.setattr(_denoise, "TILE", 50)
    tiled = denoise(noisy(GREY))
    assert 0 < error(tiled, whole) < 1
    assert error(tiled[46:50], GREY[46:50]) < 1.03 * error(whole[46:50], GREY[46:50])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sigma", [None, 5])
def test_obvious_answers(sigma):
    assert_allclose(denoise([[3]], sigma), [[3]])
    assert_allclose(denoise(np.full((20, 20), 7), sigma), 7)
    assert_allclose(denoise(np.where(np.arange(400).reshape(20, 20), np.nan, 4), sigma), 4)


def test_too_few_pixels_to_show_the_noise():
    with pytest.warns(UserWarning, match="Give sigma"):
        assert_array_equal(denoise([[1, 2, 4]]), [[1, 2, 4]])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(1, 20), st.floats(1e-12, 1e12), st.integers(0, 99))
def test_any_small_picture_stays_near_its_values(height, width, sigma, seed):
    rng = np.random.default_rng(seed)
    picture = np.where(rng.random((height, width)) < 0.3, np.nan, rng.random((height, width)))
    picture[0, 0] = 0.5
    assert np.all(np.abs(denoise(picture, sigma) - 0.5) < 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": COLOUR}, "channel_axis=-1"),
        ({"image": COLOUR, "channel_axis": 0}, "Give channel_axis=2"),
        ({"image": COLOUR, "channel_axis": 3}, "channel_axis"),
        ({"image": GREY, "channel_axis": -1}, "None for a grey"),
        ({"image": COLOUR[None], "channel_axis": -1}, "one picture"),
        ({"image": GREY * np.nan}, "no known pixel"),
        ({"image": np.where(GREY > 99, np.inf, 0)}, "infinity"),
        ({"image": GREY, "sigma": -1}, "sigma"),
        ({"image": GREY, "sigma": np.inf}, "sigma"),
        ({"image": GREY, "sigma": [1, 2]}, "sigma"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        denoise(**arguments)
