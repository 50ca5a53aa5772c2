"""How the errors of new rows are correlated, where those rows bring no measurements.

The field's own correlations would fade as a grid gets finer. Those of kriging do not.
"""

from functools import partial

import numpy as np

from ffccrf._estimators.regression.fitted import FittedRegression
from ffccrf._filters.bandwidths import spreads_of
from ffccrf._gaussian.nodes import Nodes
from ffccrf._kernels.gaussian_kernel import GaussianKernel, kernel_axes
from ffccrf._kriging import Kriging, KrigingLabels, learn_covariance
from ffccrf._support.types import Column, Floats

# Kriging finds neighbours in a tree, which many dimensions defeat.
_MAX_AXES = 4


def residual_errors(
    fitted: FittedRegression,
    beta: Floats,
    base_names: list[str],
    nodes: Nodes,
    values: dict[Column, Floats],
    n_draws: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats] | None:
    """Krige the residuals over a kernel's columns; return drawn errors and their variance."""
    kept, kernel = fitted.training, _strongest_kernel(fitted, beta, base_names)
    if kept is None or kernel is None:
        return None
    read = partial(_points, kernel, kept.columns)
    n_space = 3 if kernel.latlon else min(len(kernel.columns or ()), 2)
    labels = KrigingLabels.of(read(kept.columns), kept.y - kept.blend, kept.groups)
    kriging = Kriging.of(learn_covariance(labels, n_space, seed=fitted.seed), labels)
    points, groups = read(values), nodes.rows.groups
    if nodes.y is not None:
        kriging = kriging.joined(KrigingLabels.of(points, nodes.y - nodes.blend, groups))
    return kriging.draw_errors(points, groups, n_draws, rng), kriging.predict(points, groups)[1]


def with_shared_level(scores: Floats, n_labels: int, rng: np.random.Generator) -> Floats:
    """Even unlinked rows share the error of the level that the labels gave the base models."""
    shared = 1 / (n_labels + 1)
    return np.sqrt(1 - shared) * scores + np.sqrt(shared) * rng.standard_normal(scores.shape[1])


def scores_of(errors: Floats, variance: Floats) -> Floats:
    return errors / np.sqrt(np.where(variance > 0, variance, 1.0))[:, None]


def _strongest_kernel(
    fitted: FittedRegression, beta: Floats, base_names: list[str]
) -> GaussianKernel | None:
    """Return the weightiest kernel that has a few columns of X, less its base predictions."""
    for place in np.argsort(-beta, kind="stable"):
        kernel = fitted.kernels.named[place][1]
        if isinstance(kernel, GaussianKernel):
            columns = [column for column in kernel.columns or () if column not in base_names]
            if 0 < len(columns) + 2 * (kernel.latlon is not None) <= _MAX_AXES:
                return GaussianKernel(columns, latlon=kernel.latlon)
    return None


def _points(
    kernel: GaussianKernel, training: dict[Column, Floats], values: dict[Column, Floats]
) -> Floats:
    """Return kilometres on the sphere, and other columns in their training deviations."""
    axes = kernel_axes(kernel, values)
    sphere = axes.pop(0) if kernel.latlon else []
    spreads = spreads_of([[training[column]] for column in kernel.columns or ()])
    others = [axis[0] / (spread or 1.0) for axis, spread in zip(axes, spreads, strict=True)]
    return np.column_stack([*sphere, *others]).astype(np.float64)
