"""What a fitted classifier holds beside its public attributes. Every field is stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ffccrf._base_models.blend import fit_blend
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._discrete.inference import ClassInference
from ffccrf._discrete.nodes import ClassNodes, floored_log, one_hot
from ffccrf._estimators.classification.components import PrincipalComponents
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._graph.rows import Rows
from ffccrf._graph.training_sums import LabelledRows
from ffccrf._support.pickling import Stored
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Column, Floats, Indices
from ffccrf._table.schema import Schema

_BLEND_ROWS = 50_000


@dataclass(frozen=True)
class ClassBlend(Stored):
    """The mixture of the base models with the least Brier score, and the classes' frequencies."""

    weights: Floats
    frequencies: Floats

    @classmethod
    def of(cls, labels: Indices, bases: list[BasePrediction]) -> "ClassBlend":
        known = np.flatnonzero(labels >= 0)
        rows = known[sample_rows(len(known), _BLEND_ROWS)]
        flat = [BasePrediction.of(base.values[rows].ravel()) for base in bases]
        indicators = one_hot(labels[rows], bases[0].values.shape[1])
        return cls(fit_blend(flat, indicators.ravel()), np.bincount(labels[known]) / len(known))

    def nodes(self, rows: Rows, bases: list[BasePrediction], labels: Indices) -> ClassNodes:
        """A missing prediction is the blend of the row's others, or else the frequencies."""
        values = np.array([base.values for base in bases])
        missing = np.isnan(values.sum(axis=2))
        values[missing] = self.frequencies
        # The tiny addition serves a row that has only predictions of weight 0.
        weights = (self.weights[:, None] + 1e-12) * (~missing | missing.all(axis=0))
        blend = np.einsum("mn,mnk->nk", weights / weights.sum(axis=0), values)
        np.copyto(values, blend, where=missing[:, :, None])
        return ClassNodes(rows, floored_log(values), blend, labels)


@dataclass(frozen=True)
class KeptRows(Stored):
    """The training rows' kernel columns and groups, and their (n, K) labels and blend."""

    columns: dict[Column, Floats]
    groups: Indices | None
    # Indicators, or the field's beliefs for a row that had no label.
    beliefs: Floats
    blend: Floats


@dataclass(frozen=True)
class FittedClassification(Stored):
    schema: Schema
    classes: NDArray[Any]
    blend: ClassBlend
    components: PrincipalComponents | None
    # Its own copy, so that editing `kernels_` does not change the fitted model.
    kernels: KernelSet
    inference: ClassInference
    training: KeptRows | None

    @cached_property
    def labelled(self) -> LabelledRows | None:
        """The training rows as neighbours, built at the first prediction."""
        if (kept := self.training) is None:
            return None
        rows = self.kernels.rows(kept.columns, len(kept.blend), kept.groups)
        return LabelledRows(rows, kept.beliefs, kept.beliefs - kept.blend)
