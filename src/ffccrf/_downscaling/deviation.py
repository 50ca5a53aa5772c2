"""Each row's standard deviation: the errors that the posterior makes on draws from its prior."""

import numpy as np

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.model import Model
from ffccrf._downscaling.places import Places, Smoother
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats

# Large maps take fewer draws, down to one batch. Pooling over nearby rows makes up for that.
_DRAWS_AT_ONCE, _MAX_BATCHES, _ROWS_DRAWN = 4, 6, 500_000
_TOLERANCE = 0.03
# In cell widths: the reach over which squared errors are pooled, and that of the local scale.
_POOLING, _LOCAL = 0.25, 1.0
# Both were set on the benchmark's development cases, for 90% intervals that seldom hold under 85%.
_NUGGET_DECAY, _INFLATION = 0.3, 1.15
# The share of the local scale that is the whole map's.
_SHARED_SCALE = 0.25


def deviations(
    model: Model,
    solution: Floats,
    damped: Floats,
    cells: Cells,
    places: Places,
    seed: int,
    runner: Runner,
) -> Floats:
    """Return them in standardised units. Detail that was `damped` may have been real."""
    posterior, rng = model.posterior, np.random.default_rng(seed)
    n_batches = int(np.clip(_ROWS_DRAWN // (_DRAWS_AT_ONCE * len(cells.codes)), 1, _MAX_BATCHES))
    batches = runner.progress(range(n_batches), "Deviations", n_batches)
    squares = sum(_squared_errors(model, cells, rng) for _ in batches) / n_batches
    # In a cell's mean, a nugget looks like any variation much finer than the cell. As pure noise
    # it would be huge in a cell of many rows, so it is taken for something in between.
    squares += posterior.prior.nugget * cells.sizes[cells.codes] ** -_NUGGET_DECAY
    variance = _INFLATION * Smoother(places.cloud(_POOLING))(squares + damped**2)
    # A row that makes up its whole cell is known exactly.
    is_known = cells.to_rows(np.ones(len(cells.known)))
    variance[is_known * cells.shares == 1] = 0

    # The prior is the same everywhere, but a map has calm parts and rough ones. A cell's error
    # from its neighbours, in its own deviations, tells which it is in.
    surprise = solution**2 / posterior.precisions()
    by_row = np.column_stack([cells.to_rows(surprise / surprise.mean()), is_known])
    sums, shares = Smoother(places.cloud(_LOCAL))(by_row).T
    local = (sums + _SHARED_SCALE) / (shares + _SHARED_SCALE)
    return np.sqrt(variance * local)


def _squared_errors(model: Model, cells: Cells, rng: np.random.Generator) -> Floats:
    """Draw fine maps and downscale them. Return the mean squared errors, without the nugget."""
    posterior, prior = model.posterior, model.posterior.prior
    weights = {
        term: np.sqrt(variance) * rng.standard_normal((term.n_weights, _DRAWS_AT_ONCE))
        for term, variance in prior.terms.items()
    }
    noise = np.sqrt(posterior.noise)[:, None] * rng.standard_normal(
        (len(cells.known), _DRAWS_AT_ONCE)
    )
    means = noise + sum(term.on_cells(drawn) for term, drawn in weights.items())
    solutions = posterior.solve(means, _TOLERANCE)
    errors = np.tile(-solutions.sum(axis=0), (len(cells.codes), 1))
    for term, variance in prior.terms.items():
        missed = weights.pop(term) - variance * term.weights(solutions)
        errors += np.column_stack([term.on_rows(column) for column in missed.T])
    return np.square(errors).mean(axis=1)
