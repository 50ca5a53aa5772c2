"""Kriging as a base model: new rows with their trend, their graphs and any known labels."""

from typing import NamedTuple

import numpy as np

from ffccrf._base_models.prediction import BasePrediction
from ffccrf._kriging import Kriging, KrigingLabels
from ffccrf._support.types import Floats, Indices


def left_out(kriging: Kriging, y: Floats) -> BasePrediction:
    """Predict each of `y` from the others. Kriging's own labels are those less a trend."""
    mean, variance = kriging.held_out()
    return BasePrediction(y - kriging.labels.values + mean, None, variance)


class KrigedRows(NamedTuple):
    kriging: Kriging
    points: Floats
    groups: Indices | None
    trend: Floats
    y_known: Floats | None
    drift: Floats | None = None

    def predict(self, with_variance: bool = True) -> BasePrediction:
        """A known row is predicted from the others, as the training rows were."""
        kriging, known = self._with_known()
        rows = self.points, self.groups, self.drift
        if with_variance:
            mean, variance = kriging.predict(*rows)
        else:
            mean, variance = kriging.predict_mean(*rows), np.empty(len(self.trend))
        if len(known):
            mean[known], variance[known] = kriging.held_out(rows=slice(-len(known), None))
        return BasePrediction(self.trend + mean, None, variance if with_variance else None)

    def draw_errors(self, n_draws: int, rng: np.random.Generator) -> Floats:
        kriging = self._with_known()[0]
        return kriging.draw_errors(self.points, self.groups, n_draws, rng, self.drift)

    def _with_known(self) -> tuple[Kriging, Indices]:
        if self.y_known is None:
            return self.kriging, np.empty(0, np.intp)
        residuals = self.y_known - self.trend
        labels = KrigingLabels.of(self.points, residuals, self.groups, drift=self.drift)
        return self.kriging.joined(labels), np.flatnonzero(labels.usable)
