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
_FLATTENING = 0.5, 1.0
_FLATTENING_PASSES = 6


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
        values -= damped
        # The slopes' part is spared the flattening, unless the whole map is made of steps.
        spared = (1 - _steppiness(cells.within(values))) * sloped
        values = spared + _flattened(values - spared, cells, places)
    correction = model.interpolator.solve(cells.shortfall(values))
    values += sum(model.interpolator.parts(correction).values()) + correction.sum()
    return values + cells.to_rows(cells.shortfall(values)), damped


def _flattened(values: Floats, cells: Cells, places: Places) -> Floats:
    """Smooth the ripples of a map whose detail lies in a few sharp steps, and keep the steps.

    A Gaussian prior expects detail everywhere, and copies the covariates' texture onto plateaus.
    """
    detail = cells.within(values)
    if not (strength := _steppiness(detail)):
        return values
    in_space, in_value = _FLATTENING
    levels = oriented((values - values.mean())[:, None] / (in_value * detail.std()))
    smoother = Smoother(places.cloud(in_space, levels))
    for _ in range(_FLATTENING_PASSES):
        values = values + strength * (smoother(values) - values)
    return values


def _steppiness(detail: Floats) -> float:
    """Return 0 for normal detail, and up to 1 as the detail gathers in fewer rows."""
    if (deviation := detail.std()) < 1e-9:
        return 0.0
    sparseness = max(1 - np.pi / 2 * (np.abs(detail).mean() / deviation) ** 2, 0)
    return float(min(2 * sparseness**2, 1))
