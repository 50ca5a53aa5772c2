"""Text that is read as categories, but is not a set of categories."""

import re
from typing import Any

from ffccrf._support.messages import warn_user
from ffccrf._support.types import Column
from ffccrf._table.table import Table

# The most that the trees take. Rarer categories are pooled.
MAX_CATEGORIES = 255
# Up to this many distinct values do as categories, whatever they stand for.
_FEW = 20
# The distinct values whose spelling is looked at.
_PROBED_LEVELS = 200


def warn_of_text(table: Table, group_position: int | None, is_encoded: bool) -> None:
    """Warn of text that looks like numbers or dates and, if it `is_encoded`, of too varied text."""
    for position in table.features(without=group_position):
        if table.kind(position) != "text":
            continue
        codes, levels = table.factorize(position)
        if is_encoded:
            _warn_of_spaces(table.name(position), levels)
        if len(levels) <= _FEW:
            continue
        probed = levels[:_PROBED_LEVELS]
        figures = [level for level in probed if _is_figure(str(level))]
        found = f"Column {table.name(position)!r} is text with {len(levels)} distinct values"
        is_declared = table.is_categorical(position)
        if 2 * len(figures) > len(probed) and not is_declared:
            odd = [level for level in levels if not _is_figure(str(level))][:3]
            warn_user(
                f"{found} that look like numbers or dates, such as {figures[0]!r}"
                + (f", beside {', '.join(map(repr, odd))}" if odd else "")
                + ". As text they have no order or distance. Convert the column, as with "
                "pandas.to_numeric or to_datetime, or give it a categorical type if they are codes."
            )
        elif is_encoded and _are_too_many(len(levels), int((codes >= 0).sum()), is_declared):
            warn_user(
                f"{found}, such as {levels[0]!r}: too many to learn from as categories. Convert "
                "it to numbers or dates if that is what it holds, or else drop or encode it."
            )


def warn_of_respelling(name: Column, levels: list[Any], known: frozenset[str]) -> None:
    """Warn of a new category that is a `known` one but for capitals or surrounding spaces."""
    unseen = [level for level in levels if level not in known]
    plain = {level.strip().casefold(): level for level in sorted(known)} if unseen else {}
    for level in unseen:
        if (meant := plain.get(level.strip().casefold())) is not None:
            warn_user(
                f"Column {name!r} holds {level!r}, which counts as new: in fit it was {meant!r}. "
                "Spell them alike."
            )
            return


def _warn_of_spaces(name: Column, levels: list[Any]) -> None:
    # Capitals may tell codes apart, but spaces around a value never do.
    padded = [level for level in levels if isinstance(level, str) and level != level.strip()]
    known = set(levels) if padded else set()
    if twice := [level for level in padded if level.strip() in known]:
        warn_user(
            f"Column {name!r} holds both {twice[0]!r} and {twice[0].strip()!r}, which count as two "
            "categories. Strip the spaces."
        )


def _are_too_many(n_levels: int, n_cells: int, is_declared: bool) -> bool:
    # With under two rows to a value, most values of new rows were never seen.
    return 2 * n_levels > n_cells or (n_levels > MAX_CATEGORIES and not is_declared)


def _is_figure(text: str) -> bool:
    """Whether text is a number or a date in some notation: "1,5", "$12", "5 March 2024"."""
    runs = re.findall(r"\d+", text)
    digits, letters = sum(map(len, runs)), sum(map(str.isalpha, text))
    has_day_and_year = len(runs) > 1 and digits > 4
    # A leading letter marks a code, such as "A12".
    return has_day_and_year or (digits >= max(letters, 1) and not text.lstrip()[0].isalpha())
