"""The first stages of any ``fit``: the table with its groups, the given kernels, and the folds."""

from dataclasses import dataclass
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
from ffccrf._table.folds import make_folds
from ffccrf._table.repeats import first_copies
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table


@dataclass(frozen=True)
class TrainingTable:
    table: Table
    y: NDArray[Any]
    schema: Schema
    groups: Indices | None
    seed: int
    # What ``fit`` was given beside X and y: labels for the folds, and y's measurement errors.
    fold_groups: Any = None
    y_std: Floats | None = None


class Splits(NamedTuple):
    folds: list[Fold]
    # One of each set of repeated rows. Copies predict each other perfectly, which would shrink
    # every bandwidth to nothing.
    distinct: Indices | slice


def read_training_table(
    options: Options,
    table: Table,
    y: NDArray[Any],
    fold_groups: Any = None,
    y_std: Floats | None = None,
) -> TrainingTable:
    schema, groups = Schema.of(table, options.group_column)
    return TrainingTable(
        table, y, schema, groups, seed_of(options.random_state), fold_groups, y_std
    )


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
    copies = first_copies(data.table, data.y) if needs_folds or learns else None
    folds = []
    if needs_folds:
        position = data.schema.group_position
        folds = make_folds(
            options.cv,
            data.table,
            data.y,
            position,
            data.groups,
            data.seed,
            copies,
            stratify=stratify,
        )
    return Splits(folds, slice(None) if copies is None else np.unique(copies))
