"""The package bm3d, on one thread. It is slow enough that its results are worth keeping."""

from time import process_time

from numpy.typing import NDArray


def run_bm3d(noisy: NDArray, sigma: float) -> tuple[NDArray, float]:
    """Return BM3D's estimate of a grey or RGB picture on 0…255, and its CPU seconds."""
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    method = bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb
    start = process_time()
    estimate = 255 * method(noisy / 255, sigma / 255, profile)
    return estimate, process_time() - start
