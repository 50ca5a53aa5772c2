"""The first stages of any ``fit``: the table with its groups, the given kernels, and the folds."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ffccrf._base_models.readers import ColumnReader
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import Options, searches, seed_of
from ffccrf._filters import BACKENDS
from ffccrf._kernels.checks import resolve_kernel
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._kernels.gaussian_kernel import learns_bandwidth
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.folds import keep_together, make_folds, shuffles_rows
from ffccrf._table.repeats import find_repeats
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
        isinstance(model, ColumnReader) for _, model in options.estimators
    )
    needs_folds = holds_out or searches(options) or not only_reads
    learns = any(learns_bandwidth(kernel) for _, kernel in given.named)
    if not (needs_folds or learns):
        return Splits([], slice(None))
    cv, repeats, given_sets = (
        options.cv,
        find_repeats(data.table, data.y),
        _given_sets(options, data),
    )
    found_sets = None if repeats is None else repeats.sets
    sets = found_sets if given_sets is None else given_sets
    folds = []
    if needs_folds:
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
    if not isinstance(cv, Integral):
        candidates = (data.fold_groups, data.groups, found_sets) if folds else ()
        sets = next((s for s in candidates if s is not None and keep_together(folds, s)), None)
    # Visits do inform each other where the folds part them, or hold out whole graphs.
    parts_visits = sets is None or sets is data.groups
    thins = repeats is not None and (repeats.are_copies or not parts_visits)
    distinct = repeats.first_rows if repeats is not None and thins else slice(None)
    if not folds:
        return Splits([], distinct)
    shuffled = sets is None and (isinstance(cv, Integral) or shuffles_rows(cv))
    return Splits(folds, distinct, shuffled, sets)


def _given_sets(options: Options, data: TrainingTable) -> Indices | None:
    """Return the user's groups, if an integer `cv` can split by them."""
    # With metadata routing, these may be the few that an outer splitter has left. Each fold must
    # still leave the two rows that a model needs at the least.
    groups = data.fold_groups
    if groups is not None and len(groups) - np.bincount(groups).max() >= 2:
        return groups
    groups = data.groups
    has_enough = groups is not None and isinstance(options.cv, Integral)
    return groups if has_enough and np.max(groups) + 1 >= options.cv else None
