"""Masked arrays, where a computation has no meaning for a missing entry."""

import numpy as np


def refuse_masked(array: object, name: str, remedy: str) -> None:
    """Raise if `array` has masked entries: converting it would read the numbers under the mask."""
    parts = array if isinstance(array, list | tuple) else (array,)
    if any(np.ma.is_masked(part) for part in parts if isinstance(part, np.ndarray)):
        raise ValueError(f"{name} has masked entries. {remedy}")
