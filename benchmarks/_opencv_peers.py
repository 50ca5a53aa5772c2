"""OpenCV's edge-aware filters, given a task as a user of each would give it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

SMOOTHER_GRID = list(product((3, 10, 30, 100, 300, 1000, 3000), (2, 4, 8, 16, 32)))
# Bandwidths in position and in brightness, and λ.
SOLVER_GRID = list(product((4, 8, 16, 32), (6, 16), (0.3, 8, 128)))

cv2.setNumThreads(1)


def enlarged(target: NDArray, guide: NDArray) -> tuple[NDArray, NDArray]:
    """Return the target at the guide's size with 0 in its gaps, and a mask of the known pixels."""
    values = target.astype(np.float32)
    if values.shape[:2] != guide.shape[:2]:
        values = cv2.resize(values, guide.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    values = np.atleast_3d(values)
    known = ~np.isnan(values[..., 0])
    return cv2.patchNaNs(values, 0), known.astype(np.float32)


def global_smoother(target: NDArray, guide: NDArray, strength: float, color: float) -> NDArray:
    """Smooth the target and, if it has gaps, its mask, and return their ratio."""
    values, known = enlarged(target, guide)
    smoother = cv2.ximgproc.createFastGlobalSmootherFilter(guide, strength, color)
    smooth = np.atleast_3d(smoother.filter(values))
    if not known.all():
        smooth /= np.maximum(smoother.filter(known), 1e-37)[..., None]
    return smooth.reshape(guide.shape[:2] + target.shape[2:])


def bilateral_solver(
    target: NDArray, guide: NDArray, spatial: float, luma: float, strength: float
) -> NDArray:
    """Solve with the mask as the confidence. Only a build with Eigen has this filter."""
    values, known = enlarged(target, guide)
    solver = cv2.ximgproc.createFastBilateralSolverFilter(guide, spatial, luma, luma, strength)
    # A cell of its grid that no known pixel reaches gets 0, so 0 is made the mean.
    mean = values.sum(axis=(0, 1), dtype=float) / known.sum()
    with _silenced():
        solved = solver.filter(values - mean.astype(np.float32), known)
    return np.reshape(np.atleast_3d(solved) + mean, guide.shape[:2] + target.shape[2:])


@contextmanager
def _silenced() -> Iterator[None]:
    """Discard what native code prints, as the solver does at each call."""
    saved = os.dup(1)
    try:
        with open(os.devnull, "w") as sink:
            os.dup2(sink.fileno(), 1)
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
