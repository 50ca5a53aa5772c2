"""The values that kernels may use as coordinates: X's columns and the base predictions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np

from ffccrf._filters import NonFinitePointsError, SpreadError
from ffccrf._kernels.gaussian_kernel import (
    GaussianKernel,
    Kernel,
    is_duration,
    kernel_points,
    listed_bandwidths,
    used_columns,
)
from ffccrf._support.types import Column, Floats
from ffccrf._table.sphere import check_degrees
from ffccrf._table.table import Table


class Coordinates:
    """Looks up a kernel's columns; `predictions` maps base models' names to their values."""

    def __init__(
        self, table: Table, predictions: dict[str, Floats], group_position: int | None
    ) -> None:
        self.table = table
        self.predictions = predictions
        self.group_position = group_position

    @classmethod
    def before_base_models(
        cls, table: Table, names: list[str], group_position: int | None
    ) -> "Coordinates":
        """Return coordinates to check kernels by, in which each base model has predicted no row."""
        return cls(table, {name: np.empty(0) for name in names}, group_position)

    def columns_of_kind(self, *kinds: str) -> list[Column]:
        """Return X's columns of these kinds, but for the group."""
        positions = (j for j in range(self.table.n_columns) if j != self.group_position)
        return [self.table.name(j) for j in positions if self.table.kind(j) in kinds]

    def searchable(self) -> list[Column]:
        """Return the columns that a search may use: numbers, times, and a geometry's x and y."""
        table = self.table
        positions = table.features(without=self.group_position)
        return [table.name(j) for j in positions if table.kind(j) in ("number", "time")]

    def get(self, column: Column, user: str = "A kernel") -> Floats:
        if isinstance(column, str) and column in self.predictions:
            return self.predictions[column]
        return self.table.numbers(self.table.position(column, user), user)

    def is_time(self, column: Column) -> bool:
        if column in self.predictions:
            return False
        return self.table.kind(self.table.position(column, "A kernel")) == "time"

    def read(self, kernels: Iterable[tuple[str, Kernel]]) -> dict[Column, Floats]:
        """Return the kernels' columns, having checked that they suit their use."""
        values = {}
        for name, kernel in kernels:
            user = f"Kernel {name!r}"
            values.update({column: self.get(column, user) for column in used_columns(kernel)})
            if not isinstance(kernel, GaussianKernel):
                continue  # a graph's column has no units
            for column in kernel.latlon or ():
                if self.is_time(column):
                    raise ValueError(f"{user} needs degrees, but column {column!r} holds dates.")
            if kernel.latlon is not None:
                check_degrees(user, kernel.latlon, *(values[c] for c in kernel.latlon))
            if not isinstance(kernel.bandwidth, str):
                self._check_units(user, kernel, values)
        return values

    def in_units(self, kernel: GaussianKernel, bandwidths: Floats) -> list[Any]:
        """Return bandwidths as a user would write them: three digits, and timedeltas for dates."""
        rounded = [float(f"{width:.3g}") for width in bandwidths]
        return [
            timedelta(seconds=max(width, 1e-6)) if is_time else width
            for width, is_time in zip(rounded, self._times(kernel), strict=True)
        ]

    def _times(self, kernel: GaussianKernel) -> list[bool]:
        sphere = [] if kernel.latlon is None else [False]
        return sphere + [self.is_time(column) for column in kernel.columns or ()]

    def _check_units(self, user: str, kernel: GaussianKernel, values: dict[Column, Floats]) -> None:
        columns = used_columns(kernel)[kernel.latlon is not None :]
        pairs = zip(columns, self._times(kernel), listed_bandwidths(kernel), strict=True)
        for column, is_time, bandwidth in pairs:
            is_empty = column not in self.predictions and np.isnan(values[column]).all()
            if is_time != is_duration(bandwidth) and not is_empty:
                needs = "dates, and takes a timedelta" if is_time else "numbers, and takes a number"
                raise ValueError(
                    f"{user} has the bandwidth {bandwidth!r} for column {column!r}, which holds "
                    f"{needs}. Give one bandwidth for each column."
                )


@contextmanager
def naming_the_cause(
    kernels: list[tuple[str, Kernel]], values: dict[Column, Floats]
) -> Iterator[None]:
    """Put names to a filter's complaints, which saves reading every coordinate first."""
    try:
        yield
    except (NonFinitePointsError, SpreadError) as error:
        refuse_infinities(values)
        name, kernel = max(kernels, key=lambda named: _extent(named[1], values))
        raise ValueError(
            f"Kernel {name!r}, on columns {used_columns(kernel)}: {error} If they are fill "
            "values, replace them with NaN."
        ) from None


def _extent(kernel: Kernel, values: dict[Column, Floats]) -> float:
    points = kernel_points(kernel, values, None)
    ranges = [float(np.fmax.reduce(c)) - float(np.fmin.reduce(c)) for c in points.columns]
    return float(np.nan_to_num(np.multiply(ranges, points.scales)).max())


def refuse_infinities(values: dict[Column, Floats]) -> None:
    for column, numbers in values.items():
        if np.isinf(numbers).any():
            raise ValueError(
                f"Column {column!r} has an infinity, which no kernel can place. "
                "Mark a missing value with NaN."
            )
