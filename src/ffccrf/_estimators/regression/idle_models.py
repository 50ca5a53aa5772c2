"""Base models of next to no weight get exactly none, so that ``predict`` need not run them."""

from dataclasses import replace

import numpy as np

from ffccrf._estimators.regression.candidates import Bases, CandidateField, of_terms
from ffccrf._support.types import Mask

# Leaving out such a share of a model that errs twice as much moves a row by 1% of its error.
_LEAST_SHARE = 0.005


def needed_models(bases: Bases, field: CandidateField) -> Mask:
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


def with_only(needed: Mask, bases: Bases, field: CandidateField) -> tuple[Bases, CandidateField]:
    """Return the base models and the field as if the other models had never been given."""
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
