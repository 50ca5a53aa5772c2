"""Kriging with a known covariance: at new points, at the labels, and in joint draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ffccrf._kriging.continuous import ContinuousSolver
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels, drift_columns, group_codes, is_placed
from ffccrf._kriging.mean import LinearMean, least_squares
from ffccrf._kriging.simulation import draw_field_errors
from ffccrf._kriging.solvers import DenseSolver, Kriged, LocalSolver, Merged
from ffccrf._kriging.stations import Sites
from ffccrf._kriging.vecchia import conditioned_rows, whitened
from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices, Selection

# Up to here all labels are used, at a few microseconds a row.
MOST_DENSE = 600
# The labels whose contrasts with their neighbours give the slopes.
N_FOR_SLOPES = 5000


@dataclass(frozen=True)
class Kriging(Stored):
    """Labels about a mean that is constant, or linear in the columns of their drift.

    Points (n, d) and a drift (n, p) may hold NaN; groups are integer codes. Each variance is that
    of a new label: with the nugget and the uncertainty of the mean and slopes, and without a
    measurement error. A point with NaN, or in a group without labels, gets the prior.
    """

    covariance: KrigingCovariance
    labels: KrigingLabels
    mean: float
    mean_variance: float
    n_neighbors: int | None = None
    # With a drift: the fields of a `LinearMean` after its level.
    drift_terms: tuple[Floats, ...] | None = None
    # Models stored in format 2 keep their hard neighbourhoods, and so their predictions.
    is_continuous: bool = False

    @classmethod
    def of(
        cls, covariance: KrigingCovariance, labels: KrigingLabels, n_neighbors: int | None = None
    ) -> "Kriging":
        """Estimate the mean and slopes. A drift column that is constant gets a slope of 0."""
        kriging = cls(covariance, labels, 0.0, 0.0, n_neighbors, is_continuous=True)
        rows = labels.usable if labels.usable.any() else ~np.isnan(labels.values)
        if not rows.any():
            return kriging
        mean = least_squares(labels[rows])[0]
        if not labels.usable.any():
            return kriging._about(mean._replace(root=0 * mean.root))
        # How little a label with a gap counts depends on the slopes, so those are found twice.
        for _ in range(1 + np.isnan(labels.drift_columns).any()):
            mean = mean.refitted(kriging._about(mean)._whitened())
        return kriging._about(mean)

    @property
    def slopes(self) -> Floats:
        """One for each column of the drift, in its units."""
        return self._mean.slopes

    @property
    def slope_errors(self) -> Floats:
        """The slopes' standard errors, given the covariance."""
        return np.linalg.norm(self._mean.root[1:], axis=1)

    def joined(self, more: KrigingLabels) -> "Kriging":
        """Add labels. The mean stays, so that they tell nothing about other groups."""
        return replace(self, labels=self.labels + more[more.usable])

    def predict(
        self, points: Floats, groups: Indices | None = None, drift: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the mean and the variance at each point."""
        return self._finished(self._krige(points, groups, True), drift)

    def predict_mean(
        self, points: Floats, groups: Indices | None = None, drift: Floats | None = None
    ) -> Floats:
        """Return the mean alone, which spares the work for the variance."""
        residual = self._krige(points, groups, False).values[:, 0]
        return self._mean.at(drift_columns(drift, len(points))) + residual

    def held_out(self, *, rows: Selection = slice(None)) -> tuple[Floats, Floats]:
        """Predict some labels, each from all others. The mean and slopes stay those of all."""
        wanted = np.arange(len(self.labels))[rows]
        return self._finished(self._leave_one_out(wanted), self.labels.drift_columns[wanted])

    @cached_property
    def smoothed(self) -> tuple[Floats, Floats]:
        """The mean and variance of each label less its measurement error, given all labels."""
        labels, kriged = self.labels, self._leave_one_out(np.arange(len(self.labels)))
        mean, variance = self._finished(kriged, labels.drift)
        # Given the mean and slopes, a label and its prediction from the others are independent.
        apart = kriged.variance + self._own_variance(labels.drift_columns)
        kept = np.where(np.isnan(labels.values), 1, labels.noise / (labels.noise + apart))
        mean = mean + (1 - kept) * np.nan_to_num(labels.values - mean)
        return mean, kept * apart + kept**2 * (variance - apart)

    def draw_errors(
        self,
        points: Floats,
        groups: Indices | None,
        n_draws: int,
        rng: np.random.Generator,
        drift: Floats | None = None,
    ) -> Floats:
        """Return joint draws (n, n_draws) of new labels less their predictions."""
        covariance, placed = self.covariance, is_placed(points)
        drift = drift_columns(drift, len(points))
        own = self._own_variance(drift) + np.where(placed, 0, covariance.sill)
        errors = np.sqrt(own)[:, None] * rng.standard_normal((len(points), n_draws))
        loadings = self._mean.loadings(drift) - self._krige(points, groups, True).values[:, 1:]
        errors += loadings @ rng.standard_normal((loadings.shape[1], n_draws))
        if placed.any():
            codes = group_codes(groups, len(points))[placed]
            scaled = self._scaled(points[placed], codes)
            errors[placed] += draw_field_errors(
                covariance, self._merged.labels, scaled, codes, n_draws, rng
            )
        return errors

    @cached_property
    def _mean(self) -> LinearMean:
        if self.drift_terms is None:
            return LinearMean.constant(self.mean, self.mean_variance)
        return LinearMean(self.mean, *self.drift_terms)

    def _about(self, mean: LinearMean) -> "Kriging":
        terms = None if self.labels.drift is None else tuple(mean[1:])
        variance = float(mean.root[0] @ mean.root[0])
        return replace(self, mean=mean.level, mean_variance=variance, drift_terms=terms)

    def _own_variance(self, drift: Floats) -> Floats:
        return self.covariance.nugget + self._mean.gap_variance(drift)

    @cached_property
    def _merged(self) -> Merged:
        """The labels as the solvers take them: their columns are the residual and the loadings."""
        labels, mean = self.labels[self.labels.usable], self._mean
        drift = labels.drift_columns
        columns = np.column_stack([labels.values - mean.at(drift), mean.loadings(drift)])
        noise = labels.noise + self._own_variance(drift)
        points = self.covariance.scaled(labels.points)
        return Merged(KrigingLabels(points, columns, labels.groups, noise))

    def _whitened(self) -> Floats:
        """Return the columns as rows with independent errors, for generalised least squares."""
        covariance, labels = self.covariance, self._merged.labels
        if isinstance(self._solver, DenseSolver):
            rows = self._solver.whitened()
        elif self.drift_terms is None:
            sample = labels[sample_rows(len(labels), MOST_DENSE)]
            rows = DenseSolver(covariance, Merged(sample)).whitened()
        else:
            labels = labels[np.random.default_rng(0).permutation(len(labels))]
            chosen = conditioned_rows(covariance, labels.points, labels.groups, N_FOR_SLOPES)
            rows = whitened(covariance, labels.points, labels.noise, labels.values, *chosen)
        return np.vstack([rows, self._merged.contrasts()])

    @cached_property
    def _solver(self) -> DenseSolver | LocalSolver:
        covariance, merged = self.covariance, self._merged
        if len(merged.labels) <= (self.n_neighbors or MOST_DENSE):
            return DenseSolver(covariance, merged)
        if self.n_neighbors is None and self.is_continuous:
            return ContinuousSolver(covariance, merged)
        return LocalSolver(covariance, merged, self.n_neighbors)

    @cached_property
    def _sites(self) -> Sites:
        return Sites(self.covariance, self._merged.labels)

    def _scaled(self, points: Floats, groups: Indices) -> Floats:
        scaled = self.covariance.scaled(points)
        if self.covariance.site_variance and len(self._merged.labels):
            return self._sites.snapped(scaled, groups)
        return scaled

    def _krige(self, points: Floats, groups: Indices | None, with_variance: bool) -> Kriged:
        placed, codes = is_placed(points), group_codes(groups, len(points))
        if not (placed.any() and len(self._merged.labels)):
            return self._from_no_labels(len(points))
        if placed.all():
            return self._solver.predict(self._scaled(points, codes), codes, with_variance)
        values, variance = self._krige(points[placed], codes[placed], with_variance)
        kriged = self._from_no_labels(len(points))
        kriged.values[placed, : values.shape[1]], kriged.variance[placed] = values, variance
        return kriged

    def _leave_one_out(self, wanted: Indices) -> Kriged:
        targets = self.labels[wanted]
        usable, rest = targets.usable, targets[~targets.usable]
        visits = (np.cumsum(self.labels.usable) - 1)[wanted[usable]]
        kriged = self._from_no_labels(len(wanted))
        if len(visits):
            kriged.values[usable], kriged.variance[usable] = self._solver.leave_one_out(visits)
        kriged.values[~usable], kriged.variance[~usable] = self._krige(
            rest.points, rest.groups, True
        )
        return kriged

    def _from_no_labels(self, n_rows: int) -> Kriged:
        n_columns = 1 + self._mean.root.shape[1]
        return Kriged(np.zeros((n_rows, n_columns)), np.full(n_rows, self.covariance.sill))

    def _finished(self, kriged: Kriged, drift: Floats | None) -> tuple[Floats, Floats]:
        drift = drift_columns(drift, len(kriged.values))
        # What the labels' weights do not reproduce of the mean's columns carries their error.
        left = self._mean.loadings(drift) - kriged.values[:, 1:]
        variance = kriged.variance + self._own_variance(drift) + np.einsum("ij,ij->i", left, left)
        return self._mean.at(drift) + kriged.values[:, 0], variance
