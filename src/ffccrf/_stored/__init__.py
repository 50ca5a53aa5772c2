"""The stored form of a model: its format version, the names that pickles hold, and migrations.

Format 1 names `TableEncoder` and `BoostedLinear` here. Later formats name only `blank`, which
finds a class by its bare name.
"""

from typing import Any

from ffccrf._base_models.encoder import TableEncoder
from ffccrf._stored.calibration import calibration_of_format_1, upgrade_calibration_of_format_2
from ffccrf._stored.defaults import BoostedLinear
from ffccrf._stored.regression import upgrade_regression_of_format_2
from ffccrf._support.pickling import blank

__all__ = ["FORMAT_VERSION", "BoostedLinear", "TableEncoder", "blank", "upgraded"]

FORMAT_VERSION = 3


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled state in today's format, less its version."""
    state = dict(state)
    version = state.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was stored in format {version}, but this ffccrf reads formats up to "
            f"{FORMAT_VERSION}. Upgrade ffccrf to load it."
        )
    if version == 1 and "_memory" in state:
        state["_fitted"] = _from_format_1(state.pop("_memory"))
    if version == 2 and "_fitted" in state:
        upgrade_calibration_of_format_2(state["_fitted"], state["beta_"])
        upgrade_regression_of_format_2(state["_fitted"], state["estimators_"])
    return state


def _from_format_1(old: dict[str, Any]) -> Any:
    label_scale = _built(
        "LabelScale",
        centre=old["centre"],
        scale=old["scale"],
        variance=old["label_variance"],
        blend_weights=old["blend_weights"],
    )
    return _built(
        "FittedRegression",
        schema=_built(
            "Schema", group_position=old["group_position"], group_codes=old["group_codes"]
        ),
        label_scale=label_scale,
        kernels=_built("KernelSet", named=old["kernels"], backend=old["backend"]),
        seed=old["seed"],
        calibration=None if old["curves"] is None else calibration_of_format_1(old["curves"]),
        kept_rows=old["rows"],
    )


def _built(name: str, /, **fields: Any) -> Any:
    instance = blank(name)
    vars(instance).update(fields)
    return instance
