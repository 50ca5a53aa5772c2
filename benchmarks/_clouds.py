"""The standard point clouds, and a fair way to time pydensecrf on them."""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]


def half_and_half(side: int = 1024, sigma: float = 25.0) -> tuple[NDArray, NDArray]:
    """Return the paper's half-black, half-white image, clean and with Gaussian noise."""
    clean = np.zeros((side, side))
    clean[:, side // 2 :] = 255.0
    return clean, clean + np.random.default_rng(0).normal(scale=sigma, size=clean.shape)


def four_photographs(side: int = 1024, sigma: float = 25.0) -> tuple[NDArray, NDArray]:
    """Return four grey photographs as one image of up to 1024² pixels, clean and with noise."""
    from skimage import data

    quarters = [[data.camera(), data.astronaut().mean(axis=2)], [data.grass(), data.moon()]]
    clean = np.block(quarters)[:side, :side]
    return clean, clean + np.random.default_rng(0).normal(scale=sigma, size=clean.shape)


def patches(side: int = 1024) -> Points:
    """Return the noisy image's 3×3 patches in 6 components, in units of the noise."""
    from ffccrf.image import patch_features

    _, noisy = half_and_half(side)
    return np.ascontiguousarray(patch_features(noisy) / 25, dtype=np.float32)


def bilateral(side: int = 1024) -> Points:
    """Return a photograph's pixels as (x, y, r, g, b) / 16."""
    from skimage.data import astronaut
    from skimage.transform import resize

    colours = resize(astronaut(), (side, side), preserve_range=True)
    return pixels(colours, 16, 16)


def pixels(image: NDArray, position_bandwidth: float, colour_bandwidth: float) -> Points:
    """Return a colour image's pixels as (x, y, r, g, b), in bandwidths."""
    y, x = np.indices(image.shape[:2]).reshape(2, -1) / position_bandwidth
    return np.column_stack([x, y, image.reshape(-1, 3) / colour_bandwidth]).astype(np.float32)


def uniform(n: int, d: int, width: float) -> Points:
    """Return points spread evenly over a cube."""
    return np.random.default_rng(0).uniform(0, width, (n, d)).astype(np.float32)


def normal(n: int, d: int) -> Points:
    """Return standard normal points."""
    return np.random.default_rng(0).standard_normal((n, d), dtype=np.float32)


def standard_cases(shrink: int = 1) -> dict[str, Points]:
    """Return the five standard clouds, with `shrink` squared times fewer points."""
    return {
        "patches": patches(1024 // shrink),
        "bilateral": bilateral(1024 // shrink),
        "plane": uniform(1_000_000 // shrink**2, 2, 100 / shrink),
        "line": normal(1_000_000 // shrink**2, 1),
        "sparse": normal(200_000 // shrink**2, 8),
    }


def photographs(shrink: int = 1) -> dict[str, Points]:
    """Return two photographs at their own size, with narrower bandwidths than `bilateral`."""
    from skimage.data import coffee, stereo_motorcycle

    return {
        "coffee": pixels(coffee()[::shrink, ::shrink], 8, 8),
        "motorcycle": pixels(stereo_motorcycle()[0][::shrink, ::shrink], 5, 10),
    }


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the shortest wall time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
        del result  # Freed off the clock, as pydensecrf's lattice is.
    return min(times)


def pydensecrf_rounds(
    points: NDArray, n_channels: int, repeats: int
) -> Iterator[tuple[float, float, float]]:
    """Yield the seconds to add a pairwise term, and for a step of inference with and without.

    The term is added once, and the steps are timed again for each item.
    """
    from pydensecrf import densecrf

    features = np.ascontiguousarray(points.T, dtype=np.float32)
    unary = np.random.default_rng(0).random((n_channels, len(points)), dtype=np.float32)
    fields = [densecrf.DenseCRF(len(points), n_channels) for _ in range(2)]
    for field in fields:
        field.setUnaryEnergy(unary)
    # A weak term keeps the beliefs clear of subnormal numbers, which would slow the peer.
    settings = {"kernel": densecrf.CONST_KERNEL, "normalization": densecrf.NO_NORMALIZATION}
    added = seconds(lambda: fields[0].addPairwiseEnergy(features, compat=1e-6, **settings))
    steps = [partial(field.stepInference, *field.startInference()) for field in fields]
    while True:
        yield added, seconds(steps[0], repeats), seconds(steps[1], repeats)


def pydensecrf_readings(points: NDArray) -> tuple[float, float, float]:
    """Return one of `pydensecrf_rounds` for one channel."""
    return next(pydensecrf_rounds(points, 1, 3))


def pydensecrf_times(readings: list[tuple[float, float, float]]) -> tuple[float, float]:
    """Return pydensecrf's seconds for one build and for one pass.

    Its lattice has no entry point of its own. Adding a pairwise term is a build and a pass, and a
    pass is what that term adds to a step of inference.
    """
    # Minima come first: the least difference would be the round whose bare step was held up most.
    added, linked, bare = np.min(readings, axis=0)
    return float(added - (linked - bare)), float(linked - bare)
