"""The first stages of any ``fit``: the table with its groups, the given kernels, and the folds."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.rows import BaseRows, FoldPlan
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import Options, runner_of, searches, seed_of
from ffccrf._filters import BACKENDS
from ffccrf._kernels.checks import resolve_kernel
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._kernels.gaussian_kernel import learns_bandwidth
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.folds import keep_together, make_folds, shuffles_rows
from ffccrf._table.repeats import Repeats, find_repeats
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table
from ffccrf._table.targets import read_fold_groups
from ffccrf._table.text import warn_of_text


@dataclass(frozen=True)
class TrainingTable:
    table: Table
    y: NDArray[Any]
    schema: Schema
    groups: Indices | None
    seed: int
    # What ``fit`` was given beside X and y: groups for the folds, and y's measurement errors.
    fold_groups: Indices | None = None
    y_std: Floats | None = None
    # The groups as they were given, whose order a splitter may go by.
    fold_labels: NDArray[Any] | None = None

    def base_rows(self, **labels: Any) -> BaseRows:
        """Return the rows as base models get them, with the classes or the transform of y."""
        position = self.schema.group_position
        return BaseRows(self.table, position, self.groups, self.y, self.y_std, **labels)


class Splits(NamedTuple):
    folds: list[Fold]
    # One of each set of repeated rows. Copies predict each other perfectly, which would shrink
    # every bandwidth to nothing.
    distinct: Indices | slice
    # Whether the folds are plain shuffled rows, so that leave-one-out may stand in for them.
    shuffled: bool = False
    # Each row's set, if the folds keep sets together: groups, copies, or the visits to a site.
    sets: Indices | None = None


def read_training_table(
    options: Options,
    table: Table,
    y: NDArray[Any],
    fold_groups: Any = None,
    y_std: Floats | None = None,
) -> TrainingTable:
    is_encoded = options.estimators is None
    schema, groups = Schema.of(table, options.group_column, options.coordinates, is_encoded)
    if is_encoded or searches(options):
        warn_of_text(table, schema.group_position, is_encoded)
    labels, codes = (None, None) if fold_groups is None else read_fold_groups(fold_groups, table)
    seed = seed_of(options.random_state)
    return TrainingTable(table, y, schema, groups, seed, codes, y_std, labels)


def check_given_kernels(options: Options, data: TrainingTable, base_names: list[str]) -> KernelSet:
    """Check the user's kernels, before the base models take their time."""
    coordinates = Coordinates.before_base_models(data.table, base_names, data.schema.group_position)
    backend, listed = BACKENDS[options.backend], () if searches(options) else options.kernels
    named = [(name, resolve_kernel(name, kernel, coordinates, backend)) for name, kernel in listed]
    return KernelSet(named, options.backend)


def split_rows(
    options: Options,
    data: TrainingTable,
    given: KernelSet,
    holds_out: bool,
    *,
    stratify: bool = False,
) -> Splits:
    """Make folds if the model `holds_out` rows, or if the search or a base model needs them."""
    only_reads = options.estimators is not None and all(
        model.is_measurement for model in adapters_of(options.estimators)
    )
    learns = any(learns_bandwidth(kernel) for _, kernel in given.named)
    respects_groups = learns and data.fold_groups is not None
    needs_folds = holds_out or searches(options) or not only_reads or respects_groups
    repeats = find_repeats(data.table, data.y) if needs_folds or learns else None
    if not needs_folds:
        return Splits([], _distinct_rows(repeats, data.groups is None))
    cv, repeated = options.cv, None if repeats is None else repeats.sets
    is_count = isinstance(cv, Integral)
    sets = _sets_to_shuffle(cv, data, repeated) if is_count else None
    folds = make_folds(
        cv,
        data.table,
        data.y,
        data.schema.group_position,
        data.groups,
        data.seed,
        sets,
        fold_groups=data.fold_labels,
        stratify=stratify,
    )
    if not is_count:
        candidates = (data.fold_groups, data.groups, repeated)
        sets = next((s for s in candidates if s is not None and keep_together(folds, s)), None)
    # Visits do inform each other where the folds part them, or hold out whole graphs.
    distinct = _distinct_rows(repeats, sets is not None and sets is not data.groups)
    return Splits(folds, distinct, sets is None and (is_count or shuffles_rows(cv)), sets)


def fold_plan(options: Options, splits: Splits) -> FoldPlan:
    return FoldPlan(splits.folds, splits.shuffled, runner_of(options))


def _sets_to_shuffle(n_folds: int, data: TrainingTable, repeated: Indices | None) -> Indices | None:
    # With metadata routing, these may be the few groups that an outer splitter has left. Each
    # fold must still leave the two rows that a model needs at the least.
    given = data.fold_groups
    if given is not None and len(given) - np.bincount(given).max() >= 2:
        return given
    if data.groups is not None and data.groups.max() + 1 >= n_folds:
        return data.groups
    return repeated


def _distinct_rows(repeats: Repeats | None, sites_are_new: bool) -> Indices | slice:
    if repeats is not None and (repeats.are_copies or sites_are_new):
        return repeats.first_rows
    return slice(None)
