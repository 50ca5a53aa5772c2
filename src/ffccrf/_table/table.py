"""X as columns: one view of arrays and data frames, and the errors about their columns."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from ffccrf._support.types import Column, Floats, Indices, Mask
from ffccrf._table.columns import (
    GEOMETRIES,
    NUMBERS,
    Kind,
    Parsed,
    factorize_objects,
    parse_array,
    parse_pandas,
    parse_series,
    unmasked,
    without_views,
)
from ffccrf._table.geometry import AXES, heights, inner_points

# The types of columns that polars and Arrow turn into floats together.
_PLAIN_TYPES = {nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.Int16, nw.Int8}
_SHORT_ROWS = 10_000


class NestedCellsError(ValueError, TypeError):
    """Bad input, for which scikit-learn's contract asks a TypeError."""


class Table:
    """The columns of an array or a data frame, by position.

    `names` are those seen in ``fit``, so that an array may stand in for a frame in ``predict``.
    A geometry column gives three more, such as "geometry.x", "geometry.y" and "geometry.z". Their
    positions follow those of X's own, which alone count in `names`, `n_columns` and `native`.
    """

    def __init__(self, X: Any, names: Sequence[str] | None = None) -> None:
        data = nw.from_native(X, pass_through=True)
        if isinstance(data, nw.LazyFrame) and not hasattr(X, "__array__"):
            raise ValueError(
                f"X is a lazy frame ({type(X).__name__}), whose rows are not computed yet. "
                "Collect it first, as with X.collect()."
            )
        if not isinstance(data, nw.DataFrame):
            data = check_array(unmasked(X), dtype=None, ensure_all_finite=False, input_name="X")
        elif 0 in data.shape:
            raise ValueError(f"X has shape {data.shape}: pass at least one row and one column.")
        elif data.implementation.is_pyarrow():
            data = nw.from_native(without_views(X))
        self._data: Any = data
        self._is_frame = isinstance(data, nw.DataFrame)
        self._labels: list[Any] = data.columns if self._is_frame else []
        if names is None and all(isinstance(label, str) for label in self._labels):
            names = self._labels
        self._pandas: Any = None
        if self._is_frame and data.implementation.is_pandas():
            self._pandas = data.to_native()
        self._parsed: dict[int, Parsed] = {}
        self.names = [] if names is None else list(names)
        self.n_rows, self.n_columns = data.shape

    @property
    def index(self) -> Any:
        """The row labels of a pandas frame, or None."""
        return None if self._pandas is None else self._pandas.index

    @cached_property
    def plain(self) -> Mask:
        """Which of X's columns are numeric by their type alone, and can be read in bulk."""
        if not self._is_frame:
            return np.full(self.n_columns, self._data.dtype.kind in "fiub")
        if self._pandas is not None:
            return np.array([dtype.kind in "fiub" for dtype in self._pandas.dtypes.tolist()])
        return np.array([type(dtype) in _PLAIN_TYPES for dtype in self._data.schema.values()])

    @cached_property
    def geometries(self) -> dict[int, Any]:
        """The geopandas columns by position, the frame's active one first."""
        frame = self._pandas
        if frame is None:
            return {}
        dtypes, active = frame.dtypes.tolist(), getattr(frame, "active_geometry_name", None)
        found = [j for j in np.flatnonzero(~self.plain).tolist() if dtypes[j].name == "geometry"]
        if not found:
            return {}
        from geopandas import GeoSeries  # a plain frame's column lacks the methods

        found.sort(key=lambda j: frame.columns[j] != active)
        return {j: GeoSeries(frame.iloc[:, j]) for j in found}

    @property
    def width(self) -> int:
        """The number of columns, with those that geometries give."""
        return self.n_columns + len(self._derived)

    def axes_of(self, geometry: int) -> list[int]:
        """Return the positions of a geometry column's x, y and z."""
        return [position for position, (source, _) in self._derived.items() if source == geometry]

    def used_axes_of(self, geometry: int) -> list[int]:
        """Return `axes_of`, less z unless every place has a height and the heights differ."""
        if not (axes := self.axes_of(geometry)):
            return []
        x, z = (self.numbers(axis, "The geometry") for axis in axes[::2])
        z = z[~np.isnan(x)]
        return axes if len(z) and np.ptp(z) > 0 else axes[:2]

    def features(self, without: int | None = None) -> list[int]:
        """Return the positions of the columns to learn from: its axes in place of a geometry."""
        own = [j for j in range(self.n_columns) if j != without and j not in self.geometries]
        return own + sorted(
            a for j in self.geometries if j != without for a in self.used_axes_of(j)
        )

    def position(self, column: Column, user: str) -> int:
        """Find the column that `user`, a phrase for messages, asks for."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        if isinstance(column, Integral) and -self.n_columns <= column < self.n_columns:
            return int(column) % self.n_columns
        derived = {self.name(position): position for position in self._derived}
        if isinstance(column, str) and column in derived:
            return derived[column]
        names = [*self.names, *derived]
        remedy = f"a position from 0 to {self.n_columns - 1}"
        remedy += f" or one of {names}" if names else ", or pass a frame with names"
        raise ValueError(f"{user} asks for the unknown column {column!r}. Use {remedy}.")

    def name(self, position: int) -> Column:
        if position >= self.n_columns:
            source, axis = self._derived[position]
            return f"{self.geometries[source].name}.{AXES[axis]}"
        return self.names[position] if self.names else position

    def kind(self, position: int) -> Kind:
        return "number" if self._is_plain(position) else self._parse(position).kind

    def cells(self, position: int) -> str | None:
        """Say what a column's cells are, such as "numbers" or "dates"; None if that is unclear."""
        return NUMBERS if self._is_plain(position) else self._parse(position).cells

    def is_categorical(self, position: int) -> bool:
        """Whether the column's own type declares it a set of categories."""
        return self._is_frame and self._column(position).dtype in (nw.Categorical, nw.Enum)

    def numbers(self, position: int, user: str) -> Floats:
        """Return a column with NaN for its gaps and times in seconds, as a view where possible."""
        kind, _, values, _ = self._readable(position, user)
        if kind == "geometry":
            axes = [self.name(axis) for axis in self.used_axes_of(position)]
            raise ValueError(
                f"{user} needs numbers, but column {self.name(position)!r} holds geometries. "
                f"Name its coordinates, {axes}."
            )
        if values is None:
            raise ValueError(
                f"{user} needs numbers, but column {self.name(position)!r} holds text or "
                "categories. Convert it to numbers or dates, or make it the group_column."
            )
        return values

    def finite_numbers(self, position: int, user: str) -> Floats:
        """Return `numbers`, and refuse infinities."""
        values = np.ascontiguousarray(self.numbers(position, user), dtype=np.float64)
        self._refuse_infinities(values[:, None], [position], user)
        return values

    def matrix(self, positions: Sequence[int], user: str) -> Floats:
        """Return some columns' `numbers` side by side in a new array; refuse infinities."""
        wanted = np.asarray(positions, dtype=np.intp)
        in_bulk = np.append(self.plain, False)[np.minimum(wanted, self.n_columns)]
        matrix = np.empty((self.n_rows, len(wanted)))
        if in_bulk.any():
            matrix[:, slice(None) if in_bulk.all() else in_bulk] = self._block(wanted[in_bulk])
        for place in np.flatnonzero(~in_bulk):
            matrix[:, place] = self.numbers(int(wanted[place]), user)
        self._refuse_infinities(matrix, positions, user)
        return matrix

    def spans(self, positions: Sequence[int]) -> Floats:
        """Return the least and the greatest of each of some columns of numbers, as (n, 2)."""
        plain = np.array([j for j in positions if self._is_plain(j)], dtype=np.intp)
        # A short table is quicker read at once, and a long one without a copy.
        is_short = len(plain) and self.n_rows <= _SHORT_ROWS
        read = dict(zip(plain.tolist(), self._block(plain).T, strict=True)) if is_short else {}
        columns = (read[j] if j in read else self.numbers(j, "predict") for j in positions)
        ends = [(np.fmin.reduce(column), np.fmax.reduce(column)) for column in columns]
        return np.array(ends, dtype=np.float64).reshape(-1, 2)

    def varies(self, position: int) -> bool:
        values = self._readable(position, "The default base model").values
        if values is None:
            return bool(np.ptp(self.factorize(position)[0]))
        return not (np.isnan(values).all() or (values == values[0]).all())

    def raw(self, position: int) -> NDArray[Any]:
        column = self._column(position)
        return column.to_numpy() if self._is_frame else column

    def factorize(self, position: int, user: str = "The model") -> tuple[Indices, list[Hashable]]:
        """Return a column's codes, −1 in gaps, and its distinct values by first appearance."""
        kind, _, values, labels = self._readable(position, user)
        if labels is not None:
            return labels
        if values is None:
            return factorize_objects(self.geometries[position])
        present = ~np.isnan(values)
        if kind == "time" or position >= self.n_columns:
            exact = values[present]
        elif self._is_frame:
            # Floats would merge large integers, and a column with gaps comes out as floats.
            exact = self._column(position)[np.flatnonzero(present)].to_numpy()
        else:
            exact = self.raw(position)[present]
        if exact.dtype == object and len(exact):
            codes, levels = factorize_objects(exact)
        else:
            distinct, first, inverse = np.unique(exact, return_index=True, return_inverse=True)
            order = np.argsort(first)
            codes, levels = np.argsort(order)[inverse], distinct[order].tolist()
        all_codes = np.full(self.n_rows, -1, dtype=np.intp)
        all_codes[present] = codes
        return all_codes, levels

    def native(self, rows: Indices | slice | None = None, without: int | None = None) -> Any:
        """Return some rows in the caller's own container, less one column."""
        data = self._data
        if without is not None:
            data = data[:, [j for j in range(self.n_columns) if j != without]]
        if rows is not None:
            data = data[rows, :]
        return data.to_native() if self._is_frame else data

    def replaced(self, position: int, values: Any) -> "Table":
        """Return a table like this one, with other numbers or geometries in one of X's columns."""
        if self._pandas is not None:
            X = self._pandas.copy(deep=False)
            X.isetitem(position, values)
        elif self._is_frame:
            column = nw.new_series(
                self._labels[position], values, backend=self._data.implementation
            )
            X = self._data.with_columns(column).to_native()
        else:
            X = self._data.astype(np.result_type(self._data, np.float32))
            X[:, position] = values
        return Table(X, self.names or None)

    @cached_property
    def _derived(self) -> dict[int, tuple[int, int]]:
        """For each column that a geometry gives, the geometry's position and the axis."""
        # Heights come last, so that the positions which stored models hold keep their meaning.
        sources = sorted(self.geometries)
        pairs = [(j, axis) for axes in ((0, 1), (2,)) for j in sources for axis in axes]
        return dict(enumerate(pairs, self.n_columns))

    def _column(self, position: int) -> Any:
        if self._is_frame:
            return self._data.get_column(self._labels[position])
        return self._data[:, position]

    def _is_plain(self, position: int) -> bool:
        return position < self.n_columns and self.plain[position]

    def _block(self, positions: Indices) -> NDArray[Any]:
        is_whole = np.array_equal(positions, np.arange(self.n_columns))
        if self._pandas is not None:
            frame = self._pandas if is_whole else self._pandas.iloc[:, positions]
            return frame.to_numpy(np.float64, na_value=np.nan)
        block = self._data if is_whole else self._data[:, positions.tolist()]
        return block.to_numpy() if self._is_frame else block

    def _refuse_infinities(self, matrix: Floats, positions: Sequence[int], user: str) -> None:
        if (infinite := np.isinf(matrix)).any():
            name = self.name(positions[int(infinite.any(axis=0).argmax())])
            raise ValueError(
                f"{user} cannot use the infinity in column {name!r}. Mark a missing value with NaN."
            )

    def _readable(self, position: int, user: str) -> Parsed:
        parsed = self._parse(position)
        if parsed.kind == "nested":
            raise NestedCellsError(
                f"{user} cannot read column {self.name(position)!r}, which holds lists, dicts or "
                "the like: each cell of the X argument must be a string, a number or a date. "
                "Spread it over several columns, or drop it."
            )
        return parsed

    def _parse(self, position: int) -> Parsed:
        if position in self._parsed:
            return self._parsed[position]
        if position >= self.n_columns:
            if position not in self._derived:
                raise ValueError("X lacks the geometry that it had in fit. Pass a GeoDataFrame.")
            source = self._derived[position][0]
            shapes = self.geometries[source]
            points = map(parse_array, (*inner_points(shapes), heights(shapes)))
            self._parsed.update(zip(self.axes_of(source), points, strict=True))
        elif position in self.geometries:
            self._parsed[position] = Parsed("geometry", GEOMETRIES)
        elif self._pandas is not None:
            self._parsed[position] = parse_pandas(self._pandas[self._labels[position]])
        else:
            parse = parse_series if self._is_frame else parse_array
            self._parsed[position] = parse(self._column(position))
        return self._parsed[position]
