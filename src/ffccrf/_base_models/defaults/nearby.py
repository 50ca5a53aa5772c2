"""What the labels nearby say of a row: a first guess, and columns for trees to correct it with."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearTrend
from ffccrf._position.neighbours import Neighbours, Places
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Fold, Mask

# The trees see the mean of this many nearest labels: from the next door to the district.
_COUNTS = np.array([1, 4, 12, 32])
_IS_AMONG = (np.arange(_COUNTS[-1])[:, None] < _COUNTS).astype(np.float64)
# Averages over about 10 and about 30 labels. The broad one serves where residuals are mostly noise.
_SHARP, _BROAD = 2.0, 30.0
# The neighbours of this many new rows take some ten megabytes.
_BATCH_ROWS = 8192


@dataclass(frozen=True)
class NearbyLabels(Stored):
    """The labels, less a linear trend in the columns that are no position.

    The trend is fitted to the differences between neighbours, as generalised least squares would.
    A plain regression credits the columns with what belongs to the place, and guesses far worse.
    """

    places: Places
    y: Floats
    residuals: Floats
    weights: Floats | None
    trend: LinearTrend
    # How much of its neighbours' mean residual a row shares.
    persistence: float
    softness: float = _SHARP

    @classmethod
    def fit(
        cls, rows: Examples, in_trend: Mask, folds: list[Fold] | None, like: Self | None = None
    ) -> tuple[Self, Floats]:
        """Return the labels, and the `columns` of their own rows, which are held out by `folds`.

        The penalty, the persistence and the softness are taken from a fit that this one is `like`.
        """
        assert rows.places is not None
        y, neighbours = rows.y, rows.places.nearest_others(_COUNTS[-1], folds)
        level = np.average(y, weights=rows.weights)
        centre = np.average(rows.features, axis=0, weights=rows.weights)
        centred = np.column_stack([(rows.features - centre)[:, in_trend], y - level])
        softness = _SHARP if like is None else like.softness
        around = neighbours.averager(len(y), rows.weights, softness) @ centred

        def fit_slopes(persistence: float, penalty: float | None) -> LinearTrend:
            differences = centred - persistence * around
            return LinearTrend.fit(differences[:, :-1], differences[:, -1], rows.weights, penalty)

        if like is None:
            first = fit_slopes(1.0, None)
            own = centred @ np.append(-first.slopes, 1.0)
            means = {
                s: neighbours.averager(len(y), rows.weights, s) @ own for s in (_SHARP, _BROAD)
            }
            softness = min(means, key=lambda s: float(np.var(own - means[s])))
            shared = means[softness]
            if softness != _SHARP:
                around = neighbours.averager(len(y), rows.weights, softness) @ centred
            persistence = float(np.clip(own @ shared / (shared @ shared or 1.0), 0, 1))
            penalty = first.penalty
        else:
            persistence, penalty = like.persistence, like.trend.penalty
        slopes = np.zeros(len(in_trend))
        slopes[in_trend] = fit_slopes(persistence, penalty).slopes
        trend = LinearTrend(slopes, float(level - centre @ slopes), penalty)
        line = trend.predict(rows)
        labels = cls(rows.places, y.copy(), y - line, rows.weights, trend, persistence, softness)
        return labels, labels._summary(line, neighbours)

    def columns(self, rows: Examples) -> Floats:
        """Return the first guess at new rows, then the trend and the means of what is nearby.

        Known labels among the new rows inform the others.
        """
        assert rows.places is not None
        line, labels, own = self.trend.predict(rows), self, None
        if rows.y is not None:
            known = np.flatnonzero(~np.isnan(rows.y))
            labels = self._joined_by(rows.places.take(known), rows.y[known], line[known])
            own = np.full(len(line), -1)
            own[known] = len(self.y) + np.arange(len(known))
        summaries = []
        for batch in gen_batches(len(line), _BATCH_ROWS):
            places, skipped = rows.places.take(batch), None if own is None else own[batch]
            neighbours = labels.places.nearest(places, _COUNTS[-1], skipped)
            summaries.append(labels._summary(line[batch], neighbours))
        return np.vstack(summaries)

    def broad_mean(self, values: Floats, rows: Examples) -> Floats:
        """Average `values`, one for each label, over the labels near each row."""
        assert rows.places is not None
        means = np.empty(len(rows.encoded))
        for batch in gen_batches(len(means), _BATCH_ROWS):
            neighbours = self.places.nearest(rows.places.take(batch), _COUNTS[-1])
            means[batch] = neighbours.averager(len(values), self.weights, _BROAD) @ values
        return means

    def _joined_by(self, places: Places, y: Floats, line: Floats) -> Self:
        weights = self.weights
        return replace(
            self,
            places=self.places.joined_by(places),
            y=np.append(self.y, y),
            residuals=np.append(self.residuals, y - line),
            weights=None if weights is None else np.append(weights, np.full(len(y), weights.max())),
        )

    def _summary(self, line: Floats, neighbours: Neighbours) -> Floats:
        labels, residuals = self.y[neighbours.rows], self.residuals[neighbours.rows]
        shared = np.einsum("ij,ij->i", neighbours.shares(self.weights, self.softness), residuals)
        presence = neighbours.presence(self.weights)
        mass = presence @ _IS_AMONG
        with np.errstate(invalid="ignore"):  # a row without neighbours gets gaps
            means = [(presence * values) @ _IS_AMONG / mass for values in (labels, residuals)]
        reach = neighbours.distances[:, _COUNTS[1::2] - 1]
        reach[np.isinf(reach)] = np.nan
        return np.column_stack([line + self.persistence * shared, line, *means, reach])


def depth_in_gap(columns: Floats) -> Floats:
    """Return the distance to the 4th nearest label over that to the 32nd, from a row's `columns`.

    Amid labels on a plane this is about a third at any density, and deep in a gap it nears 1.
    """
    near, far = columns[:, -2:].T
    return np.divide(near, far, out=np.zeros(len(far)), where=far > 0)
