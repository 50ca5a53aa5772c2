"""What one column holds: numbers or times, as floats with NaN in gaps, or else labels."""

from collections.abc import Hashable
from datetime import date, timedelta
from numbers import Number
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "time", "text"]


def unmasked(values: Any) -> Any:
    """Turn a mask into NaN. Validation would drop it, and leave the fill values as data."""
    return values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else values


def parse_array(values: NDArray[Any]) -> tuple[Kind, Any]:
    if values.dtype in (np.float32, np.float64):
        return "number", values
    if values.dtype.kind in "mM":
        return "time", (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    try:
        return "number", values.astype(np.float64)
    except (TypeError, ValueError):
        if not all(isinstance(value, Hashable) for value in values):
            raise
    # NaN, NaT and pandas' NA are the values that are not plainly equal to themselves.
    equal = [value == value for value in values]
    gaps = [not (isinstance(same, bool | np.bool_) and same) for same in equal]
    return _parse_objects(values.tolist(), gaps)


def parse_series(series: Any) -> tuple[Kind, Any]:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        floats = series if dtype.is_float() else series.cast(nw.Float64)
        return parse_array(floats.to_numpy())
    gaps = np.asarray(series.is_null().to_numpy())
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        clock = series.dt
        ticks = clock.total_microseconds() if dtype == nw.Duration else clock.timestamp("us")
        return "time", np.where(gaps, np.nan, ticks.cast(nw.Float64).to_numpy() / 1e6)
    if dtype in (nw.Categorical, nw.Enum) and not gaps.all():
        return "text", _with_none(series.to_list(), gaps)
    return _parse_objects(series.to_list(), gaps)


def _parse_objects(objects: list[Any], gaps: Any) -> tuple[Kind, Any]:
    """Read Python objects: decimals, booleans with gaps and dates often come as such."""
    values = _with_none(objects, gaps)
    types = set(map(type, values)) - {type(None)}
    for kinds, dtype in [((Number, np.bool_), "f8"), (date, "M8[us]"), (timedelta, "m8[us]")]:
        if all(issubclass(found, kinds) for found in types):  # type: ignore[arg-type]
            return parse_array(np.array(values, dtype))
    return "text", values


def _with_none(objects: list[Any], gaps: Any) -> list[Any]:
    return [None if gap else value for value, gap in zip(objects, gaps, strict=True)]
