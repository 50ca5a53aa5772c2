"""Compare `denoise`, which is not told σ, with the package bm3d, which is.

The peer takes about nine CPU minutes: --cache keeps its results, and --no-peer leaves it out.
--quick takes a corner of one picture from each set.
"""

from collections.abc import Callable
from functools import partial
from time import process_time
from unittest.mock import patch

import numpy as np
import pandas as pd
from _bm3d_peer import run_bm3d
from _common import argument_parser, hardware, print_table, psnr
from _denoising_recipe import add_noise, read_images
from joblib import Memory
from numpy.typing import NDArray
from skimage import data
from sklearn.datasets import load_sample_image

from ffccrf.image import denoise
from ffccrf.image._denoiser import denoise_channels
from ffccrf.image._denoiser_weights import MIXING_WITHOUT_FIELD


def colour_pictures() -> list[NDArray]:
    pictures = [data.astronaut(), data.coffee(), data.rocket()]
    pictures += [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    return [picture.astype(float) for picture in pictures]


def score(clean: NDArray, noisy: NDArray, sigma: float, peer: Callable | None) -> dict[str, float]:
    ours = partial(denoise, noisy, channel_axis=-1 if noisy.ndim == 3 else None)
    without_field = partial(denoise_channels, mixing=MIXING_WITHOUT_FIELD, beta=0)
    with patch("ffccrf.image._denoise.denoise_channels", without_field):
        estimates = {"Without the field": ours()}
    start = process_time()
    estimates["denoise"] = ours()
    times = {"denoise (s)": process_time() - start}
    if peer is not None:
        estimates["BM3D"], times["BM3D (s)"] = peer(noisy, sigma)
    return {name: psnr(clean, e.clip(0, 255)) for name, e in estimates.items()} | times


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave bm3d out")
    parser.add_argument("--cache", help="a folder in which to keep bm3d's results and times")
    args = parser.parse_args()
    peer = None if args.no_peer else Memory(args.cache, verbose=0).cache(run_bm3d)
    grey, rows = read_images(args.data, "bsd68"), []
    for name, pictures, sigma, rival in [
        ("bsd68", grey, 25.0, None),
        ("every fourth of bsd68", grey[::4], 15.0, peer),
        ("every fourth of bsd68", grey[::4], 50.0, peer),
        ("five in colour", colour_pictures(), 25.0, peer),
    ]:
        cleans = [pictures[0][:64, :64]] if args.quick else pictures
        pairs = zip(cleans, add_noise(cleans, sigma, seed=1), strict=True)
        means = pd.DataFrame([score(*pair, sigma, rival) for pair in pairs]).mean()
        if rival is not None:
            means["Times as fast"] = means["BM3D (s)"] / np.maximum(means["denoise (s)"], 1e-6)
        rows.append({"Pictures": name, "σ": int(sigma), **means})
    print_table(rows, title=f"Mean PSNR in dB, and CPU time; {hardware()}", floatfmt=".2f")


if __name__ == "__main__":
    main()
