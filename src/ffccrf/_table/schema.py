"""What ``fit`` remembers of a table, so that ``predict`` reads the next one alike."""

from collections.abc import Hashable
from dataclasses import dataclass

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Indices
from ffccrf._table.groups import read_groups
from ffccrf._table.positions import Positions
from ffccrf._table.table import Table


@dataclass(frozen=True)
class Schema(Stored):
    group_position: int | None
    group_codes: dict[Hashable, int]
    # From `coordinates` or a geometry; None if the user gave neither.
    positions: Positions | None = None

    @classmethod
    def of(cls, table: Table, group_column: Column | None) -> tuple["Schema", Indices | None]:
        """Return the training table's schema, and its rows' groups."""
        if group_column is None:
            return cls(None, {}), None
        position = table.position(group_column, "group_column")
        groups, codes = read_groups(table, position, {})
        return cls(position, codes), groups

    def groups(self, table: Table) -> Indices | None:
        if self.group_position is None:
            return None
        return read_groups(table, self.group_position, self.group_codes)[0]
