"""Base models of next to no weight get exactly none, so that ``predict`` need not run them."""

from dataclasses import replace

import numpy as np

from ffccrf._base_models.adapter import Adapter
from ffccrf._estimators.regression.candidates import Bases, CandidateField, of_terms
from ffccrf._estimators.regression.fitted import FittedRegression
from ffccrf._gaussian.weights import Learned
from ffccrf._support.types import Floats, Mask

# Leaving out such a share of a model that errs twice as much moves a row by 1% of its error.
_LEAST_SHARE = 0.005


def _needed_models(bases: Bases, field: CandidateField) -> Mask:
    """Return which models have a weight, are a kernel's column, or give the variance."""
    n_models = len(bases.models)
    shares = field.learned.shares[:n_models]
    needed = np.maximum(shares / shares.sum(), bases.label_scale.blend_weights) >= _LEAST_SHARE
    for place, (model, held_out) in enumerate(zip(bases.models, bases.predictions, strict=True)):
        needed[place] |= model.name in field.values or held_out.variance is not None
    is_measurement = np.array([model.is_measurement for model in bases.models])
    is_complete = np.array([held_out.confidence is None for held_out in bases.predictions])
    # A new row may lack its measurements, and then has only the other models, however weak.
    if not (needed & is_complete & ~is_measurement).any():
        return np.ones(n_models, dtype=bool)
    return needed | is_measurement


def without_idle_models(bases: Bases, field: CandidateField) -> tuple[Bases, CandidateField]:
    """Return the base models and the field as if the idle models had never been given."""
    needed = _needed_models(bases, field)
    if needed.all():
        return bases, field
    kept = np.flatnonzero(needed)
    bases = replace(
        bases,
        models=[bases.models[k] for k in kept],
        predictions=[bases.predictions[k] for k in kept],
        label_scale=bases.label_scale.of_models(needed),
    )
    fresh = bases.label_scale.nodes(field.nodes.rows, bases.predictions, None)
    nodes = replace(
        field.nodes, predictions=fresh.predictions, confidences=fresh.confidences, blend=fresh.blend
    )
    learned = of_terms(
        field.learned, np.pad(needed, (0, len(field.kernels.named)), constant_values=True)
    )
    return bases, field._replace(nodes=nodes, learned=learned)


def with_zero_weights(
    listed: list[Adapter], bases: Bases, fitted: FittedRegression, learned: Learned
) -> tuple[FittedRegression, Learned]:
    """Give a weight of 0 to each of the `listed` models that is not among the `bases`."""
    used = {model.name for model in bases.models}
    idle = {place: model.name for place, model in enumerate(listed) if model.name not in used}

    def padded(values: Floats) -> Floats:
        return np.insert(values, [place - before for before, place in enumerate(idle)], 0.0)

    scale = replace(fitted.label_scale, blend_weights=padded(fitted.label_scale.blend_weights))
    return (
        replace(fitted, label_scale=scale, idle=tuple(idle.values())),
        learned._replace(weights=padded(learned.weights), shares=padded(learned.shares)),
    )
