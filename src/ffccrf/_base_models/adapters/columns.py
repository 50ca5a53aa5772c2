"""Base predictions that are already columns of X."""

from typing import Any

from numpy.typing import NDArray

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.readers import ColumnReader
from ffccrf._base_models.rows import BaseRows
from ffccrf._support.types import Column
from ffccrf._table.table import Table


class ColumnAdapter(Adapter):
    is_fitted = is_measurement = allows_nan = True

    @classmethod
    def serves(cls, model: Any) -> bool:
        return isinstance(model, ColumnReader)

    @property
    def columns(self) -> list[Column]:
        return self.model._listed()

    def check(self, table: Table, classes: NDArray[Any] | None) -> None:
        self.model._check(table, classes, f"Base model {self.name!r}")

    def predict(self, rows: BaseRows, with_variance: bool = False) -> BasePrediction:
        return self.model._read(rows.table, f"Base model {self.name!r}")
