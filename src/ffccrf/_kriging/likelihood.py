"""Learning a covariance by likelihood: exact on few labels, and Vecchia's on many."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import OptimizeResult, minimize

from ffccrf._kriging import _native
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.mean import least_squares
from ffccrf._kriging.neighbors import distinct_places
from ffccrf._kriging.parameters import Parametrization
from ffccrf._kriging.vecchia import conditioned_rows, whitened
from ffccrf._support.types import Floats, Indices

# Up to here the exact likelihood is about as quick as Vecchia's.
MOST_DENSE = 250
# Rows whose densities are summed. Each is conditioned on its nearest among all before it.
N_SCORED = 2000
# Visits to one point beyond these would crowd the other points out.
LEAST_VISITS = 3
# Learning stops once a step gains less log-likelihood than this. On a steep slope, in nats for
# each deviation of the prior, several steps together must gain less.
LEAST_GAIN, STEEP, PATIENCE = 0.01, 2.0, 4
MOST_STEPS = 80
# The prior variance of a standardised slope: so wide that it only keeps the algebra regular.
SLOPE_VARIANCE = 1e4


def learn_covariance(labels: KrigingLabels, n_space: int, *, seed: int = 0) -> KrigingCovariance:
    """Learn from the usable labels, whose first `n_space` axes are a line, plane or sphere.

    The slopes of their drift are unknown, and fitted along with the covariance.
    """
    known = labels.values[~np.isnan(labels.values)]
    labels = _shuffled(labels[labels.usable], seed)
    if len(labels) < 2 or np.ptp(labels.values) < 1e-140:
        return _pure_noise(labels, n_space, known)
    standard, variance = _standardized(labels)
    n_slopes = standard.drift_columns.shape[1]
    if len(labels) < n_slopes + 2:
        return _pure_noise(labels, n_space, known)
    space = Parametrization(labels[:50_000], n_space)
    if space.station_steps is not None:
        # Given the whole past, not a random part of it, a visit's neighbours make full blocks.
        standard = standard[np.argsort(standard.points[:, -1], kind="stable")]
    if len(labels) <= MOST_DENSE:
        vector = _best_mode(DenseLikelihood(standard), space, LEAST_GAIN)
    else:
        # Who is near depends on the covariance, so a first, rough one chooses the neighbours.
        rough = VecchiaLikelihood(standard, space.covariance(space.center), N_SCORED // 4)
        vector = _best_mode(rough, space, 5 * LEAST_GAIN)
        likelihood = VecchiaLikelihood(standard, space.covariance(vector), N_SCORED)
        vector = _maximize(likelihood, space, vector, LEAST_GAIN)[1]
        # The slopes were fitted to these rows, and took their share of the variance.
        variance /= max(1 - n_slopes / len(likelihood.rows), 0.1)
    return space.covariance(vector, variance)


class DenseLikelihood:
    """The density of all labels, with the unknown mean and slopes integrated out."""

    def __init__(self, labels: KrigingLabels) -> None:
        self.labels = labels

    def __call__(self, covariance: KrigingCovariance) -> tuple[float, Floats]:
        """Return the log-likelihood but for its constant, and the sums for its gradient."""
        labels = self.labels
        points, groups = covariance.scaled(labels.points), labels.groups
        # The 1 is the variance of the unknown mean.
        matrix = covariance.between(points, groups, points, groups) + 1
        matrix.flat[:: len(labels) + 1] += covariance.nugget + labels.noise
        factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
        dual, value = lapack.dpotrs(factor, labels.values, lower=True)[0], 0.0
        taken = np.empty((0, len(labels)))
        if labels.drift is not None:
            # Woodbury's identity: the slopes take `taken.T @ taken` from the precision matrix.
            duals = lapack.dpotrs(factor, labels.drift, lower=True)[0]
            prior = np.eye(duals.shape[1]) / SLOPE_VARIANCE
            root = lapack.dpotrf(labels.drift.T @ duals + prior, lower=True)[0]
            taken = solve_triangular(root, duals.T, lower=True, check_finite=False)
            dual, value = dual - (taken @ labels.values) @ taken, -np.log(root.diagonal()).sum()
        value -= 0.5 * dual @ labels.values + np.log(factor.diagonal()).sum()
        weights = np.vstack([dual, taken])
        weights = weights.T @ weights - lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        if groups.any():
            weights *= groups[:, None] == groups
        return value, 0.5 * _native.dense_gradient(covariance.terms, points, weights)


class VecchiaLikelihood:
    """The densities of some rows, each given its nearest earlier rows, at the best slopes."""

    def __init__(self, labels: KrigingLabels, covariance: KrigingCovariance, n_scored: int) -> None:
        points = covariance.scaled(labels.points)
        rows, neighbors = conditioned_rows(covariance, points, labels.groups, n_scored)
        # Only the labels that take part are kept, so that a step's time does not grow with all.
        used = np.union1d(rows, neighbors[neighbors >= 0])
        self.labels, self.rows = labels[used], np.searchsorted(used, rows)
        self.neighbors = np.where(neighbors < 0, -1, np.searchsorted(used, neighbors))

    def __call__(self, covariance: KrigingCovariance) -> tuple[float, Floats]:
        labels, values = self.labels, self.labels.values
        points, noise = covariance.scaled(labels.points), covariance.nugget + labels.noise
        if labels.drift is not None:
            # At the best slopes their change with the covariance adds nothing to the gradient.
            columns = np.column_stack([values, np.ones(len(values)), labels.drift])
            white = whitened(covariance, points, noise, columns, self.rows, self.neighbors)
            products = white[:, 1:].T @ white
            best = np.linalg.lstsq(products[:, 1:], products[:, 0], rcond=None)[0]
            values = values - columns[:, 1:] @ best
        errors, variances, sums = _native.local_scores(
            covariance.terms, points, noise, values, self.rows, self.neighbors
        )
        return -0.5 * (errors**2 / variances + np.log(variances)).sum(), sums


def _maximize(
    likelihood: DenseLikelihood | VecchiaLikelihood,
    space: Parametrization,
    start: Floats,
    least_gain: float,
) -> tuple[float, Floats]:
    """Return the log density at the posterior's mode, and the mode."""
    bounds = space.bounds() / space.widths[:, None]
    losses, slope = [np.inf], np.inf

    def loss(scores: Floats) -> tuple[float, Floats]:
        nonlocal slope
        vector = scores * space.widths
        value, sums = likelihood(space.covariance(vector))
        prior, prior_gradient = space.log_prior(vector)
        gradient = (space.gradient(vector, sums) + prior_gradient) * space.widths
        slope = np.abs(np.clip(scores + gradient, *bounds.T) - scores).max()
        return -value - prior, -gradient

    def stop_if_done(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        # One short step on a steep slope means a bend in a narrow valley, and not its end.
        n_steps = 1 if slope < STEEP else PATIENCE
        if len(losses) > n_steps and losses[-1 - n_steps] - losses[-1] < least_gain:
            raise StopIteration

    options = {"maxiter": MOST_STEPS, "maxcor": 20}
    result = minimize(
        loss,
        np.clip(start / space.widths, *bounds.T),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        callback=stop_if_done,
        options=options,
    )
    return -result.fun, result.x * space.widths


def _best_mode(
    likelihood: DenseLikelihood | VecchiaLikelihood, space: Parametrization, least_gain: float
) -> Floats:
    density, vector = _maximize(likelihood, space, space.center, least_gain)
    if (start := space.smoother_start(vector)) is not None:
        other_density, other = _maximize(likelihood, space, start, least_gain)
        return other if other_density > density else vector
    return vector


def _standardized(labels: KrigingLabels) -> tuple[KrigingLabels, float]:
    """Return residuals of variance 1 with a drift of uncorrelated columns, and the variance."""
    mean, variance = least_squares(labels)
    drift, variance = labels.drift_columns, max(variance, 1e-280)
    values = (labels.values - mean.at(drift)) / np.sqrt(variance)
    noise = np.minimum(labels.noise + mean.gap_variance(drift), 1e100 * variance) / variance
    columns = mean.loadings(drift)[:, 1:]
    standard = replace(labels, values=values, noise=noise, drift=columns if columns.size else None)
    return standard, variance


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


def _pure_noise(labels: KrigingLabels, n_space: int, values: Floats) -> KrigingCovariance:
    """The covariance of labels that are too few, or too alike, to show any structure."""
    n_axes = labels.points.shape[1]
    # One value has no spread. Its own size is then the only scale that there is.
    nugget = max(float(values.var() if len(values) > 1 else values @ values or 1.0), 1e-200)
    components = np.array([[1e-12 * nugget, 1, 1, 0]])
    return KrigingCovariance(n_space, np.zeros(n_axes), np.eye(n_axes), components, 0.0, nugget)
