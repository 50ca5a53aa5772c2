"""`downscale`: read the input, run the stages, and restore the user's order and units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from ffccrf._downscaling.amounts import densities_of, deviations_of, root_to_model
from ffccrf._downscaling.cells import Cells, read_cells
from ffccrf._downscaling.covariates import read_covariates, whiten
from ffccrf._downscaling.detail import fine_values
from ffccrf._downscaling.deviation import deviations
from ffccrf._downscaling.model import fit_model
from ffccrf._downscaling.places import measure_places, read_axes
from ffccrf._estimators.parameters import seed_of
from ffccrf._support.messages import warn_user
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Column, Floats, Seed
from ffccrf._table.positions import read_positions
from ffccrf._table.table import Table
from ffccrf._table.text import warn_of_text


class _Options(TypedDict, total=False):
    coordinates: Sequence[Column] | None
    aggregate: Literal["mean", "sum"]
    weights: ArrayLike | None
    random_state: Seed
    verbose: int


@overload
def downscale(
    X: Any,
    cells: ArrayLike,
    values: Any,
    *,
    return_std: Literal[False] = False,
    **options: Unpack[_Options],
) -> Floats: ...


@overload
def downscale(
    X: Any,
    cells: ArrayLike,
    values: Any,
    *,
    return_std: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Floats, Floats]: ...


def downscale(
    X: Any,
    cells: ArrayLike,
    values: Any,
    *,
    coordinates: Sequence[Column] | None = None,
    aggregate: Literal["mean", "sum"] = "mean",
    weights: ArrayLike | None = None,
    return_std: bool = False,
    random_state: Seed = None,
    verbose: int = 0,
) -> Any:
    """Spread the values of coarse cells over their fine rows, and keep each cell's value exactly.

    The fine values are a Gaussian field over position and covariates, conditioned on the cells'
    values. How much each covariate and each scale matters is learned from those values alone.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        The fine rows, such as pixels or houses. Every column that is not a coordinate is a
        covariate. It may have gaps, text and dates, or no covariate at all.
    cells : array-like of shape (n_rows,)
        The id of each row's cell. Cells may have any shapes and sizes.
    values : mapping, Series or array-like
        Each cell's value by its id, or an array that the ids index. A cell whose value is NaN is
        filled from the others.
    coordinates : sequence of str or int, optional
        The columns of position and time, at most four. The first two numeric ones are the plane,
        and share a unit. By default, a GeoDataFrame's geometry.
    aggregate : {"mean", "sum"}, default="mean"
        Whether a cell's value is the mean of its rows or their sum. If no sum is negative, no row
        is.
    weights : array-like of shape (n_rows,), optional
        Each row's area or population. A cell's mean is weighted by them. A cell's sum stays the
        plain sum of its rows, each of which is its weight times a modelled density.
    return_std : bool, default=False
        Whether to return standard deviations too. No fine value is known to calibrate them by, so
        take them as a guide.
    random_state : int or RandomState, optional
        Seeds the draws behind the standard deviations. The fine values do not depend on it.
    verbose : int, default=0
        Whether to show progress bars.

    Returns
    -------
    fine : ndarray of shape (n_rows,)
        A value for each row.
    std : ndarray of shape (n_rows,)
        Only if `return_std` is true.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf import downscale
    >>> row, column = np.indices((40, 40)).reshape(2, -1)
    >>> height = np.random.default_rng(0).normal(size=1600)
    >>> truth = np.sin(row / 8) - 0.6 * height
    >>> cells = row // 5 * 8 + column // 5
    >>> means = np.bincount(cells, truth) / 25
    >>> fine = downscale(np.column_stack([row, column, height]), cells, means, coordinates=[0, 1])
    >>> np.allclose(np.bincount(cells, fine) / 25, means)
    True
    >>> print(f"{np.std(means[cells] - truth):.1f} {np.std(fine - truth):.1f}")
    0.6 0.1
    """
    if not (isinstance(aggregate, str) and aggregate in ("mean", "sum")):
        raise ValueError(f"aggregate={aggregate!r} is not understood. Pass 'mean' or 'sum'.")
    table, is_sum, seed = Table(X), aggregate == "sum", seed_of(random_state)
    positions = read_positions(table, coordinates)
    axes = read_axes(table, positions)
    given, row_weights = read_cells(table, cells, values, weights, is_sum)
    assert positions is not None
    warn_of_text(table, None, is_encoded=True)
    columns = read_covariates(table, positions)

    ordered, order = given.reordered([*np.hstack(axes).T])
    axes, columns = ([values[order] for values in arrays] for arrays in (axes, columns))
    in_order = _downscale(ordered, axes, columns, is_sum, seed if return_std else None, verbose)
    results = np.empty(in_order.shape)
    results[:, order] = in_order
    if is_sum:
        results *= row_weights
    return tuple(results) if return_std else results[0]


def _downscale(
    cells: Cells,
    axes: list[Floats],
    columns: list[Floats],
    is_sum: bool,
    seed: int | None,
    verbose: int,
) -> Floats:
    """Return the fine values and, given a `seed` for the draws, their deviations below them."""
    known = cells.means[cells.known]
    if np.ptp(known) <= 1e-14 * np.abs(known).max():
        if seed is not None and len(known) == 1:
            warn_user("One cell says nothing of how values vary, so the deviations are given as 0.")
        return np.outer([known[0]] if seed is None else [known[0], 0], np.ones(len(cells.codes)))

    is_amount = is_sum and known.min() >= 0
    root = root_to_model(known) if is_amount else 1
    modelled = cells.means ** (1 / root)
    level, scale = np.nanmean(modelled), np.ptp(modelled[cells.known])
    scale *= np.nanstd((modelled - level) / scale)  # in two steps, or the squares may overflow
    standard, runner = replace(cells, means=(modelled - level) / scale), Runner(verbose=verbose)

    places = measure_places(axes, standard)
    model = fit_model(standard, places, whiten(columns, standard, places), runner)
    solution = model.posterior.solve(standard.means[standard.known])
    fine, damped = fine_values(model, solution, standard, places)
    fine = level + scale * fine
    if is_amount:
        fine = densities_of(fine, root, cells, places)
    else:
        fine += cells.to_rows(cells.shortfall(fine))
    if seed is None:
        return fine[None]
    std = scale * deviations(model, solution, damped, standard, places, seed, runner)
    return np.array([fine, deviations_of(fine, std, root, cells) if is_amount else std])
