"""What one column holds: numbers or times, as floats with NaN in gaps, or else labels."""

from collections.abc import Hashable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from numbers import Number
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ffccrf._support.types import Floats, Indices

# What a column is good for. No model of ours reads "nested" cells, such as lists.
Kind = Literal["number", "time", "text", "geometry", "nested"]
# Each row's code, −1 in gaps, and the distinct values in the order of their first appearance.
Labels = tuple[Indices, list[Any]]

# What its cells are, in the words of messages. Stored models hold these words.
NUMBERS, TEXT, GEOMETRIES = "numbers", "text", "geometries"
DATES, ZONED_DATES, PERIODS = "dates", "dates with a time zone", "periods"
DURATIONS, TIMES_OF_DAY = "durations", "times of day"

# Up to this many rows, a dictionary finds the distinct values sooner than a frame's own methods.
_SHORT = 100


class Parsed(NamedTuple):
    """`cells` is None if they are of several types or of none. Times are in seconds."""

    kind: Kind
    cells: str | None
    values: Floats | None = None
    # What tells the rows apart, where `values` do not.
    labels: Labels | None = None


def unmasked(values: Any) -> Any:
    """Turn a mask into gaps. Validation would drop it, and leave the fill values as data."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.stack(values)
    if not (np.ma.isMaskedArray(values) and np.ma.is_masked(values)):
        return values
    if values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))
    if values.dtype.kind in "fiub":
        return np.ma.filled(values.astype(np.float64), np.nan)
    return np.where(values.mask, np.array(None), values.data.astype(object))


def without_views(table: Any) -> Any:
    """Return an Arrow table with plain text for the views of polars, which Arrow cannot index."""
    import pyarrow as pa

    def plain(kind: Any) -> Any:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type), kind.ordered)
        views = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
        return views.get(str(kind), kind)

    schema = pa.schema([field.with_type(plain(field.type)) for field in table.schema])
    return table if schema.equals(table.schema) else table.cast(schema)


def parse_array(values: NDArray[Any]) -> Parsed:
    if values.dtype in (np.float32, np.float64):
        return Parsed("number", NUMBERS, values)
    if values.dtype.kind in "fiub":
        return Parsed("number", NUMBERS, values.astype(np.float64))
    if values.dtype.kind in "mM":
        return Parsed("time", DATES if values.dtype.kind == "M" else DURATIONS, _seconds(values))
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        return _parse_objects(values.tolist())
    # An array has one type for all columns, so its numbers may well be spelled as text.
    is_spelled = any(issubclass(found, str | bytes) for found in set(map(type, values)))
    return Parsed("number", None if is_spelled else NUMBERS, numbers)


def parse_pandas(series: Any) -> Parsed:
    """Read a pandas series directly, which knows periods and is quicker for one row."""
    dtype = series.dtype
    if dtype.kind in "fiub":
        if isinstance(dtype, np.dtype):
            return parse_array(series.to_numpy())
        return parse_array(series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "mM":
        return parse_series(nw.from_native(series, series_only=True))
    is_categorical = dtype.name == "category"
    if len(series) <= _SHORT:
        return _parse_objects(series.tolist(), is_categorical)
    try:
        codes, levels = series.factorize()
    except (TypeError, NotImplementedError):
        return _parse_objects(series.tolist())
    return _parse_labels((codes, levels.tolist()), is_categorical)


def parse_series(series: Any) -> Parsed:
    dtype = series.dtype
    if dtype == nw.String:
        return _parse_text(series, is_categorical=False)
    if dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        return parse_array(series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        return parse_array(series.cast(nw.Float64).to_numpy())
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        gaps, clock = np.asarray(series.is_null().to_numpy()), series.dt
        ticks = clock.total_microseconds() if dtype == nw.Duration else clock.timestamp("us")
        seconds = np.where(gaps, np.nan, ticks.fill_null(0).to_numpy().astype(np.float64) / 1e6)
        zoned = getattr(dtype, "time_zone", None) is not None
        cells = DURATIONS if dtype == nw.Duration else ZONED_DATES if zoned else DATES
        return Parsed("time", cells, seconds)
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    if is_categorical and series.implementation.is_polars():
        return _parse_text(series.cast(nw.String), is_categorical)
    return _parse_objects(series.to_list(), is_categorical)


def factorize_objects(objects: Iterable[Any]) -> Labels:
    seen: dict[Hashable, int] = {}
    codes = np.array([seen.setdefault(value, len(seen)) for value in objects], dtype=np.intp)
    present = [not _is_gap(value) for value in seen]
    if all(present):
        return codes, list(seen)
    levels = [value for value, keep in zip(seen, present, strict=True) if keep]
    return np.where(present, np.cumsum(present) - 1, -1)[codes], levels


def _is_gap(value: Any) -> bool:
    # NaN, NaT and pandas' NA are the values that are not plainly equal to themselves.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _parse_text(series: Any, is_categorical: bool) -> Parsed:
    if len(series) <= _SHORT or series.is_null().all():
        return _parse_objects(series.to_list(), is_categorical)
    levels = series.drop_nulls().unique(maintain_order=True).to_list()
    codes = series.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int64)
    return _parse_labels((codes.fill_null(-1).to_numpy(), levels), is_categorical)


def _parse_objects(objects: list[Any], is_categorical: bool = False) -> Parsed:
    try:
        labels = factorize_objects(objects)
    except TypeError:
        return Parsed("nested", None)
    return _parse_labels(labels, is_categorical)


def _parse_labels(labels: Labels, is_categorical: bool) -> Parsed:
    """Read Python objects: decimals, booleans with gaps and dates often come as such."""
    codes, levels = labels
    if not levels:
        return Parsed("number", None, np.full(len(codes), np.nan))
    found = {_cells_of(one) for one in {type(level): level for level in levels}.values()}
    cells = found.pop() if len(found) == 1 else None
    if is_categorical or cells in (TEXT, None):
        return Parsed("text", cells, labels=labels)
    if cells == NUMBERS:
        return Parsed("number", cells, np.array([*levels, np.nan], np.float64)[codes], labels)
    values = np.append(_seconds_of_objects(levels, cells), np.nan)[codes]
    return Parsed("time", cells, values, labels if cells in (PERIODS, TIMES_OF_DAY) else None)


def _cells_of(value: Any) -> str | None:
    if isinstance(value, str):
        return TEXT
    if isinstance(value, timedelta | np.timedelta64):
        return DURATIONS
    if isinstance(value, Number | np.bool_) and not isinstance(value, complex):
        return NUMBERS
    if isinstance(value, date | np.datetime64):
        return DATES if getattr(value, "tzinfo", None) is None else ZONED_DATES
    if isinstance(value, time):
        return TIMES_OF_DAY
    return PERIODS if type(value).__name__ == "Period" else None


def _seconds_of_objects(times: list[Any], cells: str | None) -> Floats:
    if cells == DURATIONS:
        return _seconds(np.array(times, "m8[us]"))
    if cells == PERIODS:
        times = [period.start_time for period in times]
    elif cells == TIMES_OF_DAY:
        times = [datetime.combine(date(1970, 1, 1), clock, tzinfo=None) for clock in times]
    in_utc = [
        moment.astimezone(UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment
        for moment in times
    ]
    return _seconds(np.array(in_utc, "M8[us]"))


def _seconds(times: NDArray[Any]) -> Floats:
    return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
