"""The last stage of ``fit``: from the errors of held-out rows to the calibration."""

from dataclasses import replace

import numpy as np

from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.distribution import Distribution
from ffccrf._estimators.regression.novelty import Novelty, Remoteness, watch_columns
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._estimators.regression.uncertainty import (
    base_variance,
    counts_labels_alone,
    gather_evidence,
)
from ffccrf._gaussian.calibration import Calibration, HeldOut, fit_calibration
from ffccrf._gaussian.held_out import Outcome, run_trials
from ffccrf._gaussian.spread import Spread, pull_of_labels
from ffccrf._learning.trials import other_densities
from ffccrf._support.types import Floats, Indices


def calibrate(
    options: RegressionOptions, bases: Bases, field: CandidateField
) -> tuple[Calibration, Novelty, tuple[Indices, Distribution]]:
    """Return the calibration, and some held-out rows with the distributions that it gives them."""
    from_labels = counts_labels_alone(bases.models, options.neighbors)
    scale, (first, *others) = bases.label_scale, field.outcomes
    own = base_variance(bases.predictions) if from_labels else None
    request = mean_request(options, field.learned.weights, bases.data.seed)
    if request.linked and field.kernels.named and not from_labels:
        trials = other_densities(field.nodes.rows, field.trials, request.seed)
        varied = run_trials(field.nodes, trials, request, runner_of(options), with_variances=True)
        first = Outcome.concatenate([first, varied])
    novelty, parts = _watch(bases)

    def pull(outcome: Outcome) -> Floats:
        nodes = field.nodes.take(outcome.rows)
        return pull_of_labels(nodes, Spread(*outcome.spread), request.weights)

    # Kriging's own variance knows how far the labels are.
    if from_labels and own is None:
        columns = [v for name, v in field.values.items() if name not in dict(bases.estimators)]
        remoteness = Remoteness.of(pull(first), first.errors, columns, bases.data.y)
        novelty = replace(novelty, remoteness=remoteness)

    def sample(outcome: Outcome) -> HeldOut:
        rows = outcome.rows
        nodes = field.nodes.take(rows)
        evidence = gather_evidence(
            nodes,
            Spread(*outcome.spread),
            None if own is None else own[rows] / scale.scale**2,
            {name: part[rows] for name, part in parts.items()}
            | novelty.remoteness.variances(pull(outcome)),
        )
        noise = np.zeros(len(rows)) if nodes.noise is None else nodes.noise
        return HeldOut(outcome.errors, noise, evidence)

    samples = [sample(outcome) for outcome in (first, *others)]
    calibration = fit_calibration(samples, from_labels=from_labels, from_base=own is not None)
    centre, evidence = field.nodes.labels[first.rows] - first.errors, samples[0].evidence
    spread = *calibration.variances(evidence), evidence.clues["level"], calibration.shape
    return calibration, novelty, (first.rows, Distribution(centre, *spread, scale, None))


def _watch(bases: Bases) -> tuple[Novelty, dict[str, Floats]]:
    """A measurement is as good outside the training range: only fitted models extrapolate."""
    data = bases.data
    fits = [not model.is_measurement for model in bases.models]
    share = float(bases.label_scale.blend_weights @ fits)
    if not share:
        return Novelty(), {}
    positions = data.table.features(without=data.schema.group_position)
    return watch_columns(data.table, positions, data.y, bases.folds, share)
