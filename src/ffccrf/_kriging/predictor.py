"""Kriging with a known covariance: at new points, at held-out labels, and in joint draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels, group_codes, is_placed
from ffccrf._kriging.simulation import draw_field_errors
from ffccrf._kriging.solvers import DenseSolver, Kriged, LocalSolver, Merged
from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices, Mask, Selection

# Up to here all labels are used, which costs no more than finding and weighing the nearest.
MOST_DENSE = 600
# Up to here all labels still give the mean, whose map then has no seams. Its time for a row grows
# only as fast as the labels, where the variance's grows with their square.
MOST_FOR_DENSE_MEAN = 3000
N_NEIGHBORS, N_NEIGHBORS_WITH_FURTHER_AXES = 32, 64
# A row's time grows with the cube of its neighbours.
MOST_NEIGHBORS = 1000
# More sets than this are held out in as many bundles.
MOST_ROUNDS = 32


@dataclass(frozen=True)
class Kriging(Stored):
    """Labels about a constant mean. Points (n, d) may hold NaN; groups are integer codes.

    Each variance is that of a new label: with the nugget and the mean's uncertainty, and without
    a measurement error. A point with NaN, or in a group without labels, gets the prior.
    """

    covariance: KrigingCovariance
    labels: KrigingLabels
    mean: float
    mean_variance: float
    n_neighbors: int | None = None

    @classmethod
    def of(
        cls, covariance: KrigingCovariance, labels: KrigingLabels, n_neighbors: int | None = None
    ) -> "Kriging":
        """Estimate the mean. With `n_neighbors` None, all labels are used if they are few."""
        known = labels.values[~np.isnan(labels.values)]
        start = float(known.mean()) if len(known) else 0.0
        kriging = cls(covariance, labels, start, 0.0, n_neighbors)
        if not labels.usable.any():
            return kriging
        solver = kriging._solver
        if not isinstance(solver, DenseSolver):
            sample = solver.labels[sample_rows(len(solver.labels), MOST_DENSE)]
            solver = DenseSolver(covariance, Merged(sample))
        shift, variance = solver.best_mean()
        return replace(kriging, mean=start + shift, mean_variance=variance)

    @property
    def prior_variance(self) -> float:
        return self.covariance.sill + self.covariance.nugget + self.mean_variance

    def joined(self, more: KrigingLabels) -> "Kriging":
        """Add labels. The mean stays, so that they tell nothing about other groups."""
        return replace(self, labels=self.labels + more[more.usable])

    def predict(self, points: Floats, groups: Indices | None = None) -> tuple[Floats, Floats]:
        """Return the mean and the variance at each point."""
        mean, variance = self._predict(points, groups)
        return self.predict_mean(points, groups) if self._has_dense_mean else mean, variance

    def predict_mean(self, points: Floats, groups: Indices | None = None) -> Floats:
        return self._predict(points, groups, mean_only=True)[0]

    def held_out(
        self, sets: Indices | None = None, *, rows: Selection = slice(None)
    ) -> tuple[Floats, Floats]:
        """Predict some labels, each without itself or without all that share its code in `sets`."""
        wanted = np.arange(len(self.labels))[rows]
        targets = self.labels[wanted]
        mean, variance = np.empty((2, len(wanted)))
        if sets is None:
            usable, rest = targets.usable, targets[~targets.usable]
            visits = (np.cumsum(self.labels.usable) - 1)[wanted[usable]]
            kriged = self._solver.leave_one_out(visits) if len(visits) else None
            mean, variance = self._finished(usable, kriged)
            mean[~usable], variance[~usable] = self.predict(rest.points, rest.groups)
            return mean, variance
        codes = np.unique(sets, return_inverse=True)[1]
        rounds = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % MOST_ROUNDS
        for turn in np.unique(rounds[wanted]):
            hidden, others = (
                rounds[wanted] == turn,
                replace(self, labels=self.labels[rounds != turn]),
            )
            mean[hidden], variance[hidden] = others._predict(
                targets.points[hidden], targets.groups[hidden]
            )
        return mean, variance

    def draw_errors(
        self, points: Floats, groups: Indices | None, n_draws: int, rng: np.random.Generator
    ) -> Floats:
        """Return joint draws (n, n_draws) of new labels less their predictions."""
        covariance, placed = self.covariance, is_placed(points)
        own = covariance.nugget + np.where(placed, 0, covariance.sill)
        errors = np.sqrt(own)[:, None] * rng.standard_normal((len(points), n_draws))
        mean_errors = np.sqrt(self.mean_variance) * rng.standard_normal(n_draws)
        errors[~placed] += mean_errors
        if placed.any():
            errors[placed] += draw_field_errors(
                covariance,
                self._merged.labels,
                covariance.scaled(points[placed]),
                group_codes(groups, len(points))[placed],
                mean_errors,
                rng,
            )
        return errors

    @cached_property
    def _merged(self) -> Merged:
        labels = self.labels[self.labels.usable]
        points, noise = self.covariance.scaled(labels.points), labels.noise + self.covariance.nugget
        return Merged(KrigingLabels(points, labels.values - self.mean, labels.groups, noise))

    @cached_property
    def _solver(self) -> DenseSolver | LocalSolver:
        covariance, merged = self.covariance, self._merged
        if len(merged.labels) <= (self.n_neighbors or MOST_DENSE):
            return DenseSolver(covariance, merged)
        usual = N_NEIGHBORS_WITH_FURTHER_AXES if covariance.has_further_axes else N_NEIGHBORS
        return LocalSolver(covariance, merged, min(self.n_neighbors or usual, MOST_NEIGHBORS))

    @property
    def _has_dense_mean(self) -> bool:
        """Whether the mean comes from all labels, although the variance does not."""
        n_labels = len(self._merged.labels)
        return self.n_neighbors is None and MOST_DENSE < n_labels <= MOST_FOR_DENSE_MEAN

    @cached_property
    def _mean_solver(self) -> DenseSolver | LocalSolver:
        return DenseSolver(self.covariance, self._merged) if self._has_dense_mean else self._solver

    def _predict(
        self, points: Floats, groups: Indices | None, *, mean_only: bool = False
    ) -> tuple[Floats, Floats]:
        placed, kriged = is_placed(points), None
        if placed.any() and len(self._merged.labels):
            scaled, codes = self.covariance.scaled(points[placed]), group_codes(groups, len(points))
            solver = self._mean_solver if mean_only else self._solver
            kriged = solver.predict(scaled, codes[placed], with_variance=not mean_only)
        return self._finished(placed, kriged)

    def _finished(self, rows: Mask, kriged: Kriged | None) -> tuple[Floats, Floats]:
        mean, variance = np.full(len(rows), self.mean), np.full(len(rows), self.prior_variance)
        if kriged is not None:
            mean[rows] += kriged.value
            from_mean = (1 - kriged.weight) ** 2 * self.mean_variance
            variance[rows] = kriged.variance + self.covariance.nugget + from_mean
        return mean, variance
