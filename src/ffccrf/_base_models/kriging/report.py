"""What kriging has learned, as a line of a summary."""

from collections.abc import Sequence

from ffccrf._kriging import Kriging
from ffccrf._kriging.description import describe_covariance
from ffccrf._support.types import Column
from ffccrf._table.positions import Positions

SECONDS_PER_DAY = 86_400


def describe_kriging(kriging: Kriging, positions: Positions, drift: Sequence[Column] = ()) -> str:
    """Give the ranges, nugget and slopes. The points are the `positions`, in their own units."""
    covariance = kriging.covariance
    _, ranges, angle = describe_covariance(covariance)
    parts, further = [], list(zip(positions.columns, ranges, strict=True))
    if covariance.n_space > 1:
        unit = " km" if positions.latlon else ""
        parts.append(f"{_short(ranges[0])} by {_short(ranges[1])}{unit} at {angle:.0f}°")
        further = further[2:]
    for column, reach in further:
        size, unit = (SECONDS_PER_DAY, " days") if column in positions.time else (1, "")
        parts.append(f"{_short(reach / size)}{unit} in {column_name(column)}")
    text = f"range {', '.join(parts)}; "
    text += f"nugget {_short(covariance.nugget)}, sill {_short(covariance.sill)}"
    for column, slope, error in zip(drift, kriging.slopes, kriging.slope_errors, strict=False):
        text += f"; slope {_short(slope)} ± {error:.2g} in {column_name(column)}"
    return text


def column_name(column: Column) -> str:
    return column if isinstance(column, str) else f"x{column}"


def _short(number: float) -> str:
    """Three digits, as 2940 and not 2.94e+03."""
    return f"{float(f'{number:.3g}'):g}"
