"""The stages of ``predict``, from a table to means, deviations and draws in the units of y."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.bases import predict_bases
from ffccrf._estimators.regression.fitted import FittedRegression
from ffccrf._estimators.regression.messages import warn_of_prediction
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._gaussian.calibration import calibrated_variance
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Posterior, Request, infer
from ffccrf._kernels.coordinates import Coordinates, naming_the_cause, refuse_infinities
from ffccrf._support.types import Column, Floats
from ffccrf._table.table import Table

# The sampling error allowed in standard deviations. Calibration is rougher than this anyway.
_MARGINAL_TOL, _CALIBRATED_TOL = 0.03, 0.05


class Wanted(NamedTuple):
    std: bool
    n_draws: int = 0
    draw_seed: int = 0


class Prediction(NamedTuple):
    """What was not wanted is empty."""

    mean: Floats
    std: Floats
    draws: Floats


class Predictor(NamedTuple):
    """A fitted model; `weights` are α then β, for y in its own units."""

    options: RegressionOptions
    estimators: list[tuple[str, Any]]
    weights: Floats
    fitted: FittedRegression

    def predict(self, table: Table, y_known: Floats | None, wanted: Wanted) -> Prediction:
        options, fitted = self.options, self.fitted
        request = self._request(wanted)
        nodes, values = self.read(table, y_known)
        if not request.linked:
            refuse_infinities(values)  # no filter will read these rows
        with naming_the_cause(fitted.kernels.named, values):
            linked = _linked_to_labels(fitted, nodes, options.neighbors)
            posterior = infer(linked, request, runner_of(options))
        if not posterior.converged:
            warn_of_prediction(options)
        mean, std, draws = posterior.mean, np.empty(0), np.empty(0)
        mean *= fitted.label_scale.scale
        mean += fitted.label_scale.centre
        if wanted.std:
            std = (
                np.sqrt(_variance(fitted, nodes, posterior, options.variance))
                * fitted.label_scale.scale
            )
        if y_known is not None:
            known = ~np.isnan(y_known)
            mean[known] = y_known[known]
            if wanted.std:
                std[known] = 0.0
        if wanted.n_draws:
            draws = mean[:, None] + posterior.noise * (std / np.sqrt(posterior.marginal))[:, None]
        return Prediction(mean, std, draws)

    def read(self, table: Table, y: Floats | None) -> tuple[Nodes, dict[Column, Floats]]:
        """Return the rows as nodes, and the columns of their kernels."""
        fitted, position = self.fitted, self.fitted.schema.group_position
        groups = fitted.schema.groups(table)
        bases = predict_bases(self.estimators, table, fitted.schema, y)
        predictions = {name: b.values for (name, _), b in zip(self.estimators, bases, strict=True)}
        values = Coordinates(table, predictions, position).read(fitted.kernels.named)
        rows = fitted.kernels.rows(values, table.n_rows, groups)
        return fitted.label_scale.nodes(rows, bases, y), values

    def _request(self, wanted: Wanted) -> Request:
        request = mean_request(
            self.options, self.weights * self.fitted.label_scale.scale**2, self.fitted.seed
        )
        if not wanted.std:
            return request
        variance = self.options.variance
        if variance == "calibrated" and self.fitted.curves is None:
            raise ValueError("This model was not fitted with variance='calibrated'. Fit it again.")
        tol = _CALIBRATED_TOL if variance == "calibrated" else _MARGINAL_TOL
        return replace(
            request,
            marginal_tol=tol if variance != "mean_field" or wanted.n_draws else None,
            rough=variance == "calibrated",
            conditional_variance=variance == "mean_field",
            n_draws=wanted.n_draws,
            draw_seed=wanted.draw_seed,
        )


def _linked_to_labels(fitted: FittedRegression, nodes: Nodes, neighbors: str) -> Nodes:
    if neighbors == "batch" or not nodes.rows.links:
        return nodes
    labelled = fitted.labelled
    if labelled is None:
        raise ValueError(
            f"This model was fitted with neighbors='batch' and kept no training rows. Fit it "
            f"again to use neighbors={neighbors!r}."
        )
    if neighbors == "train" and nodes.y is not None:
        # New rows do not see each other here, so the known ones join the training rows.
        known = nodes.take(~np.isnan(nodes.y))
        labelled = labelled.joined_by(known.rows, known.labels, known.labels - known.blend)
    return nodes.linked_to(labelled)


def _variance(fitted: FittedRegression, nodes: Nodes, posterior: Posterior, kind: str) -> Floats:
    variance = posterior.conditional if kind == "mean_field" else posterior.marginal
    if kind == "calibrated" and fitted.curves is not None:
        variance = calibrated_variance(fitted.curves, variance, posterior.support)
    cap = np.where(
        nodes.lacks_prediction(), fitted.label_scale.variance / fitted.label_scale.scale**2, np.inf
    )
    return np.minimum(variance, cap)
