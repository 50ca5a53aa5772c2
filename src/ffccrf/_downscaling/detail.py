"""From the posterior to the returned map: damp the finest detail, and restore the cells' means."""

import numpy as np

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.model import Model
from ffccrf._downscaling.places import Places, Smoother, oriented
from ffccrf._support.types import Floats

# The damping's bandwidth, in the spacing of the rows.
_FINEST = 0.8
# The share of that detail which is damped, for each share that is unexplained, and at the most.
_DAMPING, _MOST_DAMPING = 1.4, 0.9
# How much of the linear terms' finest detail is damped, against the kernels'.
_LINEAR_DAMPING = 0.5
# The bandwidths that flatten ripples: in cell widths, and in deviations of the detail.
_FLATTENING = 0.5, 1.5
_FLATTENING_PASSES = 2


def fine_values(
    model: Model, solution: Floats, cells: Cells, places: Places
) -> tuple[Floats, Floats]:
    """Return values whose means over the known cells are exact, and what was damped in them."""
    parts = model.posterior.parts(solution)
    # The nugget's part is constant within a cell and would draw its outline, so it is left out.
    values = sum(parts.values()) + solution.sum()
    damped = np.zeros(len(values))
    if model.linear:
        # From row to row a covariate holds noise of its own, which the cells' means average away
        # and so cannot reveal. The less the covariates explain, the more of that detail goes.
        sloped = np.sum([parts[term] for term in model.linear], axis=0)
        borrowed = _LINEAR_DAMPING * sloped + sum(parts[term] for term in model.joint)
        finest = borrowed - Smoother(places.cloud(_FINEST * places.row_spacing))(borrowed)
        damped = min(_DAMPING * model.unexplained, _MOST_DAMPING) * finest
        values = sloped + _flattened(values - sloped - damped, cells, places)
    correction = model.interpolator.solve(cells.shortfall(values))
    values += sum(model.interpolator.parts(correction).values()) + correction.sum()
    return values + cells.to_rows(cells.shortfall(values)), damped


def _flattened(values: Floats, cells: Cells, places: Places) -> Floats:
    """Smooth the ripples of a map whose detail lies in a few sharp steps, and keep the steps.

    A Gaussian prior expects detail everywhere, and copies the covariates' texture onto plateaus.
    """
    detail = values - cells.centres(values[:, None])[cells.codes, 0]
    if (deviation := detail.std()) < 1e-9:
        return values
    # It is 0 for normal detail, and nears 1 as the detail gathers in fewer rows.
    sparseness = max(1 - np.pi / 2 * (np.abs(detail).mean() / deviation) ** 2, 0)
    in_space, in_value = _FLATTENING
    smoother = Smoother(
        places.cloud(in_space, oriented((values - values.mean())[:, None] / (in_value * deviation)))
    )
    for _ in range(_FLATTENING_PASSES):
        values = values + min(2 * sparseness**2, 1) * (smoother(values) - values)
    return values
