"""The last stage of ``fit``: from the errors of held-out rows to the calibration."""

import numpy as np

from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.distribution import Distribution
from ffccrf._estimators.regression.extrapolation import (
    ColumnRange,
    column_ranges,
    held_out_extrapolation,
)
from ffccrf._estimators.regression.remoteness import MAX_AXES, LabelPlaces, label_places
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
from ffccrf._kernels.gaussian_kernel import GaussianKernel, used_columns
from ffccrf._learning.trials import other_densities
from ffccrf._support.types import Floats, Indices

# Other rows are taken to narrow a variance as they do at this quantile of the held-out rows, and
# further only as far as the errors show. Known rows, in the second curve, are trusted throughout.
_TRUSTED_NARROWING = (0.75, 0.004)
# That of guessing one label by another, in units of y's own.
_CREDIBLE_VARIANCE = 2.0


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
    # Kriging's own variance knows how far the labels are.
    found = _places(bases, field, first) if from_labels and own is None else None
    places, distances = found or (None, None)

    def sample(outcome: Outcome) -> HeldOut:
        rows, nodes, sets = outcome.rows, field.nodes.take(outcome.rows), bases.splits.sets
        assert outcome.spread is not None
        variance = None if own is None else own[rows] / scale.scale**2
        own_parts = {name: part[rows] for name, part in parts.items()}
        apart = None if distances is None else distances[rows]
        return HeldOut(
            outcome.errors,
            credible_noise(outcome.errors, nodes.noise),
            gather_evidence(nodes, outcome.spread, variance, own_parts, apart),
            rows if sets is None else sets[rows],
        )

    samples = [sample(outcome) for outcome in (first, *others)]
    curves, (shape, *_) = zip(*map(fit_curve, samples, _TRUSTED_NARROWING), strict=True)
    # Under a transformer the mean is read off the shape. Otherwise it is the prediction.
    shape = shape.centred() if bases.rows.transform is None else shape
    calibration = Calibration(
        tuple(curve._asdict() for curve in curves),
        tuple(shape),
        from_labels,
        own is not None,
        max(map(_farthest, curves, samples)) or np.inf,
        tuple(column._asdict() for column in columns),
        tried_the_future,
        None if places is None else places._asdict(),
    )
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


def _places(
    bases: Bases, field: CandidateField, outcome: Outcome
) -> tuple[LabelPlaces, Floats] | None:
    """Measure in the kernels' columns, or else the coordinates, or else all, if those are few."""
    table, declared = bases.data.table, bases.data.schema.positions
    kernels = (kernel for _, kernel in field.kernels.named if isinstance(kernel, GaussianKernel))
    linked = {column for kernel in kernels for column in used_columns(kernel)}
    linked -= {model.name for model in bases.models}
    for columns in (linked, declared.columns if declared else (), bases.coordinates.searchable()):
        positions = set(filter(table.varies, (table.position(c, "A kernel") for c in columns)))
        if 0 < len(positions) <= MAX_AXES:
            predictions = field.nodes.labels[outcome.rows] - outcome.errors
            return label_places(table, sorted(positions), bases.folds, outcome.rows, predictions)
    return None
