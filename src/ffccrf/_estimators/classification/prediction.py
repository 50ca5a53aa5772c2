"""The stages of ``predict``, from a table to probabilities or to drawn labels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from ffccrf._base_models.adapters import adapters_of
from ffccrf._base_models.fitting import predict_base_models
from ffccrf._base_models.rows import BaseRows
from ffccrf._discrete.nodes import UNKNOWN, ClassNodes
from ffccrf._estimators.classification.bases import as_columns
from ffccrf._estimators.classification.fitted import FittedClassification
from ffccrf._estimators.parameters import Options, runner_of
from ffccrf._graph.rows import joined
from ffccrf._graph.training_sums import LabelledRows
from ffccrf._kernels.coordinates import Coordinates, naming_the_cause, refuse_infinities
from ffccrf._support.types import Column, Floats, Indices
from ffccrf._table.table import Table

# Rows that do not see each other are predicted this many at a time, which bounds the memory.
_CHUNK_ROWS = 2**14


class ClassPredictor(NamedTuple):
    options: Options
    estimators: list[tuple[str, Any]]
    fitted: FittedClassification

    def probabilities(self, table: Table, known: Indices | None) -> Floats:
        inference = self.fitted.inference
        linked = self.options.neighbors != "train" and bool(inference.linking)
        return self._each_part(
            table, known, linked, lambda nodes, _: inference.probabilities(nodes, linked)
        )

    def draws(self, table: Table, known: Indices | None, n_draws: int, seed: int) -> Indices:
        linked = self.options.neighbors != "train"

        def draw(nodes: ClassNodes, part: int) -> Indices:
            rng = np.random.default_rng([seed, part])
            return self.fitted.inference.draws(nodes, linked, n_draws, rng)

        return self._each_part(table, known, linked, draw)

    def read(self, table: Table, known: Indices | None) -> tuple[ClassNodes, dict[Column, Floats]]:
        """Return the rows as nodes, and the columns of their kernels."""
        fitted, position = self.fitted, self.fitted.schema.group_position
        groups = fitted.schema.groups(table)
        base_rows = BaseRows(table, position, groups, classes=fitted.classes)
        bases = predict_base_models(adapters_of(self.estimators), base_rows)
        extra = as_columns(self.estimators, bases)
        extra |= {} if fitted.components is None else fitted.components.read(table)
        values = Coordinates(table, extra, position).read(fitted.kernels.named)
        refuse_infinities(values)
        rows = fitted.kernels.rows(values, table.n_rows, groups)
        labels = np.full(table.n_rows, UNKNOWN) if known is None else known
        return fitted.blend.nodes(rows, bases, labels), values

    def _each_part(
        self,
        table: Table,
        known: Indices | None,
        linked: bool,
        answer: Callable[[ClassNodes, int], NDArray[Any]],
    ) -> NDArray[Any]:
        nodes, values = self.read(table, known)
        with naming_the_cause(self.fitted.kernels.named, values):
            labelled = self._labelled(nodes)
            # Known rows that have joined the labels must not be heard a second time.
            apart = nodes.known & (labelled is not None)
            parts: list[Any] = [np.flatnonzero(apart)] if apart.any() else []
            if len(free := np.flatnonzero(~apart)):
                rows = nodes.rows.take(free) if apart.any() else nodes.rows
                batches = rows.batches() if linked else gen_batches(len(free), _CHUNK_ROWS)
                parts += [free[batch] if apart.any() else batch for batch in batches]

            def answered(part: int) -> NDArray[Any]:
                own = nodes.take(parts[part])
                return answer(own if labelled is None else own.linked_to(labelled), part)

            tasks = ((part,) for part in range(len(parts)))
            title = "graphs" if len(parts) > 1 else None
            pieces = runner_of(self.options).map_in_threads(answered, tasks, len(parts), title)
        return joined(tuple(pieces), parts, len(nodes))

    def _labelled(self, nodes: ClassNodes) -> LabelledRows | None:
        """Return the training rows, and the new ones that are known, if new rows see labels."""
        neighbors, labelled = self.options.neighbors, self.fitted.labelled
        if neighbors == "batch" or not nodes.rows.links:
            return None
        if labelled is None:
            raise ValueError(
                "This classifier was fitted with neighbors='batch', and has no labels to link new "
                f"rows to. Fit it again with neighbors={neighbors!r}."
            )
        if not nodes.known.any():
            return labelled
        known = nodes.labelled()
        return labelled.joined_by(known.rows, known.indicators, known.indicators - known.blend)
