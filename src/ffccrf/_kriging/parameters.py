"""A covariance as a vector for the optimiser, with its priors and its starting points."""

import numpy as np

from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.description import east_north_up
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import GroupedTree, distinct_places
from ffccrf._support.types import Floats, Indices

# The vector holds the logarithms of the nugget and the site's variance, two numbers for the
# plane's stretch, the logarithms of each component's variance and two rates, and those of the
# further axes' scales. Values have variance 1, and points a spread of 1.
NUGGET, SITE, STRETCH, FIRST_COMPONENT = 0, 1, slice(2, 4), 4

# The priors' standard deviations. That of the stretch is a ratio of about 1.8 between the axes.
VARIANCE_WIDTH, RATE_WIDTH, STRETCH_WIDTH, SCALE_WIDTH = 2.5, 2.0, 0.3, 2.0
# Keeps every system well enough conditioned for double precision.
LEAST_NUGGET = 1e-8
MOST_VARIANCE = 1e3
# No parameter strays further from its prior's centre.
REACH = 14.0
# Two columns whose spreads differ more are hardly in one unit.
SAME_UNIT_RATIO = 30


# From this many labels on, a second smooth component is worth its parameters.
MANY_LABELS = 300
# At stations, one visit's lag counts as this many spacings in the searches for neighbours.
STATION_WEIGHTS, NEW_SITE_WEIGHT = (1.5, 0.3), 10.0


class Parametrization:
    def __init__(self, labels: KrigingLabels, n_space: int) -> None:
        self.n_space = n_space
        self.n_further = labels.points.shape[1] - n_space
        self.origin, self.frame = _frame(labels.points, n_space)
        points = (labels.points - self.origin) @ self.frame
        firsts, sites = distinct_places(points[:, :n_space], labels.groups)
        n_sites = len(firsts)
        self.station_steps = _station_steps(points, labels.groups, n_space, firsts, sites)
        # Without second visits, a site's variance cannot be told from the nugget.
        self.has_sites = n_sites < len(labels)
        table = _starting_components(n_sites, n_space, self.n_further > 0)
        self.smooth = table[:, 3]
        self.components = slice(FIRST_COMPONENT, FIRST_COMPONENT + 3 * len(table))
        self.scales = slice(self.components.stop, None)
        self.center = np.r_[np.log([0.1, 0.05]), 0, 0, np.log(table[:, :3]).ravel()]
        self.center = np.r_[self.center, np.zeros(self.n_further)]
        self.widths = np.r_[
            [VARIANCE_WIDTH] * 2,
            [STRETCH_WIDTH] * 2,
            [VARIANCE_WIDTH, RATE_WIDTH, RATE_WIDTH] * len(table),
            [SCALE_WIDTH] * self.n_further,
        ]

    def bounds(self) -> Floats:
        low, high = self.center - REACH, self.center + REACH
        low[NUGGET] = np.log(LEAST_NUGGET)
        high[self.components][::3] = high[SITE] = np.log(MOST_VARIANCE)
        return np.column_stack([low, high])

    def smoother_start(self, vector: Floats) -> Floats | None:
        """Return a second start if a rough component may have taken the part of the smooth one.

        With further axes the components start at very different rates. The one that starts nearest
        to the truth takes the variance and keeps it, even if it is rough and the labels are not.
        """
        table = vector[self.components].reshape(-1, 3).copy()
        strongest, smooth = table[:, 0].argmax(), self.smooth.argmax()
        if not self.n_further or self.station_steps is not None or self.smooth[strongest]:
            return None
        # A smooth component has about the same range at twice the rate.
        table[smooth] = table[strongest] + np.log([1, 2, 2])
        table[strongest, 0] -= np.log(1000)
        start = vector.copy()
        start[self.components] = table.ravel()
        return start

    def log_prior(self, vector: Floats) -> tuple[float, Floats]:
        scores = (vector - self.center) / self.widths
        return -0.5 * float(scores @ scores), -scores / self.widths

    def covariance(self, vector: Floats, variance: float = 1.0) -> KrigingCovariance:
        """Return the covariance of values that have this variance."""
        components = np.empty((len(self.smooth), 4))
        components[:, :3] = np.exp(vector[self.components]).reshape(-1, 3)
        components[:, 0] *= variance
        components[:, 3] = self.smooth
        change = np.diag(np.concatenate([np.ones(self.n_space), np.exp(vector[self.scales])]))
        if self.n_space > 1:
            change[:2, :2] = _stretch(*vector[STRETCH])
        return KrigingCovariance(
            self.n_space,
            self.origin,
            self.frame @ change,
            components,
            float(np.exp(vector[SITE])) * variance * self.has_sites,
            float(np.exp(vector[NUGGET])) * variance,
            *self._search_weights(components, vector),
        )

    def _search_weights(
        self, components: Floats, vector: Floats
    ) -> tuple[tuple[float, ...], float | None]:
        if not self.n_further:
            return (1.0,), None
        if self.station_steps is None:
            return tuple((components[:, 2] / components[:, 1]).tolist()), None
        # A station's past tells most beside its neighbours' past: a block of sites and times.
        spacing, lag = self.station_steps
        ratio = float(spacing / np.linalg.norm(lag * np.exp(vector[self.scales])))
        return tuple(ratio * weight for weight in STATION_WEIGHTS), ratio * NEW_SITE_WEIGHT

    def gradient(self, vector: Floats, sums: Floats) -> Floats:
        """Turn the native code's sums, laid out as `Slot` in matern.hpp, into the gradient."""
        nugget, site, xx, xy, yy = sums[:5]
        a, b = vector[STRETCH]
        c = np.sqrt(1 + a * a + b * b)
        by_entry = np.array([[xx, xy], [xy, yy]]) @ _stretch(-a, -b)
        (p, q), (r, s) = by_entry
        stretch = [(p + s) * a / c + p - s, (p + s) * b / c + q + r]
        return np.concatenate([[nugget * np.exp(vector[NUGGET]), site], stretch, sums[5:]])


def _starting_components(n_sites: int, n_space: int, has_further_axes: bool) -> Floats:
    """Return rows of (variance, space rate, further rate, smooth), which centre the priors too."""
    fine = max(n_sites ** (1 / min(n_space, 2)) / 4, 2.0)  # the rate of a range of a few spacings
    if has_further_axes:
        # The last two are what lasts at a place, and what all places share at a time.
        return np.array([(0.2, fine, 3, 0), (0.2, 3, 10, 1), (0.2, 2, 0.05, 0), (0.2, 0.1, 10, 0)])
    if n_sites < MANY_LABELS:
        return np.array([(0.4, 1, 1, 0), (0.4, 2 * np.sqrt(fine), 1, 1)])
    # Either smooth one alone would settle on whichever scale it starts near.
    return np.array([(0.3, np.sqrt(fine), 1, 0), (0.15, 4 * fine, 1, 1), (0.4, 2, 1, 1)])


def _station_steps(
    points: Floats, groups: Indices, n_space: int, firsts: Indices, sites: Indices
) -> tuple[float, Floats] | None:
    """Return the spacing of sites and the lag between visits, if second visits are the rule."""
    further = points[:, n_space:]
    order = np.lexsort((*further.T, sites))
    lags = np.abs(np.diff(further[order], axis=0))
    lags = lags[(np.diff(sites[order]) == 0) & lags.any(axis=1)]
    if len(lags) < len(points) / 2:
        return None
    places, groups = points[firsts, :n_space], groups[firsts]
    reach = GroupedTree(places, groups).query(places, groups, 4)[1][:, -1] / 2
    spacing = np.median(reach[np.isfinite(reach)]) if np.isfinite(reach).any() else 1.0
    return float(spacing), lags[np.argsort(lags.sum(axis=1))[len(lags) // 2]]


def _stretch(a: float, b: float) -> Floats:
    """Any symmetric matrix that keeps areas. Unlike an angle and a ratio, it is smooth at 0."""
    c = np.sqrt(1 + a * a + b * b)
    return np.array([[c + a, b], [b, c - a]])


def _frame(points: Floats, n_space: int) -> tuple[Floats, Floats]:
    """Return the origin and the matrix that give space, and each further axis, a spread of 1."""
    origin = np.median(points, axis=0)
    spreads = np.array([_spread(np.abs(lags)) for lags in (points - origin).T])
    frame = np.diag(1 / spreads)
    space = slice(n_space)
    if n_space == 3 or spreads[space].max() < SAME_UNIT_RATIO * spreads[space].min():
        radius = _spread(np.hypot.reduce(np.abs(points[:, space] - origin[space]), axis=1))
        axes = east_north_up(origin[space]) if n_space == 3 else np.eye(n_space)
        frame[space, space] = axes / radius
    return origin, frame


def _spread(distances: Floats) -> float:
    """A typical distance from the centre, which a few wild ones do not move."""
    apart = distances[distances > 1e-200]
    return float(np.quantile(apart, 0.6)) if len(apart) else 1.0
