"""X as columns: one view of arrays and data frames, and the errors about their columns."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from ffccrf._support.types import Column, Floats, Indices
from ffccrf._table.columns import Kind, parse_array, parse_series, unmasked


class Table:
    """The columns of an array or a data frame, by position.

    `names` are those seen in ``fit``, so that an array may stand in for a frame in ``predict``.
    """

    def __init__(self, X: Any, names: Sequence[str] | None = None) -> None:
        data = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(data, nw.DataFrame):
            data = check_array(unmasked(data), dtype=None, ensure_all_finite=False, input_name="X")
        elif 0 in data.shape:
            raise ValueError(f"X has shape {data.shape}: pass at least one row and one column.")
        elif names is None and all(isinstance(name, str) for name in data.columns):
            names = data.columns
        self._data: Any = data
        self._is_frame = isinstance(data, nw.DataFrame)
        self._parsed: dict[int, tuple[Kind, Any]] = {}
        self.names = [] if names is None else list(names)
        self.n_rows, self.n_columns = data.shape

    def position(self, column: Column, user: str) -> int:
        """Find the column that `user`, a phrase for messages, asks for."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        if isinstance(column, Integral) and -self.n_columns <= column < self.n_columns:
            return int(column) % self.n_columns
        remedy = f"a position from 0 to {self.n_columns - 1}"
        remedy += f" or one of {self.names}" if self.names else ", or pass a frame with names"
        raise ValueError(f"{user} asks for the unknown column {column!r}. Use {remedy}.")

    def name(self, position: int) -> Column:
        return self.names[position] if self.names else position

    def kind(self, position: int) -> Kind:
        return self._parse(position)[0]

    def numbers(self, position: int, user: str) -> Floats:
        """Return a column with NaN for its gaps and times in seconds, as a view where possible."""
        kind, values = self._parse(position)
        if kind == "text":
            raise ValueError(
                f"{user} needs numbers, but column {self.name(position)!r} holds text or "
                "categories. Convert it to numbers or dates, or make it the group_column."
            )
        return values

    def finite_numbers(self, position: int, user: str) -> Floats:
        """Return `numbers`, and refuse infinities."""
        values = np.ascontiguousarray(self.numbers(position, user), dtype=np.float64)
        if np.isinf(values).any():
            raise ValueError(
                f"{user} cannot use the infinity in column {self.name(position)!r}. "
                "Mark a missing value with NaN."
            )
        return values

    def varies(self, position: int) -> bool:
        kind, values = self._parse(position)
        if kind == "text":
            return len(set(values)) > 1
        return not (np.isnan(values).all() or (values == values[0]).all())

    def raw(self, position: int) -> NDArray[Any]:
        column = self._data[:, position]
        return column.to_numpy() if self._is_frame else column

    def factorize(self, position: int) -> tuple[Indices, list[Hashable]]:
        """Return a column's codes, −1 in gaps, and its distinct values by first appearance."""
        kind, values = self._parse(position)
        if kind == "text":
            seen: dict[Hashable, int] = {}
            codes = [-1 if v is None else seen.setdefault(v, len(seen)) for v in values]
            return np.array(codes, dtype=np.intp), list(seen)
        present = ~np.isnan(values)
        if kind == "number":
            values = self.raw(position)  # floats would merge large integers
        levels, first, inverse = np.unique(values[present], return_index=True, return_inverse=True)
        order = np.argsort(first)
        all_codes = np.full(self.n_rows, -1, dtype=np.intp)
        all_codes[present] = np.argsort(order)[inverse]
        return all_codes, levels[order].tolist()

    def native(self, rows: Indices | None = None, without: int | None = None) -> Any:
        """Return some rows in the caller's own container, less one column."""
        data = self._data
        if without is not None:
            data = data[:, [j for j in range(self.n_columns) if j != without]]
        if rows is not None:
            data = data[rows, :]
        return data.to_native() if self._is_frame else data

    def _parse(self, position: int) -> tuple[Kind, Any]:
        if position not in self._parsed:
            parse = parse_series if self._is_frame else parse_array
            self._parsed[position] = parse(self._data[:, position])
        return self._parsed[position]
