"""How much held-out rows would gain from the labels nearby, without fitting any model."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ffccrf._position.neighbours import Places, PositionAxes
from ffccrf._support.sampling import sample_rows
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Floats, Fold, Indices, Selection

# A gain of 2% stands three standard errors above 0 on this many rows.
_SCORED_ROWS = 2500
# More labels than this would only make every try slower.
_MOST_LABELS = 100_000
_N_NEIGHBOURS = 16
# A sharp average for labels with little noise, and a broad one.
_SOFTNESSES = (0.5, 8.0)


class Labels(NamedTuple):
    """The labelled `rows` of a table. The other fields count only those rows."""

    rows: Selection
    targets: Floats  # (n,) or (n, c)
    # Out-of-fold predictions by models that see no other row's label, the plainest first.
    baselines: list[Floats]
    groups: Indices | None
    # They hold each row out once.
    folds: list[Fold]


class Gain(NamedTuple):
    """For some `rows`: their errors given the labels nearby, and the squared error saved."""

    rows: Indices
    errors: Floats
    saved: Floats

    @property
    def share(self) -> float:
        return float(self.saved.sum() / (self.saved.sum() + np.sum(self.errors**2) + 1e-300))

    def exceeds(self, other: "Gain | None", standard_errors: float) -> bool:
        """Whether this saves significantly more than the `other`, or than nothing."""
        more = self.saved - (0 if other is None else other.saved)
        return is_significant(more / (np.mean(self.errors**2) + 1e-300), standard_errors)


class NearbyGain:
    """Tries the columns of `values`, which has a row for each of the `labels`, as positions."""

    def __init__(self, values: Floats, labels: Labels) -> None:
        self._values, self._groups, self._folds, wanted = values, labels.groups, [], _SCORED_ROWS
        for train, test in reversed(labels.folds):
            if wanted > 0:
                labelled = train[sample_rows(len(train), _MOST_LABELS)]
                self._folds.append((labelled, test[sample_rows(len(test), wanted)]))
                wanted -= len(test)
        self._rows = np.concatenate([test for _, test in self._folds])
        # The squares of very large and very small targets stay in range.
        targets, baselines = labels.targets, labels.baselines
        centre, self._scale = targets.mean(axis=0), float(np.ptp(targets)) or 1.0
        self._targets, *self._baselines = (
            (v - centre) / self._scale for v in (targets, *baselines)
        )
        stacked = np.stack(self._baselines, axis=-1)
        self._blend = stacked @ nnls(stacked.reshape(-1, len(baselines)), self._targets.ravel())[0]
        self.errors = (self._targets - self._blend) * self._scale

    def gain(self, axes: PositionAxes) -> Gain:
        """Return what the best blend of the baselines gains."""
        starts = [np.zeros_like(self._blend), self._baselines[0], self._blend]
        return self._gain(axes, self._blend, starts)

    def gain_over_the_mean(self, axes: PositionAxes) -> Gain:
        mean = np.zeros_like(self._blend)
        return self._gain(axes, mean, [mean])

    def _gain(self, axes: PositionAxes, current: Floats, starts: list[Floats]) -> Gain:
        """Offer, beside the `current` prediction, each start plus the mean of its errors nearby."""
        places, parts = Places(axes.points(self._values), self._groups), []
        for train, test in self._folds:
            neighbours = places.take(train).nearest(places.take(test), _N_NEIGHBOURS)
            averagers = [neighbours.averager(len(train), None, soft) for soft in _SOFTNESSES]
            left = [(self._targets[train] - start[train], start[test]) for start in starts]
            guesses = [start + average @ errors for average in averagers for errors, start in left]
            parts.append(np.stack(guesses, axis=-1) - current[test][..., None])
        changes, errors = np.concatenate(parts), (self._targets - current)[self._rows]
        weights = nnls(changes.reshape(errors.size, -1), errors.ravel(), maxiter=1000)[0]
        errors, after = errors * self._scale, (errors - changes @ weights) * self._scale
        return Gain(self._rows, after, (errors**2 - after**2).reshape(len(after), -1).sum(axis=1))
