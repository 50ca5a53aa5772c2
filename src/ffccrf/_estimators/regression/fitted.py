"""What a fitted regressor holds beside its public attributes. Every field is stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ffccrf._base_models.blend import blend_of, fit_blend
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.regression.training_rows import TrainingRows
from ffccrf._estimators.regression.transform import LabelTransform
from ffccrf._estimators.regression.uncertainty import Calibration
from ffccrf._gaussian.nodes import Nodes
from ffccrf._graph.rows import Rows
from ffccrf._graph.training_sums import LabelledRows
from ffccrf._support.label_noise import label_weights
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Mask
from ffccrf._table.schema import Schema


@dataclass(frozen=True)
class LabelScale(Stored):
    """The field works on ``(y − centre) / scale``. The scale is y's deviation, unless that is 0."""

    centre: float
    scale: float
    variance: float
    blend_weights: Floats

    @classmethod
    def of(cls, y: Floats, bases: list[BasePrediction], y_std: Floats | None) -> "LabelScale":
        if y_std is None:
            centre, variance, blend = y.mean(), y.var(), fit_blend(bases, y)
        else:
            # A wild label that is known to be wild must not set the scale or the blend.
            weights = label_weights(y - np.median(y), y_std**2)
            centre = np.average(y, weights=weights)
            variance = np.average((y - centre) ** 2, weights=weights)
            errors = [replace(base, values=np.sqrt(weights) * (base.values - y)) for base in bases]
            blend = fit_blend(errors, np.zeros(len(y)))
        spread = float(variance) if np.ptp(y) else 0.0
        return cls(float(centre), float(np.sqrt(spread)) or 1.0, spread, blend)

    def of_models(self, used: Mask) -> "LabelScale":
        """Return the scale with the blend of only some base models."""
        weights = self.blend_weights[used]
        return self if used.all() else replace(self, blend_weights=weights / weights.sum())

    def standardized(self, values: Floats) -> Floats:
        out = values - self.centre
        out *= 1 / self.scale
        return out

    def restored(self, values: Floats) -> Floats:
        out = values * self.scale
        out += self.centre
        return out

    def nodes(self, rows: Rows, bases: list[BasePrediction], y: Floats | None) -> Nodes:
        confidences = tuple(base.confidence for base in bases)
        predictions = tuple(self.standardized(base.values) for base in bases)
        for values, confidence in zip(predictions, confidences, strict=True):
            if confidence is not None:
                values[confidence == 0] = 0.0
        blend = blend_of(predictions, confidences, self.blend_weights)
        labels = None if y is None else self.standardized(y)
        return Nodes(rows, predictions, confidences, blend, labels)


@dataclass(frozen=True)
class FittedRegression(Stored):
    schema: Schema
    label_scale: LabelScale
    # Its own copy, so that editing `kernels_` does not change the fitted model.
    kernels: KernelSet
    seed: int
    calibration: Calibration | None
    # The fields of the `TrainingRows`, if new rows may be linked to them.
    kept_rows: dict[str, Any] | None
    transform: LabelTransform | None = None
    # Unknown in format 1, whose draws do not need it.
    n_labels: int = 0
    # The names of the base models that were given no weight, and that the calibration never saw.
    idle: tuple[str, ...] = ()
    # The names of those that answer in y's units, under a transform.
    in_y_units: tuple[str, ...] = ()

    @property
    def training(self) -> TrainingRows | None:
        return None if self.kept_rows is None else TrainingRows(**self.kept_rows)

    @cached_property
    def labelled(self) -> LabelledRows | None:
        """The training rows as neighbours, built at the first prediction."""
        return None if self.training is None else self.training.as_neighbours(self.kernels)
