"""The classifier's base models, and the columns that kernels may use beside those of X."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.default_classifiers import default_classifiers
from ffccrf._base_models.fitting import fit_base_models
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._discrete.nodes import ClassNodes
from ffccrf._estimators.classification.base_checks import (
    hidden_classes,
    teaching,
    warn_of_hidden,
    warn_of_order,
)
from ffccrf._estimators.classification.components import NAMES, PrincipalComponents
from ffccrf._estimators.classification.fitted import ClassBlend
from ffccrf._estimators.inputs import Splits, TrainingTable, fold_plan
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import Options, named_parts, searches
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._support.types import Column, Floats, Indices

Named = list[tuple[str, Any]]
# Classes with less than this share of the labels hardly move the weights or the calibration.
_MANY_HIDDEN = 0.1


@dataclass(frozen=True)
class ClassBases:
    """The fitted base models, and their out-of-fold probabilities for the training rows."""

    data: TrainingTable
    splits: Splits
    classes: NDArray[Any]
    models: list[Adapter]
    predictions: list[BasePrediction]
    blend: ClassBlend
    components: dict[str, Floats]

    @property
    def estimators(self) -> Named:
        return [(model.name, model.model) for model in self.models]

    @property
    def learns(self) -> bool:
        return not all(model.is_fitted for model in self.models)

    @cached_property
    def coordinates(self) -> Coordinates:
        extra = {**self.components, **as_columns(self.estimators, self.predictions)}
        return Coordinates(self.data.table, extra, self.data.schema.group_position)

    def nodes(self, kernels: KernelSet) -> tuple[ClassNodes, dict[Column, Floats]]:
        """Return the training rows under some kernels, and the columns that those read."""
        values = self.coordinates.read(kernels.named)
        rows = kernels.rows(values, len(self.data.y), self.data.groups)
        return self.blend.nodes(rows, self.predictions, self.data.y), values

    def taught_by(self, taught: Indices, rows: Indices) -> "ClassBases":
        """Predict some `rows` anew, with models that see only the labels of the `taught` ones."""
        base_rows, predictions = self.data.base_rows(classes=self.classes), []
        for model, prediction in zip(self.models, self.predictions, strict=True):
            values = prediction.values.copy()
            if not model.is_fitted:
                values[rows] = model.predict_fold(base_rows, (taught, rows)).values
            predictions.append(BasePrediction.of(values))
        return replace(self, predictions=predictions)


def listed_models(options: Options, data: TrainingTable, sees_position: bool = True) -> Named:
    if options.estimators is not None:
        return list(options.estimators)
    table, schema = data.table, data.schema
    positions = () if schema.positions is None else schema.positions.columns
    models = default_classifiers(
        table, data.y, schema.group_position, positions, data.seed, sees_position
    )
    taken = [*table.names, *dict(named_parts(options.kernels))]
    return [(_free(name, taken), model) for name, model in models]


def fit_bases(
    options: Options,
    data: TrainingTable,
    splits: Splits,
    classes: NDArray[Any],
    listed: Named,
    components: PrincipalComponents | None,
) -> ClassBases:
    rows, plan = data.base_rows(classes=classes), fold_plan(options, splits)
    if not all(model.is_fitted for model in adapters_of(listed)):
        hidden = hidden_classes(plan.folds, data.y, len(classes))
        plan = plan._replace(folds=teaching(plan.folds, data.y, hidden))
        if np.mean(hidden[data.y[data.y >= 0]]) > _MANY_HIDDEN:
            warn_of_hidden(classes[hidden])
            # The position tells one patch from another, and no fold can show that this misleads.
            listed = listed_models(options, data, sees_position=False)
    models, predictions = fit_base_models(adapters_of(listed), rows, plan)
    for model, prediction in zip(models, predictions, strict=True):
        warn_of_order(model, prediction, data.y, classes)
    values = {} if components is None else components.read(data.table)
    blend = ClassBlend.of(data.y, predictions)
    return ClassBases(data, splits, classes, models, predictions, blend, values)


def fit_components(
    options: Options, data: TrainingTable, listed: Named
) -> PrincipalComponents | None:
    """Return the components of the columns that are no position and no probability, if needed."""
    table, positions = data.table, data.schema.positions
    names = [_free(name, [*table.names, *dict(listed)]) for name in NAMES]
    if not (searches(options) or _given_columns(options) & {*names}):
        return None
    without = {data.schema.group_position}
    without |= {table.position(c, "coordinates") for c in (positions.columns if positions else ())}
    without |= {table.position(c, m.name) for m in adapters_of(listed) for c in m.columns}
    return PrincipalComponents.of(table, without, names)


def column_names(
    options: Options, listed: Named, components: PrincipalComponents | None, n_classes: int
) -> list[str]:
    """Return the names that kernels may use beside those of X."""
    names = [name for name, _ in listed]
    if n_classes > 2 and (wanted := _given_columns(options) & {*names}):
        raise ValueError(
            f"A kernel asks for base model {wanted.pop()!r} as a column, but it has {n_classes} "
            f"probabilities. Use columns of X, or the principal components {list(NAMES)}."
        )
    return [*names, *(components.names if components else ())]


def as_columns(estimators: Named, predictions: list[BasePrediction]) -> dict[str, Floats]:
    """With two classes, a base model's name stands for the probability of the second."""
    pairs = zip(estimators, predictions, strict=True)
    return {name: p.values[:, 1] for (name, _), p in pairs if p.values.shape[1] == 2}


def _given_columns(options: Options) -> set[str]:
    listed = (getattr(kernel, "columns", None) for _, kernel in named_parts(options.kernels))
    columns = (c for each in listed for c in np.array(each, dtype=object, ndmin=1).tolist())
    return {column for column in columns if isinstance(column, str)}


def _free(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_model"
    return name
