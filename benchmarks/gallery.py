"""Draw the manual's and the README's pictures of `refine` and `denoise`, before and after."""

from pathlib import Path

import numpy as np
from _common import argument_parser, picture_path
from _refine_tasks import all_but_one_percent, all_but_scribbles, holes, motorcycle, with_outliers
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, grey_dilation
from skimage import data
from skimage.color import rgb2ycbcr, ycbcr2rgb
from sklearn.datasets import load_sample_image

from ffccrf.image import denoise, refine

Pair = tuple[NDArray, NDArray]


def reduced(picture: NDArray, factor: int) -> NDArray:
    return np.array(Image.fromarray(picture.astype(np.float32)).reduce(factor))


def depth_pairs() -> dict[str, Pair]:
    depth, guide = (picture[40:440, 100:700] for picture in motorcycle())
    coarse = np.random.default_rng(0).normal(reduced(refine(depth, guide), 8), 1.5)
    with_holes = np.where(holes(depth.shape), np.nan, depth)
    sparse = np.where(all_but_one_percent(depth.shape), np.nan, depth)
    spoilt = with_outliers("", depth, guide).target
    dots = grey_dilation(np.nan_to_num(sparse), 3)
    pairs = {
        "Noisy depth at 1/8 size": (np.kron(coarse, np.ones((8, 8))), refine(coarse, guide)),
        "Holes": (with_holes, refine(with_holes, guide)),
        "1% of the pixels": (np.where(dots, dots, np.nan), refine(sparse, guide)),
        "Outliers, robust=True": (spoilt, refine(spoilt, guide, robust=True)),
    }
    colours = colormaps["viridis"].with_extremes(bad="white")
    return {name: (colours((a - 7) / 53), colours((b - 7) / 53)) for name, (a, b) in pairs.items()}


def scribble_pair(photograph: NDArray) -> Pair:
    levels = rgb2ycbcr(photograph)
    grey, hidden = levels[..., 0], all_but_scribbles(photograph.shape[:2])
    strokes = np.where(hidden[..., None], np.nan, levels[..., 1:])
    before, after = np.nan_to_num(strokes, nan=128), refine(strokes, grey)
    return ycbcr2rgb(np.dstack([grey, before])), ycbcr2rgb(np.dstack([grey, after]))


def mask_pair() -> Pair:
    guide = load_sample_image("flower.jpg")[80:400, 70:550]
    rough = gaussian_filter(1.0 * (guide[..., 0] > 120), 12) > 0.5
    before, after = (
        np.where(mask[..., None], guide / 255, 1) for mask in (rough, refine(rough, guide) > 0.5)
    )
    return before, after


def noise_pair(photograph: NDArray, missing: float = 0) -> Pair:
    rng = np.random.default_rng(0)
    noisy = rng.normal(np.atleast_3d(photograph) / 255, 25 / 255)
    noisy[rng.random(noisy.shape[:2]) < missing] = np.nan
    rgb = np.ones(3)
    return np.nan_to_num(noisy) * rgb, denoise(noisy, channel_axis=-1) * rgb


def draw(pairs: dict[str, Pair], path: Path) -> None:
    """Save a row of pictures before, over the same row after."""
    figure = Figure(figsize=(4.4 * len(pairs), 6.3), layout="constrained")
    for column, (name, pair) in zip(figure.subplots(2, len(pairs)).T, pairs.items(), strict=True):
        column[0].set_title(name, fontsize=16)
        for axes, picture in zip(column, pair, strict=True):
            axes.imshow(picture.clip(0, 1))
            axes.set_axis_off()
    figure.savefig(path, dpi=90, pil_kwargs={"quality": 85})


def main() -> None:
    args = argument_parser(__doc__, data=False).parse_args()
    depths, scribbles = [*depth_pairs().items()], scribble_pair(data.coffee())
    face = noise_pair(data.astronaut()[30:230, 80:380])
    camera = data.camera()[60:260, 130:430]
    figures = {
        "refine_depth.jpg": dict(depths),
        "refine_colour.jpg": {"Scribbles": scribbles, "A rough mask": mask_pair()},
        "denoise.jpg": {
            "Grey": noise_pair(camera),
            "Colour": face,
            "20% missing": noise_pair(camera, 0.2),
        },
        "pictures.jpg": {"refine(scribbles, grey)": scribbles, "denoise(image)": face},
    }
    for name, pairs in figures.items():
        draw(pairs, picture_path(args.output, name))


if __name__ == "__main__":
    main()
