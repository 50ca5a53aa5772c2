import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

from ffccrf.image import _resampling, refine
from ffccrf.image._pixel_field import pixel_cloud
from ffccrf.image._target import Target
from ffccrf.image._vertex_field import VertexField

ROW, COLUMN = np.indices((96, 128))
DISC = np.hypot(ROW - 45, COLUMN - 60) < 30
DEPTH = np.where(DISC, 80.0, 20.0) + COLUMN / 20
GUIDE = np.where(DISC[..., None], (200, 60, 40), (50, 90, 160)) + np.random.default_rng(1).integers(
    -8, 9, (96, 128, 3)
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def error(estimate, truth=DEPTH):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def resized(picture, shape, method=Image.Resampling.BOX):
    return np.array(Image.fromarray(picture.astype(np.float32)).resize(shape[::-1], method), float)


def sparse(picture, share=0.02):
    hidden = np.random.default_rng(2).random(picture.shape[:2]) > share
    return np.where(hidden.reshape(hidden.shape + (1,) * (picture.ndim - 2)), np.nan, picture)


def test_the_vertex_solve_equals_dense_algebra(rng):
    cloud = pixel_cloud((30, 40), 3.0, data.astronaut()[100:130, 200:240, :2], 20.0)
    field, target = VertexField(cloud), rng.normal(size=(30, 40))
    confidence = np.where(rng.random((30, 40)) < 0.1, 1, 1e-4)
    [mean] = field.means([target], confidence, strength=2.0, tol=1e-10)

    weights = field.mesh.interpolation().toarray()
    mass = weights.sum(axis=0)
    assert len(mass) > 600  # enough for several levels
    adjacency = np.zeros((len(mass), len(mass) + 1))
    np.put_along_axis(adjacency, field.mesh.successors(), 1, axis=1)
    adjacency = adjacency[:, 1:]
    adjacency = (adjacency + adjacency.T) * np.sqrt(np.outer(mass, mass)) * (4 / 12) / 3.0**2
    matrix = np.diag(weights.T @ confidence.ravel()) + 2 * (np.diag(adjacency.sum(0)) - adjacency)
    used = mass > 0
    rhs = weights.T @ (confidence * target).ravel()
    expected = weights[:, used] @ np.linalg.solve(matrix[used][:, used], rhs[used])
    assert_allclose(mean.ravel(), expected, atol=1e-4)


def test_resampling_agrees_with_pillow_and_keeps_sums(rng):
    coarse, fine = rng.normal(size=(12, 15)), rng.normal(size=(48, 60))
    enlarged = _resampling.bicubic((12, 15), (31, 40))(coarse)
    expected = resized(coarse, (31, 40), Image.Resampling.BICUBIC)
    assert_allclose(enlarged[5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-5)
    assert_allclose(
        _resampling.block_means((12, 15), (48, 60))(fine), resized(fine, (12, 15)), atol=1e-6
    )
    assert _resampling.block_means((13, 17), (48, 60))(fine).mean() == pytest.approx(fine.mean())
    assert _resampling.bumps((12, 15), (31, 40))(coarse).sum() == pytest.approx(coarse.sum())


@pytest.mark.parametrize("shape", [(12, 16), (13, 18), (35, 46), (95, 127)])
@pytest.mark.parametrize("noise", [0, 4])
def test_any_enlargement_finds_the_edge(shape, noise, rng):
    coarse = rng.normal(resized(DEPTH, shape), noise)
    assert error(refine(coarse, GUIDE)) < 0.5 * error(resized(coarse, DEPTH.shape, 3))


def test_point_samples_add_no_halo_to_a_right_estimate():
    samples = DEPTH[4::8, 4::8] / 100
    target = Target([samples], np.ones(samples.shape), DEPTH.shape, has_outliers=False)
    assert_allclose(target.lost_detail([DEPTH / 100])[0], 0, atol=1e-12)
    assert target.lost_detail([DEPTH / 100 - 0.1])[0].mean() == pytest.approx(0.1, abs=0.02)


def test_enlarged_colours_keep_their_detail():
    levels = np.array(Image.fromarray(data.astronaut()[256:, :256]).convert("YCbCr"), float)
    coarse = resized(levels[..., 2], (64, 64))
    ours, bicubic = refine(coarse, levels[..., 0]), resized(coarse, (256, 256), 3)
    assert error(ours, levels[..., 2]) < 1.1 * error(bicubic, levels[..., 2])


def test_holes_are_filled_and_clean_pixels_are_kept():
    hidden = (np.abs(ROW - 40) < 10) & (COLUMN > 70)
    result = refine(np.ma.array(DEPTH, mask=hidden), GUIDE)
    assert_allclose(result[~hidden], DEPTH[~hidden])
    assert np.abs(result - DEPTH).max() < 2
    assert_array_equal(result, refine(np.where(hidden, np.nan, DEPTH), GUIDE))
    assert_allclose(result, refine(np.where(hidden, -1e9, DEPTH), GUIDE, confidence=~hidden))


def test_a_hole_is_filled_as_well_in_a_large_picture():
    hole = np.hypot(ROW - 48, COLUMN - 64) < 40
    ramp = 100 * (np.hypot(ROW - 48, COLUMN - 20) < 30) + 0.0
    target = np.where(hole, np.nan, ramp)
    large = np.pad(target, ((0, 500), (0, 500)), constant_values=50)
    small, among_many = (refine(t, np.zeros(t.shape))[:96, :128] for t in (target, large))
    assert error(among_many[hole], small[hole]) < 3


def test_one_wide_gap_does_not_blur_the_rest(rng):
    waves = 10 * np.sin(ROW / 12)
    target = np.where(COLUMN < 25, rng.normal(waves, 1), np.nan)
    assert error(refine(target, 0 * ROW)[:, :25], waves[:, :25]) < 4


@pytest.mark.parametrize("known", [1, 0.6])
def test_noise_is_removed(known, rng):
    assert error(refine(sparse(rng.normal(DEPTH, 5), known), GUIDE)) < 0.8


def test_a_mask_moves_to_the_edge():
    rough = gaussian_filter(np.roll(DISC, 3, axis=1).astype(float), 2)
    assert ((rough > 0.5) != DISC).sum() > 300
    assert_array_equal(refine(rough, GUIDE) > 0.5, DISC)
    assert_array_equal(refine(rough > 0.5, GUIDE) > 0.5, DISC)


def test_a_low_confidence_lets_the_neighbours_decide():
    wrong = (np.abs(ROW - 45) < 8) & (np.abs(COLUMN - 60) < 8)
    target, confidence = DEPTH + 20 * wrong, np.where(wrong, 1e-3, 1)
    result = refine(target, GUIDE, confidence=confidence)
    assert error(result) < 0.3 * error(refine(target, GUIDE))
    assert_allclose(result, refine(target, GUIDE, confidence=1e300 * confidence))


@pytest.mark.parametrize("size", [100, 65535, 1e12])
@pytest.mark.parametrize("kind", ["whole", "sparse", "coarse"])
def test_robust_removes_outliers_of_any_size(kind, size, rng):
    clean = {"whole": DEPTH, "sparse": sparse(DEPTH, 0.1), "coarse": resized(DEPTH, (24, 32))}[kind]
    target = clean + (rng.random(clean.shape) < 0.05) * rng.uniform(0.5, 1, clean.shape) * size
    assert error(refine(target, GUIDE, robust=True)) < 1.5 < error(refine(target, GUIDE))


def test_channels_may_have_gaps_of_their_own():
    first, second = sparse(DEPTH), sparse(-DEPTH, 0.3)
    both = refine(np.dstack([first, second]), GUIDE)
    assert_array_equal(both, np.dstack([refine(first, GUIDE), refine(second, GUIDE)]))


def test_probabilities_still_add_up_to_one():
    classes = sparse(np.dstack([DISC, ~DISC & (ROW < 40), ~DISC & (ROW >= 40)]).astype(float))
    assert_allclose(refine(classes, GUIDE).sum(axis=-1), 1, atol=0.02)


@pytest.mark.parametrize("scale", [1e-200, 1 / 255, 1e200])
def test_the_units_do_not_matter(scale, rng):
    coarse = rng.normal(resized(DEPTH, (24, 32)), 3)
    result = refine((coarse + 1e4) * scale, (GUIDE - 1e3) * scale)
    assert_allclose(result / scale - 1e4, refine(coarse, GUIDE), atol=0.02)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, ">f4", float])
def test_types_and_layouts(dtype):
    target, guide = (np.asfortranarray(p.astype(dtype)) for p in (DISC[::4, ::4], GUIDE > 100))
    target.flags.writeable = guide.flags.writeable = False
    result = refine(target, guide)
    assert result.dtype == (np.float32 if dtype in (np.float16, np.float32, ">f4") else float)
    assert_allclose(result, refine(1.0 * DISC[::4, ::4], GUIDE > 100), atol=1e-6)


def test_odd_guides(rng):
    hot = GUIDE.astype(float)
    hot[0, 0] = 1e30
    bands = GUIDE @ rng.normal(size=(3, 40))
    for guide in (hot, bands, GUIDE[..., [0, 0, 0]], np.dstack([GUIDE, 0 * ROW])):
        assert error(refine(sparse(DEPTH), guide)) < 1
    noisy = rng.normal(1.0 * DISC, 0.15)
    assert error(refine(sparse(DEPTH), noisy)) < 0.6 * error(refine(sparse(DEPTH), 0 * ROW))


def test_each_setting_does_what_it_says(rng):
    target = sparse(DEPTH, 0.2)
    assert error(refine(target, GUIDE, color_bandwidth=500)) > 3 > error(refine(target, GUIDE))
    noise = rng.normal(size=DEPTH.shape)
    for name, low, high in [("strength", 0.1, 100), ("spatial_bandwidth", 2, 20)]:
        weak, strong = (refine(noise, GUIDE, **{name: value}).std() for value in (low, high))
        assert weak > 2 * strong


@pytest.mark.parametrize("name", ["strength", "spatial_bandwidth", "color_bandwidth"])
@pytest.mark.parametrize("value", [1e-300, 1e-9, 1e9, 1e300])
def test_extreme_settings_give_a_picture(name, value):
    result = refine(sparse(DEPTH)[:40, :60], GUIDE[:40, :60], **{name: value})
    assert 20 <= result.min() <= result.max() <= 84


def test_obvious_answers():
    assert_array_equal(refine(np.full((12, 16), 7), GUIDE), np.full(DEPTH.shape, 7))
    assert_array_equal(refine(np.where(ROW + COLUMN, np.nan, 3), GUIDE), np.full(DEPTH.shape, 3))
    assert_array_equal(refine([[2]], [[5]]), [[2]])
    assert_array_equal(refine([[[2, 3]]], np.eye(2)), np.broadcast_to([2, 3], (2, 2, 2)))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(1, 30), st.floats(1, 5), st.booleans(), st.integers(0, 99))
def test_any_small_picture_stays_within_its_known_values(height, width, factor, robust, seed):
    rng = np.random.default_rng(seed)
    shape = (int(np.ceil(height / factor)), int(np.ceil(width / factor)), rng.integers(1, 4))
    target = np.where(rng.random((*shape[:2], 1)) < rng.random(), np.nan, rng.normal(size=shape))
    target[0, 0] = 1
    result = refine(target, rng.random((height, width, rng.integers(1, 4))), robust=robust)
    assert result.shape == (height, width, shape[2])
    assert np.nanmin(target) <= result.min() <= result.max() <= np.nanmax(target)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"guide": GUIDE[::2, ::2]}, "not be larger"),
        ({"target": DEPTH[:48]}, "same aspect"),
        ({"target": DEPTH * np.nan}, "no known pixel"),
        ({"target": np.dstack([DEPTH, DEPTH * np.nan])}, "no known pixel"),
        ({"confidence": 0 * DEPTH}, "no known pixel"),
        ({"confidence": DEPTH - 30}, "not negative"),
        ({"confidence": DEPTH * np.inf}, "finite"),
        ({"confidence": DEPTH[::2]}, r"shape \(96, 128\)"),
        ({"target": np.where(DISC, np.inf, 0)}, "target contains infinity"),
        ({"guide": np.where(DISC, np.inf, 0)}, "guide contains infinity"),
        ({"guide": np.where(DISC, np.nan, 0)}, "guide has NaN"),
        ({"guide": GUIDE.transpose(2, 0, 1)}, "moveaxis"),
        ({"target": DEPTH[None]}, "moveaxis"),
        ({"target": DEPTH[None], "guide": GUIDE.transpose(2, 0, 1)}, "moveaxis"),
        ({"target": DEPTH[None, ::8, ::8]}, "moveaxis"),
        ({"target": DEPTH + 0j}, "real numbers"),
        ({"target": DEPTH[0]}, "two axes"),
        ({"strength": 0}, "strength"),
        ({"color_bandwidth": "wide"}, "color_bandwidth"),
        ({"robust": "yes"}, "robust"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        refine(**{"target": DEPTH, "guide": GUIDE} | change)
