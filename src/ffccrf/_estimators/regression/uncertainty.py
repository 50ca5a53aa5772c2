"""A fitted calibration, and the evidence on rows' errors, for held-out and new rows alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._estimators.regression.extrapolation import ColumnRange, extrapolation, later_dates
from ffccrf._estimators.regression.remoteness import LabelPlaces
from ffccrf._gaussian.calibration import Evidence, VarianceCurve
from ffccrf._gaussian.error_shape import ErrorShape
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.spread import Spread
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats
from ffccrf._table.table import Table

# Variances below this, in units of y's own, are rounding.
_TINY = 1e-24
# A row with this share of its edges at labels follows the second curve alone.
_FULL_SUPPORT = 0.1


@dataclass(frozen=True)
class Calibration(Stored):
    """It holds plain values, so that no other class's name is part of the stored format."""

    # The fields of one `VarianceCurve`, or of one for rows without labelled neighbours and one for
    # rows with them.
    curves: tuple[dict[str, Any], ...]
    # Those of an `ErrorShape`.
    shape: tuple[Floats, Floats] = tuple(ErrorShape.normal())  # type: ignore[assignment]
    # Whether the model's variance counts the labels alone, and not the other rows of a call.
    from_labels: bool = False
    # Whether it is a base model's own variance, and not the field's.
    from_base: bool = False
    # The greatest of the field's variances among the held-out rows that have a credible one.
    farthest: float = np.inf
    # The fields of each `ColumnRange`.
    columns: tuple[dict[str, Any], ...] = ()
    # Whether the folds held out rows that are later than all that they trained on.
    tried_the_future: bool = False
    # The fields of the `LabelPlaces`.
    places: dict[str, Any] | None = None
    # In their stead, format 2 took a row for remote if its degrees to the labels, times these
    # weights, summed to less than 1. That put a share of y's variance at stake.
    remote_weights: tuple[float, ...] = ()
    remote_effect: float = 0.0

    def variances(
        self, nodes: Nodes, spread: Spread, own_variance: Floats | None, table: Table
    ) -> tuple[Floats, Floats | float]:
        """Return the variance but for extrapolation, and what that adds."""
        parts = extrapolation(self._ranges, table, spread.level)
        distances = None
        if self.places is not None:
            places = LabelPlaces(**self.places)
            distances = places.distances(table, self._tree)
            parts["remote"] = np.interp(distances, *places.costs)
        elif self.remote_effect > 0:
            pairs = zip(self.remote_weights, nodes.rows.links, strict=True)
            links = sum(w * link.to_labels.degree for w, link in pairs if link.to_labels)
            parts["remote"] = 2 * self.remote_effect * (1 - np.clip(links, 0, 1)) ** 2
        evidence = gather_evidence(nodes, spread, own_variance, parts, distances)
        first, *others = (VarianceCurve(**fields) for fields in self.curves)
        usual = first.usual(evidence)
        for second in others:
            share = np.clip(spread.support / _FULL_SUPPORT, 0, 1)
            usual = usual ** (1 - share) * second.usual(evidence) ** share
        if not self.from_base and (beyond := evidence.variance > self.farthest).any():
            # Without links a field's variance is 1 / 2α, which is huge if α has collapsed. No
            # guess need be worse than the labels' mean, whose variance is 1.
            at_edge = usual[beyond] * self.farthest / evidence.variance[beyond]
            usual[beyond] = np.minimum(usual[beyond], np.maximum(at_edge, 1.0))
        if self.places is not None:
            # A row far from the labels is still within the training range, so under a transformer
            # this part counts in its mean too.
            remote = evidence.extrapolation.pop("remote")
            usual = usual + first.extrapolation_weights.get("remote", 1.0) * remote
        return usual, first.added(evidence)

    def untried_future(self, table: Table) -> int | None:
        """Return a date column in which most rows are later than any that the folds tried."""
        return None if self.tried_the_future else later_dates(self._ranges, table)

    @cached_property
    def _tree(self) -> KDTree:
        assert self.places is not None
        return KDTree(self.places["points"])

    @property
    def _ranges(self) -> list[ColumnRange]:
        return [ColumnRange(**fields) for fields in self.columns]


def counts_labels_alone(models: list[Adapter], neighbors: str) -> bool:
    """Whether new rows bring no measurements, so that more of them cannot narrow an interval."""
    return neighbors != "batch" and not any(model.is_measurement for model in models)


def base_variance(bases: list[BasePrediction]) -> Floats | None:
    """Return the own variance of the first base model that has one, as kriging does."""
    return next((base.variance for base in bases if base.variance is not None), None)


def gather_evidence(
    nodes: Nodes,
    spread: Spread,
    own_variance: Floats | None,
    parts: dict[str, Floats],
    distances: Floats | None,
) -> Evidence:
    covariates, variance = {"level": spread.level}, spread.variance
    # Alone, a row without a prediction has any variance, but no guess is worse than y's own, 1.
    narrowing = np.log(variance / np.minimum(spread.alone, np.maximum(variance, 1)))
    if len(nodes.predictions) > 1:
        covariates["disagreement"] = np.log(_disagreement(nodes) + _TINY)
    if distances is not None:
        covariates["distance"] = np.log(distances)
    if own_variance is not None:
        covariates["field"], variance = np.log(variance), own_variance + _TINY
    logs = np.log(variance)
    covariates |= {"variance": logs, "alone": logs - narrowing, "narrowing": narrowing}
    return Evidence(variance, covariates, parts)


def _disagreement(nodes: Nodes) -> Floats:
    """Return the mean square of the base predictions about their blend."""
    squares, counts = np.zeros((2, len(nodes)))
    for values, confidence in zip(nodes.predictions, nodes.confidences, strict=True):
        present = 1.0 if confidence is None else confidence > 0
        squares += present * (values - nodes.blend) ** 2
        counts += present
    return squares / np.maximum(counts, 1)
