"""The arrays that come beside X, one value a row."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats, Indices
from ffccrf._table.columns import parse_array, unmasked
from ffccrf._table.extents import extent_of
from ffccrf._table.table import Table


def aligned(values: Any, table: Table, name: str) -> Any:
    """Return `values` with any mask as gaps; warn if their pandas index disagrees with X's.

    Rows are matched by position all the same: ``Series(array)`` beside a shuffled frame has the
    same labels in another order, and is right as it stands.
    """
    own, other = table.index, getattr(values, "index", ())
    comparable = own is not None and hasattr(other, "equals") and len(other) == len(own)
    if comparable and not own.equals(other) and _labels_disagree(own, other):
        warn_user(
            f"The index of {name} disagrees with that of X, and rows are matched by position. "
            f"Pass {name}.loc[X.index] to match them by label, or {name}.to_numpy() if the order "
            "is right."
        )
    return unmasked(values)


def _labels_disagree(own: Any, other: Any) -> bool:
    shared = own.to_flat_index().isin(other.to_flat_index())
    # An index that merely counts the rows shares some labels with any other, by chance.
    counts = any(np.array_equal(index, np.arange(len(own))) for index in (own, other))
    return bool(shared.all() if counts else shared.any())


def read_target(
    y: Any, table: Table, name: Literal["y", "y_known"], *, has_y_known: bool = True
) -> Floats:
    """Return `y`, which must be complete, or `y_known`, which has NaN where it is unknown."""
    n_rows = table.n_rows
    values = _numbers(aligned(y, table, name), name)
    refuse_several_outputs(values, n_rows, name, "value")
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {n_rows} rows. Pass one value a row"
            + (", with NaN where it is unknown." if name == "y_known" else ".")
        )
    if np.isinf(values).any():
        remedy = "Mark an unknown value with NaN." if name == "y_known" else "Drop those rows."
        raise ValueError(f"{name} contains infinity. {remedy}")
    _refuse_huge(values, name)
    if name == "y" and np.isnan(values).any():
        gaps = "; to fill gaps, pass all rows to predict with y_known=y" if has_y_known else ""
        raise ValueError(f"y contains NaN. Fit on the rows that have a label{gaps}.")
    if name == "y_known":
        extent_of(values, name)
    return column_or_1d(values, warn=name == "y")


def refuse_several_outputs(values: NDArray[Any], n_rows: int, name: str, cell: str) -> None:
    if values.ndim == 2 and len(values) == n_rows and values.shape[1] > 1:
        raise ValueError(
            f"{name} has shape {values.shape}, but only one output is supported. Pass one {cell} a "
            "row, and fit a model for each column, as scikit-learn's multioutput module does."
        )


def read_errors(y_std: Any, table: Table) -> Floats | None:
    """Return each label's measurement error, or None if there is none."""
    if y_std is None:
        return None
    values = _numbers(aligned(y_std, table, "y_std"), "y_std")
    if values.shape not in ((), (table.n_rows,), (table.n_rows, 1)):
        raise ValueError(
            f"y_std has shape {values.shape}, but X has {table.n_rows} rows. Pass one value a row."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            "y_std has a value that is negative, missing or infinite. Give standard deviations in "
            "the units of y, with 0 for an exact label."
        )
    _refuse_huge(values, "y_std")
    return np.broadcast_to(values.ravel(), table.n_rows).copy() if values.any() else None


def read_fold_groups(groups: Any, table: Table) -> tuple[NDArray[Any], Indices]:
    """Return the `groups` of ``fit`` as labels, which a splitter may sort, and as codes."""
    labels = np.asarray(aligned(groups, table, "groups"))
    if labels.shape not in ((table.n_rows,), (table.n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but X has {table.n_rows} rows. Pass one label a "
            "row, such as X['station']."
        )
    codes = Table(labels.reshape(-1, 1), ["groups"]).factorize(0, "fit")[0]
    if codes.min() < 0:
        raise ValueError(
            "groups has missing values. Give those rows a label: a shared one keeps them in one "
            "fold, and one each lets them part."
        )
    return labels.ravel(), codes


def _refuse_huge(values: Floats, name: str) -> None:
    if (np.abs(values) > 1e100).any():
        raise ValueError(f"{name} has values beyond 1e100, whose squares overflow. Rescale it.")


def _numbers(values: Any, name: str) -> Floats:
    try:
        return check_array(
            values,
            dtype=np.float64,
            ensure_2d=False,
            allow_nd=True,
            ensure_all_finite=False,
            ensure_min_samples=0,
            input_name=name,
        )
    except (TypeError, ValueError) as error:
        cells = np.asarray(values, dtype=object)
        parsed = parse_array(cells.ravel())
        if parsed.kind == "number" and parsed.values is not None and "Complex" not in str(error):
            return parsed.values.reshape(cells.shape)  # objects, with pandas' NA in the gaps
        remedy = "; to predict classes, use FFCCRFClassifier" if name == "y" else ""
        raise ValueError(
            f"{name} must hold numbers, not text or other objects ({str(error).splitlines()[0]}). "
            f"Convert it, as with pandas.to_numeric({name}, errors='coerce'){remedy}."
        ) from None
