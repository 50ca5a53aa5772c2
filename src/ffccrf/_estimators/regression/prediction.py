"""The stages of ``predict``, from a table to means, deviations and draws in the units of y."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.fitting import predict_base_models
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import BaseRows
from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.distribution import Distribution
from ffccrf._estimators.regression.draws import residual_errors, scores_of, with_shared_level
from ffccrf._estimators.regression.fitted import FittedRegression, LabelScale
from ffccrf._estimators.regression.messages import warn_of_future, warn_of_prediction
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._estimators.regression.uncertainty import Calibration, base_variance
from ffccrf._gaussian.error_shape import ErrorShape
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Posterior, Request, infer
from ffccrf._gaussian.spread import Spread
from ffccrf._kernels.coordinates import Coordinates, naming_the_cause, refuse_infinities
from ffccrf._support.types import Column, Floats
from ffccrf._table.table import Table

# The sampling error allowed in standard deviations. Calibration is rougher than this anyway.
_MARGINAL_TOL, _CALIBRATED_TOL = 0.03, 0.05


class NewRows(NamedTuple):
    table: Table
    base_rows: BaseRows
    bases: list[BasePrediction]
    nodes: Nodes
    # The columns of the kernels.
    values: dict[Column, Floats]


class Predictor(NamedTuple):
    """A fitted model; `weights` are α then β, for y before it is standardised."""

    options: RegressionOptions
    models: list[Adapter]
    weights: Floats
    fitted: FittedRegression
    # With the blend of the `models` alone.
    scale: LabelScale

    @classmethod
    def of(
        cls,
        options: RegressionOptions,
        estimators: list[tuple[str, Any]],
        alpha: Floats,
        beta: Floats,
        fitted: FittedRegression,
    ) -> "Predictor":
        """Leave out the idle base models, unless the user has since given them a weight."""
        used = np.array([name not in fitted.idle for name, _ in estimators]) | np.greater(alpha, 0)
        models = adapters_of(compress(estimators, used))
        return cls(
            options,
            models,
            np.append(np.compress(used, alpha), beta),
            fitted,
            fitted.label_scale.of_models(used),
        )

    def mean(self, table: Table, y_known: Floats | None) -> Floats:
        if self.fitted.transform is None:
            rows = self.read(table, y_known, with_variance=False)
            posterior = self._solve(rows, self._mean_request())[1]
            mean = self.fitted.label_scale.restored(posterior.mean)
        else:
            # The mean of a transformed y depends on its spread.
            mean = self._distribution(self.read(table, y_known))[0].moments()[0]
        return _as_given(mean, y_known)

    def moments(self, table: Table, y_known: Floats | None) -> tuple[Floats, Floats]:
        mean, std = self._intervals(self.read(table, y_known))[0].moments()
        return _as_given(mean, y_known), _as_given(std, None if y_known is None else 0 * y_known)

    def quantiles(self, table: Table, y_known: Floats | None, scores: Floats) -> Floats:
        return _as_given(self._intervals(self.read(table, y_known))[0].quantiles(scores), y_known)

    def draws(self, table: Table, y_known: Floats | None, n_draws: int, seed: int) -> Floats:
        """Take each row's quantile at jointly normal scores, which carry only the correlations."""
        rows, rng = self.read(table, y_known), np.random.default_rng(seed)
        calibration = self._calibration()
        from_labels = calibration is not None and calibration.from_labels
        kriged = self._kriged_errors(rows, n_draws, rng) if from_labels else None
        distribution, field = self._intervals(rows, 0 if kriged else n_draws, seed)
        scores = scores_of(*kriged or (field.noise, field.marginal))
        if from_labels and not kriged:
            scores = with_shared_level(scores, self.fitted.n_labels, rng)
        return _as_given(distribution.quantiles(scores), y_known)

    def read(self, table: Table, y_known: Floats | None, with_variance: bool = True) -> NewRows:
        fitted, transform, given = self.fitted, self.fitted.transform, y_known
        if transform is not None and y_known is not None:
            y_known = transform.checked(y_known, "y_known")
        groups, position = fitted.schema.groups(table), fitted.schema.group_position
        base_rows = BaseRows(table, position, groups, y_known, transform=transform, given_y=given)
        bases = predict_base_models(self.models, base_rows, fitted.in_y_units, with_variance)
        predictions = {m.name: b.values for m, b in zip(self.models, bases, strict=True)}
        coordinates = Coordinates(table, predictions, fitted.schema.group_position)
        values = coordinates.read(fitted.kernels.named)
        rows = fitted.kernels.rows(values, table.n_rows, groups)
        return NewRows(table, base_rows, bases, self.scale.nodes(rows, bases, y_known), values)

    def _kriged_errors(
        self, rows: NewRows, n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats] | None:
        """Return draws of a base model's errors, or else of the residuals', and their variance."""
        for model, base in zip(self.models, rows.bases, strict=True):
            if base.variance is None:
                continue
            if (errors := model.draw_errors(rows.base_rows, n_draws, rng)) is not None:
                return errors, base.variance
        names, beta = [model.name for model in self.models], self.weights[len(self.models) :]
        return residual_errors(self.fitted, beta, names, rows.nodes, rows.values, n_draws, rng)

    def _calibration(self) -> Calibration | None:
        if self.options.variance != "calibrated":
            return None
        if self.fitted.calibration is None:
            raise ValueError("This model was not fitted with variance='calibrated'. Fit it again.")
        return self.fitted.calibration

    def _mean_request(self) -> Request:
        weights = self.weights * self.fitted.label_scale.scale**2
        return mean_request(self.options, weights, self.fitted.seed)

    def _solve(self, rows: NewRows, request: Request) -> tuple[Nodes, Posterior]:
        """Return the nodes with their edges to labels, and the field's answer."""
        if not request.linked:
            refuse_infinities(rows.values)  # no filter will read these rows
        with naming_the_cause(self.fitted.kernels.named, rows.values):
            nodes = _linked_to_labels(self.fitted, rows.nodes, self.options.neighbors)
            posterior = infer(nodes, request, runner_of(self.options))
        if not posterior.converged:
            warn_of_prediction(self.options)
        return nodes, posterior

    def _intervals(
        self, rows: NewRows, n_draws: int = 0, seed: int = 0
    ) -> tuple[Distribution, Posterior]:
        calibration = self.fitted.calibration
        if calibration and (position := calibration.untried_future(rows.table)) is not None:
            warn_of_future(rows.table.name(position))
        return self._distribution(rows, n_draws, seed)

    def _distribution(
        self, rows: NewRows, n_draws: int = 0, seed: int = 0
    ) -> tuple[Distribution, Posterior]:
        fitted, kind = self.fitted, self.options.variance
        calibration = self._calibration()
        request = self._mean_request()
        if n_draws or not (calibration and calibration.from_labels):
            tol = _CALIBRATED_TOL if calibration else _MARGINAL_TOL
            request = replace(
                request,
                marginal_tol=tol if kind != "mean_field" or n_draws else None,
                rough=calibration is not None,
                conditional_variance=kind == "mean_field",
                n_draws=n_draws,
                draw_seed=seed,
            )
        nodes, posterior = self._solve(rows, request)
        added: Floats | float = 0.0
        if calibration is None:
            usual = posterior.conditional if kind == "mean_field" else posterior.marginal
            level, shape = posterior.mean, ErrorShape.normal()
        else:
            usual, added, level = self._calibrated(calibration, rows, nodes, request, posterior)
            shape = ErrorShape(*calibration.shape)
        scale = fitted.label_scale
        if (lacking := nodes.lacks_prediction()).any():
            usual = np.where(lacking, np.minimum(usual, scale.variance / scale.scale**2), usual)
        return Distribution(
            posterior.mean, usual, added, level, shape, scale, fitted.transform
        ), posterior

    def _calibrated(
        self,
        calibration: Calibration,
        rows: NewRows,
        nodes: Nodes,
        request: Request,
        posterior: Posterior,
    ) -> tuple[Floats, Floats | float, Floats]:
        """Return the variance but for extrapolation, what that adds, and each row's level."""
        fitted, scale = self.fitted, self.fitted.label_scale
        has_known = nodes.y is not None and self.options.neighbors == "all"
        if has_known and (calibration.from_labels or len(calibration.curves) == 1):
            # Known rows are labels, and no mere neighbours.
            nodes = _linked_to_labels(fitted, rows.nodes, "train")
        spread = Spread.of(nodes, request, None if calibration.from_labels else posterior)
        own = base_variance(rows.bases) if calibration.from_base else None
        own = None if own is None else own / scale.scale**2
        return *calibration.variances(nodes, spread, own, rows.table), spread.level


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


def _as_given(results: Floats, y_known: Floats | None) -> Floats:
    if y_known is not None:
        known = ~np.isnan(y_known)
        results[known] = y_known[known].reshape(-1, *[1] * (results.ndim - 1))
    return results
