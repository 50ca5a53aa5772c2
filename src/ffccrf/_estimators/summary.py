"""The table that ``FFCCRFRegressor.summary`` returns."""

from html import escape
from typing import Any

from sklearn.pipeline import Pipeline

from ffccrf._base_models.readers import PredictionColumn
from ffccrf._kernels.gaussian_kernel import GaussianKernel, listed_bandwidths, used_columns
from ffccrf._support.types import Floats


class Summary(str):
    """Text that shows as a table, without quotes, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def summarize(
    parts: list[tuple[str, Any]], weights: Floats, shares: Floats, blend: Floats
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
    if isinstance(part, PredictionColumn):
        return f"base prediction in column {part.column!r}"
    if not isinstance(part, GaussianKernel):
        while isinstance(part, Pipeline) or hasattr(part, "regressor"):
            part = part[-1] if isinstance(part, Pipeline) else part.regressor
        return f"base model {type(part).__name__}"
    names = [c if isinstance(c, str) else f"x{c}" for c in used_columns(part)]
    if part.precision is not None:
        return f"kernel on {part.on}: {', '.join(names)}, with a full precision"
    widths = [f"{b:.3g}" if isinstance(b, float) else str(b) for b in listed_bandwidths(part)]
    if part.latlon is not None:
        names[:2], widths[0] = [f"({names[0]}, {names[1]})"], f"{widths[0]} km"
    return f"kernel on {part.on}: " + ", ".join(map(" ± ".join, zip(names, widths, strict=True)))
