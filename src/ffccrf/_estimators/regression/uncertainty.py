"""The evidence on rows' errors, gathered alike for held-out rows and for new ones."""

import numpy as np

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._gaussian.calibration import Evidence
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.spread import Spread, disagreement
from ffccrf._support.types import Floats

# Variances below this, in units of y's own, are rounding.
_TINY = 1e-24


def counts_labels_alone(models: list[Adapter], neighbors: str) -> bool:
    """Whether new rows bring no measurements, so that more of them cannot narrow an interval."""
    return neighbors != "batch" and not any(model.is_measurement for model in models)


def base_variance(bases: list[BasePrediction]) -> Floats | None:
    """Return the own variance of the first base model that has one, as kriging does."""
    return next((base.variance for base in bases if base.variance is not None), None)


def gather_evidence(
    nodes: Nodes, spread: Spread, own_variance: Floats | None, novelty: dict[str, Floats]
) -> Evidence:
    clues, reference = {"level": spread.level}, spread.variance
    # Alone, a row without a prediction has any variance, but no guess is worse than y's own, 1.
    clues["narrowing"] = np.log(
        spread.variance / np.clip(spread.alone, None, np.maximum(spread.variance, 1))
    )
    if len(nodes.predictions) > 1:
        clues["disagreement"] = np.log(disagreement(nodes) + _TINY)
    if own_variance is not None:
        clues["field"], reference = np.log(reference), own_variance + _TINY
    clues["alone"] = np.log(reference) - clues["narrowing"]
    return Evidence(reference, spread.support, clues, novelty)
