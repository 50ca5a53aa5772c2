"""The classifier's own parameters, and their checks."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from ffccrf._estimators.inputs import Splits, TrainingTable
from ffccrf._estimators.parameters import (
    Options,
    check_choice,
    check_parts,
    check_shared,
    searches,
)
from ffccrf._table.table import Table

# No part may bear these names.
RESERVED_NAMES = (
    *("estimators", "kernels", "group_column", "coordinates", "neighbors", "objective"),
    *("compatibility", "unlabeled", "n_steps", "optimizer", "backend", "cv", "alpha_init"),
    *("beta_init", "tol", "max_iter", "n_jobs", "random_state", "verbose"),
)


class ClassificationOptions(Options, Protocol):
    objective: Any
    compatibility: Any
    unlabeled: Any
    n_steps: int
    optimizer: Any
    alpha_init: Any
    beta_init: Any


def check_values(options: ClassificationOptions) -> None:
    check_shared(options)
    objectives = ("auto", "pseudo_likelihood", "likelihood", "predictive")
    check_choice("objective", options.objective, objectives)
    check_choice("compatibility", options.compatibility, ("potts", "learned"))
    check_choice("optimizer", options.optimizer, ("auto", None))
    check_scalar(options.n_steps, "n_steps", Integral, min_val=1)
    if not isinstance(options.unlabeled, Hashable):
        raise ValueError(
            f"unlabeled={options.unlabeled!r} is no label. Give the one value that marks a row "
            "without a label, such as -1."
        )


def check_lists(options: ClassificationOptions, table: Table, classes: NDArray[Any]) -> None:
    check_parts(options, table, classes, RESERVED_NAMES)
    if searches(options) and np.ndim(options.beta_init):
        raise ValueError("kernels='auto' has no fixed list. Give beta_init as one number.")
    for name, kernel in () if searches(options) else options.kernels:
        if getattr(kernel, "order", 1) != 1:
            raise ValueError(
                f"Kernel {name!r} has order={kernel.order!r}, but classes have no curvature. Use "
                "order=1, with a wider bandwidth for smoother borders."
            )


def objective_of(options: ClassificationOptions, data: TrainingTable, splits: Splits) -> str:
    """Resolve "auto": pseudo-likelihood if a new row will be amid labels, as an old one is."""
    if options.objective != "auto":
        return options.objective
    joins_unlabelled = options.neighbors == "all" and (data.y < 0).any()
    is_amid_labels = options.neighbors != "batch" and splits.shuffled and not joins_unlabelled
    return "pseudo_likelihood" if is_amid_labels else "predictive"
