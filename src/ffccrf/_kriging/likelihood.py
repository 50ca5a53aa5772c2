"""Learning a covariance by likelihood: exact on few labels, and Vecchia's on many."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from ffccrf._kriging import _native
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import distinct_places, earlier_neighbors
from ffccrf._kriging.parameters import Parametrization
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices

# Up to here the exact likelihood is about as quick as Vecchia's.
MOST_DENSE = 250
# Rows whose densities are summed. Each is conditioned on its nearest among all before it.
N_SCORED = 2000
# The first rows of a random order lie far apart, and alone tell of the long ranges.
N_COARSE = 200
N_NEIGHBORS, N_NEIGHBORS_WITH_FURTHER_AXES = 16, 24
# Visits to one point beyond these would crowd the other points out.
LEAST_VISITS = 3
# Learning stops once a step gains less log-likelihood.
LEAST_GAIN = 0.01
MOST_STEPS = 60


class Learned(NamedTuple):
    covariance: KrigingCovariance
    # The log-likelihood gained over independent noise, in nats a label.
    gain: float


def learn_covariance(
    labels: KrigingLabels, n_space: int, *, seed: int = 0, n_scored: int = N_SCORED
) -> Learned:
    """Learn from the usable labels, whose first `n_space` axes are a line, plane or sphere."""
    placed_share = labels.usable.mean()
    known = labels.values[~np.isnan(labels.values)]
    labels = _shuffled(labels[labels.usable], seed)
    if len(labels) < 2 or np.ptp(labels.values) < 1e-140:
        return Learned(_pure_noise(labels, n_space, known), 0.0)
    mean, variance = _moments(labels)
    values = (labels.values - mean) / np.sqrt(variance)
    standard = replace(labels, values=values, noise=labels.noise / variance)
    space = Parametrization(labels[:50_000], n_space)
    if space.station_steps is not None:
        # Given the whole past, not a random part of it, a visit's neighbours make full blocks.
        standard = standard[np.argsort(standard.points[:, -1], kind="stable")]
    vector = space.center
    likelihood: DenseLikelihood | VecchiaLikelihood
    if len(labels) <= MOST_DENSE:
        likelihood = DenseLikelihood(standard)
    else:
        # Who is near depends on the covariance, so a first, rough one chooses the neighbours.
        rough = VecchiaLikelihood(standard, space.covariance(vector), n_scored // 4)
        vector = _maximize(rough, space, vector, 5 * LEAST_GAIN)
        likelihood = VecchiaLikelihood(standard, space.covariance(vector), n_scored)
    vector = _maximize(likelihood, space, vector, LEAST_GAIN)
    gain = likelihood.gain(space.covariance(vector)) * placed_share
    return Learned(space.covariance(vector, variance), float(gain))


class DenseLikelihood:
    def __init__(self, labels: KrigingLabels) -> None:
        self.labels = labels

    def __call__(self, covariance: KrigingCovariance) -> tuple[float, Floats]:
        """Return the log-likelihood but for its constant, and the sums for its gradient."""
        labels = self.labels
        points, groups = covariance.scaled(labels.points), labels.groups
        # The 1 is the variance of the unknown mean, which is thereby integrated out.
        matrix = covariance.between(points, groups, points, groups) + 1
        matrix.flat[:: len(labels) + 1] += covariance.nugget + labels.noise
        factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
        dual = lapack.dpotrs(factor, labels.values, lower=True)[0]
        value = -0.5 * dual @ labels.values - np.log(factor.diagonal()).sum()
        weights = np.outer(dual, dual) - lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        if groups.any():
            weights *= groups[:, None] == groups
        return value, 0.5 * _native.dense_gradient(covariance.terms, points, weights)

    def gain(self, covariance: KrigingCovariance) -> float:
        n_rows = len(self.labels)
        return self(covariance)[0] / n_rows - _noise_density(self.labels, np.ones(n_rows))


class VecchiaLikelihood:
    """The densities of some rows, each given its nearest among the rows before it."""

    def __init__(self, labels: KrigingLabels, covariance: KrigingCovariance, n_scored: int) -> None:
        n_coarse = min(N_COARSE, n_scored // 4)
        sampled = n_coarse + sample_rows(len(labels) - n_coarse, n_scored - n_coarse)
        rows = np.concatenate([np.arange(n_coarse), sampled])
        self.stands_for = np.where(rows < n_coarse, 1, (len(labels) - n_coarse) / len(sampled))
        count = N_NEIGHBORS_WITH_FURTHER_AXES if covariance.has_further_axes else N_NEIGHBORS
        points = covariance.scaled(labels.points)
        found = earlier_neighbors(covariance, points, labels.groups, rows, count)
        neighbors = np.concatenate([nearest for _, nearest in found])
        # Only the labels that take part are kept, so that a step's time does not grow with all.
        used = np.union1d(rows, neighbors[neighbors >= 0])
        self.labels, self.rows = labels[used], np.searchsorted(used, rows)
        self.neighbors = np.where(neighbors < 0, -1, np.searchsorted(used, neighbors))

    def __call__(self, covariance: KrigingCovariance) -> tuple[float, Floats]:
        densities, sums = self._score(covariance)
        return densities.sum(), sums

    def gain(self, covariance: KrigingCovariance) -> float:
        density = np.average(self._score(covariance)[0], weights=self.stands_for)
        return density - _noise_density(self.labels[self.rows], self.stands_for)

    def _score(self, covariance: KrigingCovariance) -> tuple[Floats, Floats]:
        labels = self.labels
        points, noise = covariance.scaled(labels.points), covariance.nugget + labels.noise
        errors, variances, sums = _native.local_scores(
            covariance.terms, points, noise, labels.values, self.rows, self.neighbors
        )
        return _log_density(errors, variances), sums


def _maximize(
    likelihood: DenseLikelihood | VecchiaLikelihood,
    space: Parametrization,
    start: Floats,
    least_gain: float,
) -> Floats:
    """Return the posterior's mode."""
    # The optimiser's tolerance is relative: an offset that dwarfs the loss makes it absolute.
    offset = 1e7

    def loss(scores: Floats) -> tuple[float, Floats]:
        vector = scores * space.widths
        value, sums = likelihood(space.covariance(vector))
        prior, pull = space.log_prior(vector)
        return offset - value - prior, -(space.gradient(vector, sums) + pull) * space.widths

    result = minimize(
        loss,
        start / space.widths,
        jac=True,
        method="L-BFGS-B",
        bounds=space.bounds() / space.widths[:, None],
        options={"ftol": least_gain / offset, "maxiter": MOST_STEPS, "maxcor": 20},
    )
    return result.x * space.widths


def _moments(labels: KrigingLabels) -> tuple[float, float]:
    """Return the values' mean and variance, which labels with wild errors must not decide."""
    mean, variance = labels.values.mean(), labels.values.var()
    for _ in range(3 if labels.noise.any() else 0):
        weights = variance / (variance + labels.noise) + 1e-30
        mean = np.average(labels.values, weights=weights)
        variance = np.average((labels.values - mean) ** 2, weights=weights)
    return float(mean), float(variance)


def _shuffled(labels: KrigingLabels, seed: int) -> KrigingLabels:
    """Put the labels in random order, and keep only the first few visits to each point."""
    labels = labels[np.random.default_rng(seed).permutation(len(labels))]
    firsts, places = distinct_places(labels.points, labels.groups)
    if len(firsts) == len(labels):
        return labels
    return labels[_turns(places) < max(LEAST_VISITS, MOST_DENSE // len(firsts))]


def _turns(places: Indices) -> Indices:
    """Count, for each row, the earlier rows at its place."""
    order = np.argsort(places, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    return turns


def _log_density(errors: Floats, variances: Floats) -> Floats:
    return -0.5 * (errors**2 / variances + np.log(variances))


def _noise_density(labels: KrigingLabels, weights: Floats) -> float:
    """Return the mean log density of independent labels, at the best nugget."""
    spread = max(np.average(labels.values**2, weights=weights), 1e-12)
    nuggets = spread * (np.geomspace(1e-4, 2, 200) if labels.noise.any() else np.ones(1))
    densities = _log_density(labels.values, nuggets[:, None] + labels.noise)
    return float(np.average(densities, axis=1, weights=weights).max())


def _pure_noise(labels: KrigingLabels, n_space: int, values: Floats) -> KrigingCovariance:
    """The covariance of labels that are too few, or too alike, to show any structure."""
    n_axes = labels.points.shape[1]
    nugget = max(float(values.var()) if len(values) else 0.0, 1e-200)
    components = np.array([[1e-12 * nugget, 1, 1, 0]])
    return KrigingCovariance(n_space, np.zeros(n_axes), np.eye(n_axes), components, 0.0, nugget)
