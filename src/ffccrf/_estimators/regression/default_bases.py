"""What ``estimators=None`` means: three models of the columns, and kriging if rows have a place."""

from dataclasses import replace
from typing import Any

from ffccrf._base_models.blend import fit_blend
from ffccrf._base_models.defaults import KINDS, DefaultModel
from ffccrf._base_models.defaults.model import DefaultRecipe
from ffccrf._base_models.defaults.parts import PlainLinear
from ffccrf._base_models.defaults.reader import TableReader
from ffccrf._base_models.defaults.together import Fitter
from ffccrf._base_models.encoder import encoded_columns, table_encoder
from ffccrf._base_models.fold_plans import covering, few_folds
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.inputs import Splits, TrainingTable
from ffccrf._estimators.parameters import Options, named_parts, runner_of
from ffccrf._graph.rows import Rows
from ffccrf._learning.trials import shares_groups
from ffccrf._position.choice import find_position
from ffccrf._position.nearby_gain import Labels
from ffccrf._position.neighbours import PositionAxes

# With less of the blend, kriging changes the squared error by under a thousandth.
_LEAST_KRIGING_WEIGHT = 0.02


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
    encoder, is_category = table_encoder(table, position)
    reader, rows = TableReader.fit(encoder, is_category, table.native(without=position))
    fitter = Fitter(covering(splits.folds, table.n_rows), data.seed, runner_of(options))
    rows = fitter.weighed(
        rows._replace(y=data.y, noise=None if data.y_std is None else data.y_std**2)
    )
    trees, linear = fitter.trees(rows), fitter.linear(rows)

    few, found = few_folds(splits.folds, table.n_rows), None
    graph = Rows(table.n_rows, data.groups)
    # A new graph has no labels.
    if options.neighbors != "batch" and any(shares_groups(graph, fold) for fold in few):
        baselines = [linear.held_out.values, trees.held_out.values]
        labels = Labels(slice(None), data.y, baselines, data.groups, few)
        found = find_position(table, data.schema, labels, data.seed)
    if found is None:
        assert isinstance(linear.part, PlainLinear)
        fitted = [trees, linear, fitter.boosted_linear(rows, linear.part)]
    else:
        reader = reader.along(_among_encoded(found.axes, data))
        rows = reader.placed(rows, data.groups).weighed(found.gain.errors, found.gain.rows)
        fitted = [
            trees,
            linear,
            *fitter.near_labels(rows, reader, None if splits.shuffled else few),
        ]
        # A position may serve the trees although kriging along it adds nothing.
        blend = fit_blend([held_out for _, held_out in fitted], data.y)
        if data.schema.positions is None and blend[-1] < _LEAST_KRIGING_WEIGHT:
            fitted.pop()

    recipe = DefaultRecipe(encoder, is_category, reader.axes, data.seed)
    models = [
        (name, DefaultModel(kind, recipe).holding(reader, part, position is not None))
        for name, kind, (part, _) in zip(default_names(options, data), KINDS, fitted, strict=False)
    ]
    return models, [held_out for _, held_out in fitted], set()


def _among_encoded(axes: PositionAxes, data: TrainingTable) -> PositionAxes:
    encoded = encoded_columns(data.table, data.schema.group_position)
    return replace(axes, columns=tuple(encoded.index(data.table.name(j)) for j in axes.columns))
