"""Rows with their base predictions and labels, on a standard scale."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ffccrf._graph.rows import Rows
from ffccrf._graph.training_sums import LabelledRows
from ffccrf._support.types import Floats, Mask, Selection


@dataclass(frozen=True)
class Nodes:
    """`predictions` are 0 where their confidence is, and a confidence of None is 1 throughout.

    `y` is complete for training rows, and NaN where unknown for new ones.
    """

    rows: Rows
    predictions: tuple[Floats, ...]
    confidences: tuple[Floats | None, ...]
    blend: Floats
    y: Floats | None
    # The variance of each label's measurement error, if any has one.
    noise: Floats | None = None
    # How much of an exact label each one is worth, where there is noise: see `label_noise`.
    counts: Floats | None = None

    def __len__(self) -> int:
        return len(self.blend)

    @property
    def labels(self) -> Floats:
        assert self.y is not None
        return self.y

    def lacks_prediction(self) -> Mask:
        if any(confidence is None for confidence in self.confidences):
            return np.zeros(len(self), dtype=bool)
        return ~np.any(np.array(self.confidences), axis=0)

    def take(self, rows: Selection) -> "Nodes":
        def cut(values: Any) -> Any:
            return None if values is None else values[rows]

        return Nodes(
            self.rows.take(rows),
            tuple(map(cut, self.predictions)),
            tuple(map(cut, self.confidences)),
            self.blend[rows],
            cut(self.y),
            cut(self.noise),
            cut(self.counts),
        )

    def as_neighbours(self) -> LabelledRows:
        return LabelledRows(self.rows, self.labels, self.labels - self.blend, self.counts)

    def linked_to(self, labelled: LabelledRows) -> "Nodes":
        return replace(self, rows=labelled.attach(self.rows))
