"""What ``estimators=None`` means: three models of the columns, and kriging if rows have a place."""

from dataclasses import replace
from typing import Any

import numpy as np

from ffccrf._base_models.blend import fit_blend
from ffccrf._base_models.defaults import KINDS, DefaultModel, DefaultRecipe
from ffccrf._base_models.encoder import encoded_columns, table_encoder
from ffccrf._base_models.fold_plans import few_folds
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.inputs import Splits, TrainingTable, fold_plan
from ffccrf._estimators.parameters import Options, named_parts
from ffccrf._graph.rows import Rows
from ffccrf._learning.trials import shares_groups
from ffccrf._position.choice import FoundPosition, find_position
from ffccrf._position.nearby_gain import Labels
from ffccrf._position.neighbours import PositionAxes
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Floats

# With less of the blend, kriging changes the squared error by under a thousandth.
_LEAST_KRIGING_WEIGHT = 0.02
# Trees put steps into a map, so their gain must show this many standard errors.
_LEAST_T_OF_TREES = 1.0
# Two columns that were only taken for a map may hold true steps. Trees then save most of the error.
_LEAST_SHARE_ON_A_MAP = 0.25


def default_names(options: Options, data: TrainingTable) -> list[str]:
    """Return a name for each kind of model that no column or kernel has."""
    taken, names = {*data.table.names, *dict(named_parts(options.kernels))}, []
    for name in KINDS:
        while name in taken:
            name += "_model"
        names.append(name)
    return names


def fit_defaults(
    options: Options, data: TrainingTable, splits: Splits
) -> tuple[list[tuple[str, Any]], list[BasePrediction], set[str]]:
    """Return the models, their out-of-fold predictions, and the names of any to get no weight."""
    table, position = data.table, data.schema.group_position
    names = encoded_columns(table, position)
    recipe = DefaultRecipe(*table_encoder(table, position), None, data.seed, tuple(names))
    plan = fold_plan(options, splits)
    fitter = recipe.fitter(table.native(without=position), data.y, plan, y_std=data.y_std)
    held_out = [fitter.held_out(kind) for kind in KINDS[:2]]
    if (found := _position(options, data, splits, held_out)) is not None:
        among_encoded = tuple(names.index(table.name(j)) for j in found.axes.columns)
        recipe = replace(recipe, axes=replace(found.axes, columns=among_encoded))
        reader = fitter.reader.along(recipe.axes)
        rows = reader.placed(fitter.rows, data.groups).weighed(found.gain.errors, found.gain.rows)
        fitter = fitter.placed(reader, rows)
    held_out += [fitter.held_out(kind) for kind in KINDS[2 : 3 if found is None else 4]]

    unweighted: tuple[str, ...] = ()
    if recipe.axes is not None:
        unweighted = _unweighted(recipe.axes, data, splits, held_out)
        # A position may serve the trees although kriging along it adds nothing.
        is_idle = not unweighted and fit_blend(held_out, data.y)[-1] < _LEAST_KRIGING_WEIGHT
        if is_idle and data.schema.positions is None:
            held_out.pop()
    named = dict(zip(KINDS[: len(held_out)], default_names(options, data), strict=False))
    models = [
        (name, DefaultModel(kind, recipe).fitted_by(fitter, position is not None))
        for kind, name in named.items()
    ]
    return models, held_out, {named[kind] for kind in unweighted}


def _position(
    options: Options, data: TrainingTable, splits: Splits, plain: list[BasePrediction]
) -> FoundPosition | None:
    """Look for a position, unless a new row will have no labels nearby."""
    graph, folds = Rows(len(data.y), data.groups), few_folds(splits.folds, len(data.y))
    if options.neighbors == "batch" or not any(shares_groups(graph, fold) for fold in folds):
        return None
    trees, linear = plain
    labels = Labels(slice(None), data.y, [linear.values, trees.values], data.groups, folds)
    return find_position(data.table, data.schema, labels, data.seed)


def _unweighted(
    axes: PositionAxes,
    data: TrainingTable,
    splits: Splits,
    held_out: list[BasePrediction],
) -> tuple[str, ...]:
    """Return the kinds of model that would put steps into a map, and gain too little for that."""
    _, linear, _, kriging = held_out
    table, names = data.table, encoded_columns(data.table, data.schema.group_position)
    others = (table.position(name, "X") for j, name in enumerate(names) if j not in axes.columns)
    is_map = axes.n_space == 2 and all(table.kind(j) == "time" for j in others)
    if is_map and data.schema.positions is not None:
        return KINDS[:3]
    # Columns that were searched for pass for a map only if they share a unit.
    is_map = is_map and axes.scales[0] == axes.scales[1]
    smooth = _squared_errors([kriging] if is_map else [linear, kriging], data.y)
    gains = (smooth - _squared_errors(held_out, data.y)) / (smooth.mean() or 1.0)
    is_enough = not is_map or gains.mean() > _LEAST_SHARE_ON_A_MAP
    if is_enough and is_significant(gains, _LEAST_T_OF_TREES, splits.sets):
        return ()
    return KINDS[:3] if is_map else ("trees", "boosted_linear")


def _squared_errors(predictions: list[BasePrediction], y: Floats) -> Floats:
    """Return the squared errors of the best blend, as shares of the square of y's range."""
    blend = fit_blend(predictions, y) @ np.array([each.values for each in predictions])
    return ((blend - y) / (np.ptp(y) or 1.0)) ** 2
