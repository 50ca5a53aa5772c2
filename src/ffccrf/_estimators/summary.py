"""The table that an estimator's ``summary`` returns."""

from html import escape
from typing import Any

from sklearn.pipeline import Pipeline

from ffccrf._support.types import Floats
from ffccrf._table.profile import Profile
from ffccrf._table.schema import Schema

# A line names this many columns, and counts the rest.
_NAMED_COLUMNS = 8


class Summary(str):
    """Text that shows as a table, without quotes, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def summarize(
    parts: list[tuple[str, Any]], weights: Floats, shares: Floats, blend: Floats, schema: Schema
) -> Summary:
    width = max(len("name"), *(len(name) for name, _ in parts))
    lines = [f"{'name':<{width}}  {'share':>6}  {'weight':>9}  what"]
    lines += [
        f"{name:<{width}}  {share:>6.1%}  {weight:>9.3g}  {_describe(part)}"
        for (name, part), weight, share in zip(parts, weights, shares, strict=True)
    ]
    if len(blend) > 1 and any(part.on == "residuals" for _, part in parts[len(blend) :]):
        pairs = zip(parts, blend, strict=False)
        mix = " + ".join(f"{share:.0%} {name}" for (name, _), share in pairs if share >= 0.005)
        lines.append(f"Residuals are taken from {mix}.")
    if len(parts) == len(blend):
        lines.append("There are no kernels: the prediction is the base models' weighted mean.")
    return Summary("\n".join([*lines, *describe_columns(schema)]))


def describe_columns(schema: Schema) -> list[str]:
    """Return lines that say how each column of X was read, and which are the position."""
    profile = schema.profile
    if profile is None:
        return []
    by_reading: dict[str, list[str]] = {}
    for position, name in enumerate(profile.names):
        if position == schema.group_position:
            reading, detail = "groups", len(schema.group_codes)
        else:
            reading = _reading(profile, position)
            detail = profile.n_categories.get(position, 0) if reading == "categories" else 0
        by_reading.setdefault(reading, []).append(f"{name} ({detail})" if detail else str(name))
    lines = []
    # Where the user's own models get nothing but numbers, nothing was open to interpretation.
    if profile.encoded is not None or set(by_reading) - {"numbers", "groups"}:
        lines = [f"Read as {reading}: {_some(names)}." for reading, names in by_reading.items()]
    if schema.positions is not None and schema.positions.columns:
        names = [str(column) for column in schema.positions.columns]
        sphere = "" if schema.positions.latlon is None else ", on the sphere"
        lines.append(f"Coordinates{sphere}: {_some(names)}.")
    return lines


def _reading(profile: Profile, position: int) -> str:
    kind = profile.kinds[position]
    if kind == "nested":
        return "objects for the base models"
    if kind != "geometry" and profile.encoded is not None and position not in profile.encoded:
        return "constant, and left out"
    return "categories" if kind == "text" else profile.cells[position] or "numbers"


def _some(names: list[str]) -> str:
    rest = len(names) - _NAMED_COLUMNS
    return ", ".join(names[:_NAMED_COLUMNS]) + (f" and {rest} more" if rest > 0 else "")


def _describe(part: Any) -> str:
    while isinstance(part, Pipeline) or hasattr(part, "regressor"):
        part = part[-1] if isinstance(part, Pipeline) else part.regressor
    # Our own kernels and base models say what they are.
    return part._describe() if hasattr(part, "_describe") else f"base model {type(part).__name__}"
