"""Columns that hold one thing in ``fit`` and another in ``predict``."""

import numpy as np

from ffccrf._support.messages import warn_user
from ffccrf._table.columns import DATES, DURATIONS, NUMBERS, PERIODS, TEXT, ZONED_DATES, Kind
from ffccrf._table.geometry import check_reference_system
from ffccrf._table.profile import Profile
from ffccrf._table.table import Table
from ffccrf._table.text import warn_of_respelling

_CALENDAR = {DATES, ZONED_DATES, PERIODS}
_BY_SECONDS = {DATES, ZONED_DATES, DURATIONS}
# A long column, which perhaps no model reads, is judged by about this many rows.
_PROBED_ROWS = 1000


def check_types(table: Table, profile: Profile, group_position: int | None) -> None:
    """Refuse a changed column that the default models read. Warn of others, which may be fine."""
    for position, system in profile.reference_systems.items():
        if position in table.geometries:
            check_reference_system(table.geometries[position], system, table.name(position))
        elif profile.encoded is not None and position != group_position:
            raise ValueError(
                f"Column {table.name(position)!r} held geometries in fit. Pass a GeoDataFrame."
            )
    were_numbers = np.array([cells == NUMBERS for cells in profile.cells])
    suspects = np.flatnonzero(~(were_numbers & table.plain)).tolist()
    if profile.encoded is not None:
        suspects = [j for j in suspects if j in profile.encoded or j == group_position]
    step = table.n_rows // _PROBED_ROWS
    probe = Table(table.native(slice(None, None, step))) if suspects and step > 1 else table
    for position in suspects:
        before = _contents(profile.kinds[position], profile.cells[position])
        now = _contents(probe.kind(position), probe.cells(position))
        if before != now and before and now and not _is_empty(table, position):
            change = f"{table.name(position)!r} holds {now}, but in fit it held {before}."
            _report(change, {before, now}, position == group_position, profile.encoded is not None)
        elif position in profile.spellings and now == TEXT:
            levels = probe.factorize(position)[1]
            warn_of_respelling(table.name(position), levels, profile.spellings[position])


def _contents(kind: Kind, cells: str | None) -> str | None:
    # Numbers match as categories too, but plain times are compared by their seconds.
    return f"categories of {cells}" if kind == "text" and cells in _BY_SECONDS else cells


def _report(change: str, both: set[str], is_group: bool, is_encoded: bool) -> None:
    if both <= _CALENDAR and not is_group:
        if ZONED_DATES in both:
            warn_user(
                f"Column {change} Dates without a time zone are read as UTC. Give both tables a "
                "time zone, as with dt.tz_localize, or neither."
            )
    elif is_group:
        warn_user(
            f"group_column {change} Its groups may not be recognised, and then are not linked to "
            "their training rows. Convert it to the type that it had."
        )
    elif is_encoded:
        raise ValueError(f"Column {change} Convert it, so that both tables agree.")
    else:
        warn_user(f"Column {change} Convert it, unless the base models read both alike.")


def _is_empty(table: Table, position: int) -> bool:
    """A column of gaps alone comes as any type."""
    has_numbers = table.kind(position) in ("number", "time")
    return has_numbers and bool(np.isnan(table.numbers(position, "The model")).all())
