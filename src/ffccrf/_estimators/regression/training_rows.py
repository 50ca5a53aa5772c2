"""The training rows that a fitted regressor keeps, to link new rows to."""

from typing import NamedTuple

import numpy as np

from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._gaussian.nodes import Nodes
from ffccrf._graph.training_sums import LabelledRows
from ffccrf._support.types import Column, Floats, Indices


class TrainingRows(NamedTuple):
    """The training rows' kernel columns and groups, and their standardised labels and blend."""

    columns: dict[Column, Floats]
    groups: Indices | None
    y: Floats
    blend: Floats
    # How much of an exact label each one is worth, if any has a measurement error.
    counts: Floats | None = None

    @classmethod
    def of(cls, nodes: Nodes, values: dict[Column, Floats]) -> "TrainingRows":
        # Copies, as the caller may change theirs.
        columns = {column: np.array(numbers) for column, numbers in values.items()}
        return cls(columns, nodes.rows.groups, nodes.labels, nodes.blend, nodes.counts)

    def as_neighbours(self, kernels: KernelSet) -> LabelledRows:
        rows = kernels.rows(self.columns, len(self.y), self.groups)
        return LabelledRows(rows, self.y, self.y - self.blend, self.counts)
