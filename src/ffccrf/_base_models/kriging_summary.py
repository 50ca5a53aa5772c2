"""What ``summary`` says of a fitted kriging model, in the units of the user's columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ffccrf._kriging import Kriging
from ffccrf._kriging.description import describe_covariance
from ffccrf._support.types import Column, Floats
from ffccrf._table.positions import Positions

SECONDS_A_DAY = 86_400


def column_label(column: Column) -> str:
    return column if isinstance(column, str) else f"x{column}"


def _describe_slope(slope: float, error: float, column: Column, is_date: bool) -> str:
    factor, unit = (SECONDS_A_DAY, "day") if is_date else (1, "unit")
    return f"{factor * slope:.3g} ± {factor * error:.2g} per {unit} of {column_label(column)}"


def describe_kriging(
    kriging: Kriging,
    positions: Positions,
    drift: Sequence[tuple[Column, bool]],
    units: Floats | float = 1.0,
) -> list[str]:
    """Return a line on the covariance, and one on the slopes if there are any.

    `drift` names each column and says whether it holds dates. A step of 1 along each axis of
    kriging's points is so many `units`: kilometres on the sphere, seconds, or a column's own.
    """
    covariance = kriging.covariance
    transform = covariance.transform / np.reshape(units, (-1, 1))
    _, ranges, _ = describe_covariance(replace(covariance, transform=transform))
    columns, reaches = positions.columns, []
    n_place = min(covariance.n_space, 2)
    if n_place == 2:
        unit = " km" if positions.latlon else ""
        names = ", ".join(map(column_label, columns[:2]))
        lengths = dict.fromkeys(f"{length:.3g}" for length in ranges[:2])
        reaches.append(f"{' by '.join(lengths)}{unit} in {names}")
    for length, column in list(zip(ranges, columns, strict=True))[2 * (n_place == 2) :]:
        text = f"{length / SECONDS_A_DAY:.3g} days" if column in positions.time else f"{length:.3g}"
        reaches.append(f"{text} in {column_label(column)}")
    variances = f"sill {covariance.sill:.3g}; nugget {covariance.nugget:.3g}"
    lines = [f"range {' and '.join(reaches)}; {variances}"]
    if drift:
        each = zip(kriging.slopes, kriging.slope_errors, drift, strict=True)
        slopes = (_describe_slope(slope, error, *column) for slope, error, column in each)
        lines.append(f"slope {'; '.join(slopes)}")
    return lines
