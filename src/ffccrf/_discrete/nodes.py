"""Rows with their base probabilities and class labels."""

from dataclasses import dataclass, replace

import numpy as np

from ffccrf._graph.rows import Rows
from ffccrf._graph.training_sums import LabelledRows
from ffccrf._support.types import Floats, Indices, Mask, Selection

UNKNOWN = -1
# This share of each base probability is spread over all classes, so that none is ruled out.
_FLOOR = 0.01


def floored_log(probabilities: Floats) -> Floats:
    return np.log((1 - _FLOOR) * probabilities + _FLOOR / probabilities.shape[-1])


def one_hot(labels: Indices, n_classes: int) -> Floats:
    """Return a row of indicators for each label; an unknown label gets zeros."""
    return (labels[:, None] == np.arange(n_classes)).astype(np.float64)


@dataclass(frozen=True)
class ClassNodes:
    """n rows, K classes and M base models."""

    rows: Rows
    log_probabilities: Floats  # (M, n, K)
    # (n, K): the one prediction that residuals are taken from.
    blend: Floats
    # Places among the classes, or UNKNOWN.
    labels: Indices

    def __len__(self) -> int:
        return len(self.blend)

    @property
    def n_classes(self) -> int:
        return self.blend.shape[1]

    @property
    def known(self) -> Mask:
        return self.labels != UNKNOWN

    @property
    def indicators(self) -> Floats:
        return one_hot(self.labels, self.n_classes)

    def take(self, rows: Selection) -> "ClassNodes":
        return ClassNodes(
            self.rows.take(rows),
            self.log_probabilities[:, rows],
            self.blend[rows],
            self.labels[rows],
        )

    def labelled(self) -> "ClassNodes":
        return self if self.known.all() else self.take(self.known)

    def as_neighbours(self, beliefs: Floats) -> LabelledRows:
        return LabelledRows(self.rows, beliefs, beliefs - self.blend)

    def linked_to(self, labelled: LabelledRows) -> "ClassNodes":
        return replace(self, rows=labelled.attach(self.rows))
