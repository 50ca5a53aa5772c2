"""The mean that labels vary about: a constant, and a slope in each column of a drift."""

from typing import NamedTuple

import numpy as np

from ffccrf._kriging.labels import KrigingLabels
from ffccrf._support.label_noise import label_weights
from ffccrf._support.types import Floats

# A combination of standardised columns with less variance than this counts as constant.
LEAST_VARIANCE = 1e-12


class LinearMean(NamedTuple):
    """``level + (drift − center) @ slopes``. A gap in a column stands for that column's centre.

    The error of ``(level, *slopes)`` is `root` times a vector of standard normal numbers.
    """

    level: float
    slopes: Floats
    center: Floats
    column_covariance: Floats
    root: Floats

    @classmethod
    def constant(cls, level: float, variance: float) -> "LinearMean":
        none = np.empty(0)
        return cls(level, none, none, np.empty((0, 0)), np.sqrt([[variance]]))

    def at(self, drift: Floats) -> Floats:
        return self.level + self.centered(drift) @ self.slopes

    def centered(self, drift: Floats) -> Floats:
        return np.where(np.isnan(drift), 0, drift - self.center)

    def loadings(self, drift: Floats) -> Floats:
        """Return how each row's mean moves with each of the coefficients' independent errors."""
        return self.root[0] + self.centered(drift) @ self.root[1:]

    def gap_variance(self, drift: Floats) -> Floats:
        """Return the variance that each row's unknown columns add to its label."""
        unknown = np.isnan(drift) * self.slopes
        return np.einsum("ij,ij->i", unknown @ self.column_covariance, unknown)

    def moved(self, change: Floats) -> "LinearMean":
        """Return the mean that is higher by ``loadings @ change``."""
        step = self.root @ change
        return self._replace(level=float(self.level + step[0]), slopes=self.slopes + step[1:])

    def refitted(self, whitened: Floats) -> "LinearMean":
        """Solve by least squares, from rows (residual, *loadings) with independent unit errors."""
        left, sizes, right = np.linalg.svd(whitened[:, 1:], full_matrices=False)
        kept = sizes > LEAST_VARIANCE * sizes[0]
        root = right[kept].T / sizes[kept]
        return self.moved(root @ (whitened[:, 0] @ left[:, kept]))._replace(root=self.root @ root)


def least_squares(labels: KrigingLabels) -> tuple[LinearMean, float]:
    """Return the mean of labels that are taken as independent, and the variance about it.

    The mean's loadings are a constant and uncorrelated columns of variance 1. Columns that are
    constant, or that repeat others, add none.
    """
    drift = labels.drift_columns
    center, covariance = column_moments(drift)
    basis = whitening(covariance)
    root = np.zeros((1 + len(center), 1 + basis.shape[1]))
    root[0, 0], root[1:, 1:] = 1, basis
    mean = LinearMean(float(labels.values.mean()), 0 * center, center, covariance, root)
    loadings, weights = mean.loadings(drift), np.ones(len(labels))
    # Labels with wild errors must decide neither the mean nor the variance.
    n_turns = 3 if labels.noise.any() or np.isnan(drift).any() else 1
    for turn in range(n_turns):
        weighted = loadings.T * weights
        sides = weighted @ (labels.values - mean.at(drift))
        change = np.linalg.lstsq(weighted @ loadings, sides, rcond=None)[0]
        mean = mean.moved(change.astype(np.float64))
        errors = labels.values - mean.at(drift)
        if turn < n_turns - 1:
            weights = label_weights(errors, labels.noise + mean.gap_variance(drift))
    return mean, float(np.average(errors**2, weights=weights))


def column_moments(drift: Floats) -> tuple[Floats, Floats]:
    """Return the columns' means and covariance, from the values that are not gaps."""
    known = ~np.isnan(drift)
    counts = np.maximum(known.sum(axis=0), 1)
    # About one of its own values, a constant column is exactly 0.
    first = np.nan_to_num(drift[known.argmax(axis=0), np.arange(drift.shape[1])])
    center = first + np.where(known, drift - first, 0).sum(axis=0) / counts
    deviations = np.where(known, drift - center, 0) / np.sqrt(counts)
    return center, deviations.T @ deviations


def whitening(covariance: Floats) -> Floats:
    """Return a matrix that turns the centred columns into uncorrelated ones of variance 1."""
    spreads = np.sqrt(covariance.diagonal())
    scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    variances, axes = np.linalg.eigh(scales[:, None] * covariance * scales)
    kept = variances > LEAST_VARIANCE
    return scales[:, None] * axes[:, kept] / np.sqrt(variances[kept])
