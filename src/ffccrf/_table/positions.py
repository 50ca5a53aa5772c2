"""Which columns say where and when a row is."""

from dataclasses import dataclass

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column


@dataclass(frozen=True)
class Positions(Stored):
    """Columns as a kernel names them: `latlon` in degrees, other numbers in `space`, and dates."""

    latlon: tuple[Column, Column] | None = None
    space: tuple[Column, ...] = ()
    time: tuple[Column, ...] = ()
