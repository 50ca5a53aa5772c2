"""Class labels of any type, as places among the sorted classes, with −1 for none."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from ffccrf._support.types import Indices, Mask
from ffccrf._table.columns import factorize_objects
from ffccrf._table.table import Table
from ffccrf._table.targets import aligned, refuse_several_outputs

# Every array of the field holds rows times classes.
_MAX_CLASSES = 1_000
# Among more labels than this, a class for every second one means that they are measurements.
_FEW_LABELS = 100
_TO_REGRESS = "Use FFCCRFRegressor for numbers, or bin them into classes."


def read_classes(y: Any, table: Table, unlabeled: Any) -> tuple[NDArray[Any], Indices]:
    """Return the classes, and each row's place among them."""
    codes, levels = _factorized(y, table, "y")
    if (codes < 0).any() and not _marks_gaps(unlabeled):
        raise ValueError(
            "y contains NaN, None or masked values. Drop those rows, or pass unlabeled=np.nan to "
            "learn from them as rows without a label."
        )
    classes = levels[[not _is_mark(level, unlabeled) for level in levels.tolist()]]
    numbers = [value for value in classes.tolist() if isinstance(value, float | complex)]
    if any(isinstance(value, complex) or not value.is_integer() for value in numbers):
        raise ValueError(f"Unknown label type: continuous. y must hold classes. {_TO_REGRESS}")
    n_labels = int(np.sum(np.append(_places(levels, classes), -1)[codes] >= 0))
    if len(classes) > min(_MAX_CLASSES, max(n_labels, _FEW_LABELS) / 2):
        raise ValueError(
            f"y has {len(classes)} classes among {n_labels} labels, and looks continuous. Give at "
            f"most {_MAX_CLASSES} classes, with two rows a class on average. {_TO_REGRESS}"
        )
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
        raise ValueError(f"y has {found}. Give labels of at least two classes.")
    try:
        classes = np.sort(classes)
    except TypeError:
        raise ValueError(
            f"y mixes labels of several types, {classes.tolist()[:10]}. Convert them to one type, "
            "and pass the value that marks no label as unlabeled=."
        ) from None
    return classes, np.append(_places(levels, classes), -1)[codes]


def read_known_classes(
    y_known: Any, table: Table, classes: NDArray[Any], unlabeled: Any
) -> Indices:
    """Return each row's place among the `classes`. A gap always means that it is unknown."""
    codes, levels = _factorized(y_known, table, "y_known")
    places = _places(levels, classes)
    for level in levels[places < 0].tolist():
        if not _is_mark(level, unlabeled):
            raise ValueError(
                f"y_known holds {level!r}, a class that fit never saw. Use the classes in "
                "classes_, and for an unknown row NaN, None or the value given as unlabeled=."
            )
    return np.append(places, -1)[codes]


def read_true_labels(
    y: Any, table: Table, classes: NDArray[Any], unlabeled: Any
) -> tuple[Mask, Indices]:
    """Return which rows have a label, and its place among the `classes`: −1 if it is new."""
    codes, levels = _factorized(y, table, "y")
    is_class = np.array([not _is_mark(level, unlabeled) for level in levels.tolist()], dtype=bool)
    if not is_class.any():
        raise ValueError("y has no label to score, only gaps or the value given as unlabeled=.")
    if isinstance(levels[is_class][0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"y holds labels such as {levels[is_class].tolist()[0]!r}, but the classes are such as "
            f"{classes.tolist()[0]!r}. Convert y to the type that it had in fit."
        )
    rows = np.append(is_class, False)[codes]
    return rows, _places(levels, classes)[codes[rows]]


def _is_mark(level: Any, unlabeled: Any) -> bool:
    """A file may have made text of the mark, or a number: −1, −1.0 and "-1" are all one."""
    if unlabeled is None:
        return False
    if isinstance(level, str) and isinstance(unlabeled, str):
        return level == unlabeled  # "1" and "01" may be two codes
    return bool(_meaning(level) == _meaning(unlabeled))


def _marks_gaps(unlabeled: Any) -> bool:
    return _is_mark(np.nan, unlabeled)


def _meaning(label: Any) -> Any:
    """Return the number that text spells, and None for any kind of gap."""
    with suppress(ValueError):
        label = float(label) if isinstance(label, str | bytes) else label
    return label if factorize_objects([label])[1] else None


def _places(levels: NDArray[Any], classes: NDArray[Any]) -> Indices:
    places = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([places.get(level, -1) for level in levels.tolist()], dtype=np.intp)


def _factorized(
    y: Any, table: Table, name: Literal["y", "y_known"]
) -> tuple[Indices, NDArray[Any]]:
    """Return each row's code, which is −1 in a gap, and the distinct values."""
    aligned(y, table, name)
    values = np.asarray(y)
    if values.dtype.kind in "US" and isinstance(y, list | tuple):
        cells = np.array(y, dtype=object)
        # NumPy would spell out a −1 or a NaN among text.
        values = values if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    refuse_several_outputs(values, table.n_rows, name, "label")
    if values.shape not in ((table.n_rows,), (table.n_rows, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {table.n_rows} rows. Pass one label a row."
        )
    values = column_or_1d(values, warn=name == "y") if values.ndim > 1 else values
    present = (
        ~np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else np.ones(len(values), bool)
    )
    codes = np.full(len(values), -1)
    if values.dtype != object:
        present &= values == values
        levels, codes[present] = np.unique(values[present], return_inverse=True)
        return codes, levels
    try:
        codes[present], found = factorize_objects(values[present])
    except TypeError:
        raise ValueError(f"{name} holds lists or arrays. Pass one label a row.") from None
    are_numbers = all(isinstance(level, int | float | np.number | np.bool_) for level in found)
    return codes, np.array(found) if are_numbers else np.fromiter(found, object, len(found))
