"""The regressor's ``fit``, as a row of stages. Each takes values and returns values."""

from typing import Any, NamedTuple

from ffccrf._estimators.inputs import (
    check_given_kernels,
    read_training_table,
    split_rows,
)
from ffccrf._estimators.kernel_choice import choose_kernels
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import searches
from ffccrf._estimators.regression.bases import base_names, fit_bases, found_positions
from ffccrf._estimators.regression.calibrating import calibrate
from ffccrf._estimators.regression.candidates import Bases, CandidateField, learn_field
from ffccrf._estimators.regression.collapse import cost_of_collapse
from ffccrf._estimators.regression.fitted import FittedRegression, LabelScale
from ffccrf._estimators.regression.messages import warn_of_coupling, warn_of_learning
from ffccrf._estimators.regression.novelty import Novelty
from ffccrf._estimators.regression.settings import RegressionOptions, learning_setting
from ffccrf._estimators.regression.training_rows import TrainingRows
from ffccrf._estimators.regression.transform import LabelTransform, transformed_predictions
from ffccrf._estimators.regression.validation import validated
from ffccrf._gaussian.scorer import scorers_of
from ffccrf._gaussian.weights import Learned
from ffccrf._kernels.checks import warn_of_bandwidth
from ffccrf._support.types import Floats
from ffccrf._table.table import Table


class Trained(NamedTuple):
    estimators: list[tuple[str, Any]]
    fitted: FittedRegression
    learned: Learned


def train(
    options: RegressionOptions, table: Table, y: Floats, groups: Any, y_std: Floats | None
) -> Trained:
    transform, y, y_std = _on_modelled_scale(options.transformer, y, y_std)
    data = read_training_table(options, table, y, groups, y_std)
    given = check_given_kernels(options, data, base_names(options, data))
    holds_out = options.variance == "calibrated" or learning_setting(options, 0).needs_folds
    splits = split_rows(options, data, given, holds_out)
    estimators, predictions = fit_bases(options, data, splits)
    predictions = transformed_predictions(transform, estimators, predictions)
    bases = Bases(
        data, splits.folds, estimators, predictions, LabelScale.of(data.y, predictions, data.y_std)
    )
    scorers = scorers_of(bases.nodes(KernelSet([], given.backend))[0].take(splits.distinct))
    kernels = choose_kernels(
        options, data, given, bases.coordinates, splits, scorers, found_positions(estimators)
    )
    field = learn_field(options, bases, kernels)
    if searches(options):
        field = validated(options, bases, field, splits.shuffled)
    _warn(options, bases, given, field)
    return Trained(bases.estimators, _finish(options, bases, field, transform), field.learned)


def _on_modelled_scale(
    transformer: Any, y: Floats, y_std: Floats | None
) -> tuple[LabelTransform | None, Floats, Floats | None]:
    if transformer is None:
        return None, y, y_std
    transform = LabelTransform.fit(transformer, y)
    modelled = transform.checked(y, "y")
    return transform, modelled, None if y_std is None else transform.of_errors(y, y_std)


def _warn(
    options: RegressionOptions, bases: Bases, given: KernelSet, field: CandidateField
) -> None:
    degrees = field.learned.mean_diagonals[len(bases.estimators) :] / 2
    for (name, kernel), degree in zip(given.named, degrees, strict=False):
        warn_of_bandwidth(name, kernel, degree, bases.coordinates, field.values, bases.data.groups)
    warn_of_learning(field.learned, options)
    if (ratio := cost_of_collapse(options, bases, field)) is not None:
        warn_of_coupling(ratio)


def _finish(
    options: RegressionOptions,
    bases: Bases,
    field: CandidateField,
    transform: LabelTransform | None,
) -> FittedRegression:
    calibrates = options.variance == "calibrated"
    calibration, novelty = calibrate(options, bases, field) if calibrates else (None, Novelty())
    keeps_rows = options.neighbors != "batch" and field.kernels.named
    return FittedRegression(
        bases.data.schema,
        bases.label_scale,
        field.kernels,
        bases.data.seed,
        calibration,
        TrainingRows.of(field.nodes, field.values) if keeps_rows else None,
        novelty,
        transform,
        len(bases.data.y),
    )
