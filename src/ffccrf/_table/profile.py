"""A small record of what each training column held."""

from dataclasses import dataclass
from typing import Self

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats
from ffccrf._table.columns import Kind
from ffccrf._table.extents import extents_of
from ffccrf._table.geometry import reference_system
from ffccrf._table.table import Table
from ffccrf._table.text import MAX_CATEGORIES


@dataclass(frozen=True)
class Profile(Stored):
    """The lists have an entry for each column of X."""

    names: list[Column]
    kinds: list[Kind]
    cells: list[str | None]
    # The columns that the default base models read; None if the base models are the user's own.
    encoded: frozenset[int] | None
    # By position, for text and for geometries. `spellings` lists the strings that we match.
    n_categories: dict[int, int]
    spellings: dict[int, frozenset[str]]
    reference_systems: dict[int, str | None]
    # Also for the axes of geometries. None in models of format 2.
    extents: Floats | None = None

    @classmethod
    def of(cls, table: Table, group_position: int | None, is_encoded: bool) -> Self:
        own = range(table.n_columns)
        kinds = [table.kind(j) for j in own]
        encoded = None
        if is_encoded:
            encoded = frozenset(j for j in table.features(group_position) if table.varies(j))
        levels = {j: table.factorize(j)[1] for j in own if kinds[j] == "text"}
        spellings = {
            j: frozenset(level for level in found if isinstance(level, str))
            for j, found in levels.items()
            if len(found) <= MAX_CATEGORIES and (is_encoded or j == group_position)
        }
        return cls(
            [table.name(j) for j in own],
            kinds,
            [table.cells(j) for j in own],
            encoded,
            {j: len(found) for j, found in levels.items()},
            spellings,
            {j: reference_system(column) for j, column in table.geometries.items()},
            extents_of(table, table.features(group_position)),
        )
