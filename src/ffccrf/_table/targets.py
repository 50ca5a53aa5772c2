"""The arrays that come beside X, one value a row."""

from typing import Any, Literal

import numpy as np
from sklearn.utils import check_array, column_or_1d

from ffccrf._support.types import Floats
from ffccrf._table.columns import unmasked


def read_target(y: Any, n_rows: int, name: Literal["y", "y_known"]) -> Floats:
    """Return `y`, which must be complete, or `y_known`, which has NaN where it is unknown."""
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
