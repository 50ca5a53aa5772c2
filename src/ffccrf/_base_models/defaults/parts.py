"""The fitted insides of the default models, which predict from `Examples`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearTrend
from ffccrf._base_models.defaults.nearby import NearbyLabels
from ffccrf._base_models.defaults.trees import Effort, Trees
from ffccrf._base_models.kriged import KrigedRows
from ffccrf._kriging import Kriging, KrigingCovariance, KrigingLabels, learn_covariance
from ffccrf._position.neighbours import PositionAxes
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats

# Each pair is for the final model and for its stand-in in a fold, which serves only to learn
# weights and intervals. With a third of the work, it errs by 1 to 3% more. A tree costs 10 µs in
# every call of predict, so there are few.
# Plain trees must build the whole prediction, for which small ones are the cheapest way.
_PLAIN = Effort(115, 24, total_rate=14), Effort(60, 16, total_rate=14)
# Trees that correct a linear model have less far to go, and after the labels nearby, less still.
_AFTER_LINEAR = Effort(120, 24, total_rate=12), Effort(70, 16, total_rate=13)
_AFTER_NEARBY = Effort(85, 31, total_rate=6.8), Effort(40, 16, total_rate=7, n_bins=63)


@dataclass(frozen=True)
class PlainTrees(Stored):
    trees: Trees

    @classmethod
    def fit(cls, rows: Examples, seed: int, stand_in: bool = False) -> Self:
        effort = _PLAIN[stand_in]
        return cls(Trees.fit(rows.encoded, rows.is_category, rows.y, rows.weights, effort, seed))

    def predict(self, rows: Examples) -> Floats:
        return self.trees.predict(rows.encoded)


@dataclass(frozen=True)
class PlainLinear(Stored):
    trend: LinearTrend

    @classmethod
    def fit(cls, rows: Examples, like: "PlainLinear | None" = None) -> Self:
        return cls(
            LinearTrend.fit(
                rows.features, rows.y, rows.weights, like.trend.penalty if like else None
            )
        )

    def predict(self, rows: Examples) -> Floats:
        return self.trend.predict(rows.features)

    def columns(self, rows: Examples) -> Floats:
        return self.predict(rows)[:, None]


@dataclass(frozen=True)
class CorrectedGuess(Stored):
    """A first guess, and trees on what it leaves. They see the guesser's `columns` after X's."""

    guesser: PlainLinear | NearbyLabels
    trees: Trees

    @classmethod
    def fit(
        cls,
        rows: Examples,
        guesser: PlainLinear | NearbyLabels,
        columns: Floats,
        seed: int,
        stand_in: bool = False,
    ) -> Self:
        effort = _AFTER_NEARBY if isinstance(guesser, NearbyLabels) else _AFTER_LINEAR
        trees = Trees.fit(
            np.hstack([rows.encoded, columns]),
            np.pad(rows.is_category, (0, columns.shape[1])),
            rows.y - columns[:, 0],
            rows.weights,
            effort[stand_in],
            seed,
        )
        return cls(guesser, trees)

    def predict(self, rows: Examples) -> Floats:
        columns = self.guesser.columns(rows)
        return columns[:, 0] + self.trees.predict(np.hstack([rows.encoded, columns]))


@dataclass(frozen=True)
class TrendKriging(Stored):
    trend: LinearTrend
    kriging: Kriging

    @classmethod
    def fit(cls, rows: Examples, nearby: NearbyLabels, covariance: KrigingCovariance) -> Self:
        return cls(nearby.trend, Kriging.of(covariance, _residuals(rows, nearby)))

    @staticmethod
    def learn(
        rows: Examples, nearby: NearbyLabels, axes: PositionAxes, seed: int
    ) -> KrigingCovariance:
        n_space = axes.n_space + axes.on_sphere
        return learn_covariance(_residuals(rows, nearby), n_space, seed=seed).covariance

    def at(self, rows: Examples) -> KrigedRows:
        assert rows.places is not None
        points, groups = rows.places.points, rows.places.groups
        return KrigedRows(self.kriging, points, groups, self.trend.predict(rows.features), rows.y)

    def predict(self, rows: Examples) -> Floats:
        return self.at(rows).predict(with_variance=False).values


def _residuals(rows: Examples, nearby: NearbyLabels) -> KrigingLabels:
    places = nearby.places
    return KrigingLabels.of(places.points, nearby.residuals, places.groups, rows.noise)


Part = PlainTrees | PlainLinear | CorrectedGuess | TrendKriging
