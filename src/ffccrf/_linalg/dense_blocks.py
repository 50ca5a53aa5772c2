"""A block-diagonal operator as dense matrices, for blocks so small that this beats probes."""

import numpy as np

from ffccrf._linalg.operator import LinearMap
from ffccrf._support.types import Floats, Indices


class DenseBlocks:
    """The rows of each group; groups of one size are stacked, so that numpy batches them."""

    def __init__(self, n_rows: int, groups: Indices | None) -> None:
        groups = np.zeros(n_rows, np.intp) if groups is None else groups
        order = np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        self.stacks = [
            order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)
        ]
        self.largest = int(sizes.max())
        self._n_rows = n_rows

    def of(self, product: LinearMap) -> list[Floats]:
        """Return, for each stack, the (groups, size, size) blocks of a block-diagonal operator."""
        # Groups do not touch, so one probe reads a column of every block.
        probes = np.zeros((self._n_rows, self.largest))
        for rows in self.stacks:
            probes[rows, np.arange(rows.shape[1])] = 1.0
        columns = product(probes)
        return [columns[rows, : rows.shape[1]] for rows in self.stacks]
