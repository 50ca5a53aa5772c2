"""Gaussian sums on a regular grid, to a chosen accuracy, in up to three dimensions."""

from ffccrf._filters.grid.backend import GridBackend, RegularGrid

__all__ = ["GridBackend", "RegularGrid"]
