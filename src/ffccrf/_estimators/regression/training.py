"""The regressor's ``fit``, as a row of stages. Each takes values and returns values."""

from dataclasses import replace
from typing import Any, NamedTuple

from ffccrf._estimators.inputs import (
    check_given_kernels,
    read_training_table,
    split_rows,
)
from ffccrf._estimators.kernel_choice import choose_kernels
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import searches
from ffccrf._estimators.regression.back_transform import given_other_labels, matched_to_labels
from ffccrf._estimators.regression.bases import base_names, fit_bases
from ffccrf._estimators.regression.calibrating import calibrate
from ffccrf._estimators.regression.candidates import Bases, CandidateField, learn_field
from ffccrf._estimators.regression.collapse import cost_of_collapse
from ffccrf._estimators.regression.fitted import FittedRegression
from ffccrf._estimators.regression.idle_models import with_zero_weights, without_idle_models
from ffccrf._estimators.regression.messages import warn_of_coupling, warn_of_learning
from ffccrf._estimators.regression.noisy_labels import working_labels
from ffccrf._estimators.regression.settings import RegressionOptions, learning_setting
from ffccrf._estimators.regression.smoothing import Moments, smoothed
from ffccrf._estimators.regression.training_rows import TrainingRows
from ffccrf._estimators.regression.transform import LabelTransform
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
    smoothed: Moments | None


def train(
    options: RegressionOptions, table: Table, y: Floats, groups: Any, y_std: Floats | None
) -> Trained:
    transform, modelled, errors = _on_modelled_scale(options.transformer, y, y_std)
    data = read_training_table(options, table, modelled, groups, errors)
    given = check_given_kernels(options, data, base_names(options, data))
    holds_out = options.variance == "calibrated" or learning_setting(options, 0).needs_folds
    splits = split_rows(options, data, given, holds_out)
    rows = data.base_rows(transform=transform, given_y=y, given_y_std=y_std)
    listed, bases = fit_bases(options, data, rows, splits, given)
    typical_y_std = None
    if transform is not None and y_std is not None:
        modelled, errors, typical_y_std = working_labels(transform, y, y_std, bases.blend)
        listed, bases = fit_bases(
            options, data, replace(rows, y=modelled, y_std=errors), splits, given
        )
    scorers = scorers_of(bases.nodes(KernelSet([], given.backend))[0].take(splits.distinct))
    found = next((model.positions for model in listed if model.positions is not None), None)
    kernels = choose_kernels(options, bases.data, given, bases.coordinates, splits, scorers, found)
    field = learn_field(options, bases, kernels)
    if searches(options):
        field = validated(options, bases, field, splits.shuffled)
    _warn(options, bases, given, field)
    # Weights that the user fixed stay as they are.
    if options.optimizer is not None:
        bases, field = without_idle_models(bases, field)
    fitted = _finish(options, bases, field, transform, typical_y_std)
    return Trained(
        [(model.name, model.model) for model in listed],
        *with_zero_weights(listed, bases, fitted, field.learned),
        None if y_std is None else smoothed(options, bases, field, fitted.transform),
    )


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
    degrees = field.learned.mean_diagonals[len(bases.models) :] / 2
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
    typical_y_std: Floats | None,
) -> FittedRegression:
    calibrates = options.variance == "calibrated"
    calibration, held_out = calibrate(options, bases, field) if calibrates else (None, None)
    if transform is not None:
        forecasts = held_out or given_other_labels(bases, field)
        transform = matched_to_labels(transform, bases, typical_y_std, *forecasts)
    keeps_rows = options.neighbors != "batch" and field.kernels.named
    return FittedRegression(
        bases.data.schema,
        bases.label_scale,
        field.kernels,
        bases.data.seed,
        calibration,
        TrainingRows.of(field.nodes, field.values)._asdict() if keeps_rows else None,
        transform,
        len(bases.data.y),
        in_y_units=tuple(m.name for m in bases.models if transform and m.in_y_units),
    )
