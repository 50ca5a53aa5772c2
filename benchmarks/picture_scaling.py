"""Measure the time and memory of `refine` and `denoise` against the number of pixels.

The pictures are a photograph and its depths, mirrored over and over, so that each size has the
same content. --quick stops at a quarter of a megapixel. Linux only.
"""

from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np
from _common import argument_parser, hardware, print_table
from _memory import added_bytes
from _refine_tasks import motorcycle
from numpy.typing import NDArray

from ffccrf.image import denoise, refine


def mirrored(picture: NDArray, megapixels: float) -> NDArray:
    height, width = (8 * round(np.sqrt(megapixels * 1e6 * ratio) / 8) for ratio in (2 / 3, 3 / 2))
    margins = [(0, height), (0, width), (0, 0)][: picture.ndim]
    return np.pad(picture, margins, "symmetric")[:height, :width].copy()


def job(name: str, megapixels: float) -> Callable[[], NDArray]:
    depth, guide = (mirrored(picture, megapixels) for picture in motorcycle())
    rng = np.random.default_rng(0)
    if name == "holes":
        return partial(refine, depth, guide)
    if name == "enlarge":
        return partial(refine, rng.normal(depth[4::8, 4::8], 1.5), guide)
    if name == "grey":
        return partial(denoise, rng.normal(guide[..., 1], 25))
    return partial(denoise, rng.normal(guide, 25), channel_axis=-1)


def main() -> None:
    jobs = ["holes", "enlarge", "grey", "colour"]
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--megapixels", nargs="+", type=float, default=[0.24, 2.4, 24])
    args = parser.parse_args()
    rows = []
    for name in args.jobs:
        for megapixels in [0.024, 0.24] if args.quick else args.megapixels:
            work, start = job(name, megapixels), process_time()
            memory = added_bytes(work) / 1e9
            seconds = process_time() - start
            rows.append({"Job": name, "Megapixels": megapixels, "CPU s": seconds, "GB": memory})
    print_table(rows, title=f"Time, and memory added to the input's; {hardware()}")


if __name__ == "__main__":
    main()
