"""The last stage of ``fit``: from the errors of held-out rows to the calibration."""

from dataclasses import replace

import numpy as np

from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.distribution import Distribution
from ffccrf._estimators.regression.extrapolation import (
    ColumnRange,
    column_ranges,
    held_out_extrapolation,
    joint_effect,
)
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._estimators.regression.uncertainty import (
    Calibration,
    base_variance,
    counts_labels_alone,
    gather_evidence,
)
from ffccrf._gaussian.calibration import HeldOut, VarianceCurve, fit_curve
from ffccrf._gaussian.held_out import Outcome, run_trials
from ffccrf._gaussian.label_noise import credible_noise
from ffccrf._learning.trials import other_densities
from ffccrf._support.types import Indices

# Other rows are taken to narrow a variance as they do at this quantile of the held-out rows, and
# further only as far as the errors show. Known rows, in the second curve, are trusted throughout.
_TRUSTED_NARROWING = (0.75, 0.004)
# That of guessing one label by another, in units of y's own.
_CREDIBLE_VARIANCE = 2.0
# A row is remote if its links to labels are weaker than at this quantile of the held-out rows.
_REMOTE_SHARE = 0.03


def calibrate(
    options: RegressionOptions, bases: Bases, field: CandidateField
) -> tuple[Calibration, tuple[Indices, Distribution]]:
    """Return the calibration, and some held-out rows with the distributions that it gives them."""
    from_labels, scale = counts_labels_alone(bases.models, options.neighbors), bases.label_scale
    own = base_variance(bases.predictions) if from_labels else None
    first, *others = field.outcomes
    request = mean_request(options, field.learned.weights, bases.data.seed)
    if request.linked and field.kernels.named and not from_labels:
        trials = other_densities(field.nodes.rows, field.trials, request.seed)
        varied = run_trials(field.nodes, trials, request, runner_of(options), with_variances=True)
        first = Outcome.concatenate([first, varied])
    columns = _watched_columns(bases, field)
    parts, tried_the_future = held_out_extrapolation(columns, bases.data.table, bases.folds)

    def sample(outcome: Outcome) -> HeldOut:
        rows, nodes, sets = outcome.rows, field.nodes.take(outcome.rows), bases.splits.sets
        assert outcome.spread is not None
        variance = None if own is None else own[rows] / scale.scale**2
        own_parts = {name: part[rows] for name, part in parts.items()}
        return HeldOut(
            outcome.errors,
            credible_noise(outcome.errors, nodes.noise),
            gather_evidence(nodes, outcome.spread, variance, own_parts),
            rows if sets is None else sets[rows],
        )

    samples = [sample(outcome) for outcome in (first, *others)]
    curves, (shape, *_) = zip(*map(fit_curve, samples, _TRUSTED_NARROWING), strict=True)
    calibration = Calibration(
        tuple(curve._asdict() for curve in curves),
        tuple(shape),
        from_labels,
        own is not None,
        max(map(_farthest, curves, samples)) or np.inf,
        tuple(column._asdict() for column in columns),
        tried_the_future,
    )
    # Kriging's own variance knows how far the labels are.
    if from_labels and own is None:
        calibration = _with_remoteness(calibration, bases, field)
    centre, evidence = field.nodes.labels[first.rows] - first.errors, samples[0].evidence
    spread = curves[0].usual(evidence), curves[0].added(evidence), evidence.covariates["level"]
    return calibration, (first.rows, Distribution(centre, *spread, shape, scale, None))


def _watched_columns(bases: Bases, field: CandidateField) -> list[ColumnRange]:
    """A measurement is as good outside the training range: only fitted models extrapolate."""
    data, nodes = bases.data, field.nodes
    fits = [not model.is_measurement for model in bases.models]
    if not (share := float(bases.label_scale.blend_weights @ fits)):
        return []
    # A label that is known to be wild must not hide the effects of the columns.
    counts = 1.0 if nodes.counts is None else nodes.counts / nodes.counts.max()
    y = nodes.blend + counts * (nodes.labels - nodes.blend)
    positions = data.table.features(without=data.schema.group_position)
    return column_ranges(data.table, positions, y, share)


def _farthest(curve: VarianceCurve, sample: HeldOut) -> float:
    """Leave out rows without links, whose huge variances would exempt every row from the limit."""
    if not len(sample.errors):
        return 0.0
    usual = curve.usual(sample.evidence)
    is_credible = usual <= max(_CREDIBLE_VARIANCE, np.median(usual))
    return float(sample.evidence.variance[is_credible].max())


def _with_remoteness(calibration: Calibration, bases: Bases, field: CandidateField) -> Calibration:
    outcome, beta = field.outcomes[0], field.learned.weights[len(bases.models) :]
    assert outcome.spread is not None
    if not len(outcome.rows):
        return calibration
    if not (usual := np.quantile(beta @ outcome.spread.degrees, _REMOTE_SHARE)) > 0:
        return calibration
    columns = [v for name, v in field.values.items() if name not in dict(bases.estimators)]
    effect = min(joint_effect(columns, bases.data.y), 1 - float(np.mean(outcome.errors**2)))
    weights = tuple((beta / usual).tolist())
    return replace(calibration, remote_weights=weights, remote_effect=effect)
