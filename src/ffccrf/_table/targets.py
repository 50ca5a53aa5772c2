"""The arrays that come beside X, one value a row."""

from typing import Any, Literal

import numpy as np
from sklearn.utils import check_array, column_or_1d

from ffccrf._support.types import Floats
from ffccrf._table.columns import unmasked
from ffccrf._table.table import Table


def read_target(y: Any, table: Table, name: Literal["y", "y_known"]) -> Floats:
    """Return `y`, which must be complete, or `y_known`, which has NaN where it is unknown."""
    n_rows = table.n_rows
    values = check_array(
        unmasked(y), dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name=name
    )
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {n_rows} rows. Pass one value a row"
            + (", with NaN where it is unknown." if name == "y_known" else ".")
        )
    if np.isinf(values).any():
        remedy = "Mark an unknown value with NaN." if name == "y_known" else "Drop those rows."
        raise ValueError(f"{name} contains infinity. {remedy}")
    if (np.abs(values) > 1e100).any():
        raise ValueError(f"{name} has values beyond 1e100, whose squares overflow. Rescale it.")
    if name == "y" and np.isnan(values).any():
        raise ValueError(
            "y contains NaN. Fit on the rows that have a label; to fill gaps, pass all rows to "
            "predict with y_known=y."
        )
    return column_or_1d(values, warn=name == "y")


def read_errors(y_std: Any, table: Table) -> Floats | None:
    """Return each label's measurement error, or None if there is none."""
    if y_std is None:
        return None
    values = np.asarray(unmasked(y_std), dtype=np.float64)
    if values.shape not in ((), (table.n_rows,), (table.n_rows, 1)):
        raise ValueError(
            f"y_std has shape {values.shape}, but X has {table.n_rows} rows. Pass one value a row."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            "y_std has a value that is negative, missing or infinite. Give standard deviations in "
            "the units of y, with 0 for an exact label."
        )
    return np.broadcast_to(values.ravel(), table.n_rows).copy() if values.any() else None
