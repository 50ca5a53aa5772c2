"""What ``fit`` remembers of a table, so that ``predict`` reads the next one alike."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Indices
from ffccrf._table.extents import warn_of_new_values
from ffccrf._table.groups import read_groups
from ffccrf._table.new_rows import conformed
from ffccrf._table.positions import Positions, read_positions
from ffccrf._table.profile import Profile
from ffccrf._table.table import Table
from ffccrf._table.type_checks import check_types


@dataclass(frozen=True)
class Schema(Stored):
    group_position: int | None
    group_codes: dict[Hashable, int]
    # From `coordinates` or a geometry; None if the user gave neither.
    positions: Positions | None = None
    # None in models of format 1.
    profile: Profile | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        group_column: Column | None,
        coordinates: Any = None,
        is_encoded: bool = False,
    ) -> tuple["Schema", Indices | None]:
        """Return the training table's schema, and its rows' groups.

        It `is_encoded` if the default base models read it, and not the user's own.
        """
        position, groups = None, None
        codes: dict[Hashable, int] = {}
        if group_column is not None:
            position = table.position(group_column, "group_column")
            groups, codes = read_groups(table, position, {})
        positions = read_positions(table, coordinates, position)
        return cls(position, codes, positions, Profile.of(table, position, is_encoded)), groups

    def read(self, table: Table, longitudes: Iterable[Column], may_move: bool) -> Table:
        """Check that a new table holds what that of ``fit`` did, and give it the same conventions.

        Rows `may_move` as a whole if only their distances from each other count.
        """
        if self.profile is None:
            return table
        check_types(table, self.profile, self.group_position)
        if (extents := self.profile.extents) is not None:
            coordinates = self.positions.columns if self.positions else ()
            table = conformed(table, extents, longitudes)
            warn_of_new_values(table, extents, coordinates, may_move)
        return table

    def groups(self, table: Table) -> Indices | None:
        if self.group_position is None:
            return None
        return read_groups(table, self.group_position, self.group_codes)[0]
