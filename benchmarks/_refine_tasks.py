"""The tasks of refine.py, and those on other pictures on which `refine`'s constants were chosen."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _common import dataset_path, rmse
from matplotlib.cbook import get_sample_data
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, map_coordinates
from skimage import data
from sklearn.datasets import load_sample_image


class Task(NamedTuple):
    kind: str
    name: str
    target: NDArray
    guide: NDArray
    truth: NDArray
    scored: NDArray

    def error(self, estimate: NDArray) -> float:
        return rmse(self.truth[self.scored], estimate[self.scored])


def holes(shape: tuple[int, ...]) -> NDArray:
    field = gaussian_filter(np.random.default_rng(0).normal(size=shape), 6)
    return field > np.quantile(field, 0.8)


def all_but_one_percent(shape: tuple[int, ...]) -> NDArray:
    return np.random.default_rng(0).random(shape) >= 0.01


def all_but_scribbles(shape: tuple[int, ...]) -> NDArray:
    """Leave a stroke of 40×2 pixels for each 2,500, from a uniform place in a uniform direction."""
    rng, canvas = np.random.default_rng(0), Image.new("1", shape[::-1], 1)
    for _ in range(shape[0] * shape[1] // 2500):
        y, x, angle = rng.uniform(0, (*shape, 2 * np.pi))
        end = x + 40 * np.cos(angle), y + 40 * np.sin(angle)
        ImageDraw.Draw(canvas).line((x, y, *end), fill=0, width=2)
    return np.asarray(canvas)


def hiding(kind: str, name: str, truth: NDArray, guide: NDArray, hidden: NDArray) -> Task:
    target = truth.copy()
    target[hidden] = np.nan
    has_truth = np.isfinite(np.atleast_3d(truth)[..., 0])
    return Task(kind, name, target, guide, truth, hidden & has_truth)


def depth_tasks(name: str, depth: NDArray, guide: NDArray) -> Iterator[Task]:
    yield hiding("holes", name, depth, guide, holes(depth.shape))
    yield hiding("1% of depths", name, depth, guide, all_but_one_percent(depth.shape))


def colour_tasks(name: str, photograph: NDArray) -> Iterator[Task]:
    levels = np.asarray(Image.fromarray(photograph).convert("YCbCr"))
    grey, colours = levels[..., 0].copy(), levels[..., 1:].astype(float)
    yield hiding("1% of colours", name, colours, grey, all_but_one_percent(grey.shape))
    yield hiding("scribbles", name, colours, grey, all_but_scribbles(grey.shape))


def with_outliers(name: str, depth: NDArray, guide: NDArray) -> Task:
    """Replace 5% of the depths by uniform draws over their range, and score all pixels."""
    rng, known = np.random.default_rng(0), np.isfinite(depth)
    wrong = known & (rng.random(depth.shape) < 0.05)
    draws = rng.uniform(np.nanmin(depth), np.nanmax(depth), depth.shape)
    return Task("outliers", name, np.where(wrong, draws, depth), guide, depth, known)


def motorcycle() -> tuple[NDArray, NDArray]:
    photograph, _, disparity = data.stereo_motorcycle()
    return np.where(np.isfinite(disparity), disparity.astype(float), np.nan), photograph


def benchmark_tasks(folder: Path) -> Iterator[Task]:
    def read(scene: str, part: str) -> Image.Image:
        picture = Image.open(dataset_path(folder, "middlebury") / f"{scene}_{part}.png")
        return picture.convert("RGB" if part == "color" else "F")

    for scene in ("art", "books", "moebius"):
        parts = [np.array(read(scene, part)) for part in ("noisy_x8", "color", "disparity")]
        yield Task("×8", scene, *parts, np.ones(parts[2].shape, bool))
    depth, photograph = motorcycle()
    yield from depth_tasks("motorcycle", depth, photograph)
    half = np.array(read("books", "disparity"), float)[::2, ::2]
    yield from depth_tasks("books", half, np.array(read("books", "color").reduce(2)))
    yield from colour_tasks("coffee", data.coffee())
    yield from colour_tasks("rocket", data.rocket())
    yield from colour_tasks("china", load_sample_image("china.jpg"))
    yield from colour_tasks("motorcycle", photograph)


def other_photographs() -> dict[str, NDArray]:
    return {
        "astronaut": data.astronaut(),
        "cat": data.chelsea(),
        "flower": load_sample_image("flower.jpg"),
        "hopper": np.array(Image.open(get_sample_data("grace_hopper.jpg"))),
    }


def made_scene(seed: int, shape: tuple[int, int] = (384, 512)) -> tuple[NDArray, NDArray]:
    """Return the disparity and picture of curved plates and rods, cut from other photographs."""
    rng, photographs = np.random.default_rng(seed), list(other_photographs().values())
    y, x = np.indices(shape, float)
    depth, picture = np.zeros(shape), np.zeros((*shape, 3))
    for number, level in enumerate(np.linspace(70, 130 + 35 * seed, 30)):
        top, left, angle = rng.uniform(0, (*shape, np.pi))
        u = (x - left) * np.cos(angle) + (y - top) * np.sin(angle)
        v = (y - top) * np.cos(angle) - (x - left) * np.sin(angle)
        long, short, power = (
            rng.uniform(50, 130),
            rng.choice([3, 6, 15, 40, 70]),
            rng.choice([2, 6]),
        )
        radius = np.abs(u / long) ** power + np.abs(v / short) ** power
        inside = (radius < 1) | (number == 0)
        bulge = 0.1 * short * np.sqrt(np.clip(1 - radius, 0, 1))
        depth[inside] = (level + rng.normal(0, 0.07) * u + rng.normal(0, 0.07) * v + bulge)[inside]
        source = photographs[rng.integers(len(photographs))]
        places = rng.uniform(0, source.shape[:2])[:, None] + 0.5 * np.array([u[inside], v[inside]])
        for channel, tint in enumerate(rng.uniform(0, 90, 3)):
            texture = map_coordinates(source[..., channel], places, float, 1, "mirror")
            picture[inside, channel] = 0.6 * texture + tint
    blurred = gaussian_filter(picture, (0.9, 0.9, 0)) + rng.normal(0, 1.5, picture.shape)
    return depth, blurred.clip(0, 255).astype(np.uint8)


def development_tasks() -> Iterator[Task]:
    for seed in range(3):
        name, (depth, guide) = f"scene {seed}", made_scene(seed)
        rng, everywhere = np.random.default_rng(seed), np.ones(depth.shape, bool)
        for kind, factor, noise in [("×8", 8, 5), ("×4, clean", 4, 0), ("noisy", 1, 6)]:
            coarse = np.array(Image.fromarray(depth.astype(np.float32)).reduce(factor))
            noisy = rng.normal(coarse, noise * coarse.mean() / coarse.clip(30))
            yield Task(kind, name, noisy, guide, depth, everywhere)
        yield from depth_tasks(name, depth, guide)
        yield with_outliers(name, depth, guide)
        # A mask whose outline strays by about three pixels, and is blurred.
        mask = (depth > np.median(depth)).astype(float)
        shifts = gaussian_filter(rng.normal(size=(2, *mask.shape)), (0, 10, 10))
        places = np.indices(mask.shape) + 3 * shifts / shifts.std()
        rough = gaussian_filter(map_coordinates(mask, places, order=1, mode="nearest"), 2)
        yield Task("mask", name, rough, guide, mask, everywhere)
    for name, photograph in other_photographs().items():
        yield from colour_tasks(name, photograph)
        levels = Image.fromarray(photograph[:296, :448]).convert("YCbCr")
        fine, coarse = np.array(levels), np.array(levels.reduce(8))
        everywhere = np.ones(fine.shape[:2], bool)
        truth = fine[..., 1:].astype(float)
        yield Task("×8, colours", name, coarse[..., 1:], fine[..., 0].copy(), truth, everywhere)
