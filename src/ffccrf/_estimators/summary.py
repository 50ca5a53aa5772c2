"""The table that ``FFCCRFRegressor.summary`` returns."""

from html import escape
from typing import Any

from sklearn.pipeline import Pipeline

from ffccrf._support.types import Floats
from ffccrf._table.schema import Schema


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
        lines.append("There are no kernels: rows do not inform each other.")
    return Summary("\n".join(lines))


def _describe(part: Any) -> str:
    while isinstance(part, Pipeline) or hasattr(part, "regressor"):
        part = part[-1] if isinstance(part, Pipeline) else part.regressor
    # Our own kernels and base models say what they are.
    return part._describe() if hasattr(part, "_describe") else f"base model {type(part).__name__}"
