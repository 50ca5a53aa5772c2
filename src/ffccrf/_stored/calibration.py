"""The calibrations of formats 1 and 2, which today are one `Calibration` of plain values."""

from typing import Any

import numpy as np

from ffccrf._support.pickling import Stored, blank
from ffccrf._support.types import Floats


class VarianceCurve(Stored):
    pass


class ErrorShape(Stored):
    pass


class Novelty(Stored):
    pass


class Remoteness(Stored):
    pass


class WatchedColumn(Stored):
    pass


def calibration_of_format_1(curves: Floats) -> Any:
    """Format 1 has ``gain * v**power`` between the least and greatest v, and no other covariate."""
    converted = []
    for gain, power, least, greatest in curves:
        knots = np.log([least, greatest])
        factors = {"variance": (knots, (power - 1) * knots)}
        converted.append({"gain": gain, "factors": factors, "extrapolation_weights": {}})
    calibration = blank("Calibration")
    vars(calibration)["curves"] = tuple(converted)
    return calibration


def upgrade_calibration_of_format_2(fitted: Any, beta: Floats) -> None:
    """Merge a fitted regression's `Novelty` into its calibration, in place."""
    # A shallow copy of a model shares its fitted state, which may then be upgraded already.
    novelty = vars(fitted).pop("novelty", None)
    if novelty is None or fitted.calibration is None:
        return
    fields, remote = vars(fitted.calibration), novelty.remoteness
    fields["curves"] = tuple(map(_curve, fields["curves"]))
    fields["shape"] = fields["shape"].levels, fields["shape"].quantiles
    fields["columns"] = tuple(map(vars, novelty.columns))
    fields["tried_the_future"] = novelty.tried_the_future
    if remote.usual_pull > 0:
        # It measured the precision that labels lend a row, which is 4 β times the degree.
        weights = 4 * beta * fitted.label_scale.scale**2 / remote.usual_pull
        fields["remote_weights"], fields["remote_effect"] = tuple(weights.tolist()), remote.effect


def _curve(old: Any) -> dict[str, Any]:
    return {
        "gain": old.gain,
        # A model of format 1 may have been stored again in format 2.
        "factors": {name.replace("reference", "variance"): f for name, f in old.factors.items()},
        "extrapolation_weights": old.novelty_weights,
        "narrowest": old.narrowest,
    }
