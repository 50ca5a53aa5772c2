"""Whether automatic kernels make held-out predictions worse than the base models alone.

A trial is unfair to kernels. A fitted model takes up part of each label's noise, so a row's error
opposes the errors of neighbours whose labels its model saw. Between a new row and a training row
that happens one way; between two folds, both ways; within a fold, not at all. What a new row gains
from its neighbours therefore lies midway between what a held-out row gains from the other folds
and from its own. Before kernels are dropped, the trial is corrected by that much.
"""

from dataclasses import replace

import numpy as np

from ffccrf._base_models.readers import ColumnReader
from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField, learn_field
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._gaussian.held_out import Outcome, run_trials
from ffccrf._learning.outliers import outlier_limit
from ffccrf._learning.trials import Trial

# The factor by which the kernels may raise the held-out squared error: a tie, to a trial's noise.
_TOLERATED_RATIO = 1.002


def validated(
    options: RegressionOptions, bases: Bases, field: CandidateField, shuffled: bool = True
) -> CandidateField:
    """Return the field, or else the first with fewer kernels that does held-out rows no harm.

    Only `shuffled` folds are corrected: in others, few of a row's neighbours are in another fold.
    """
    learns = not all(isinstance(model, ColumnReader) for _, model in bases.estimators)
    while field.kernels.named and field.outcomes[0].error_ratio() > _TOLERATED_RATIO:
        leaks = shuffled and learns and all(trial.labelled is not None for trial in field.trials)
        if leaks and _fair_ratio(options, bases, field) <= _TOLERATED_RATIO:
            break
        # Kernels on residuals act only through labels, so they are the last to go.
        safer = field.kernels.where(lambda _, kernel: kernel.on == "residuals")
        if len(safer.named) == len(field.kernels.named):
            safer = replace(safer, named=[])
        field = learn_field(options, bases, safer)
    return field


def _fair_ratio(options: RegressionOptions, bases: Bases, field: CandidateField) -> float:
    """Return the field's squared error over the blend's, as new rows would have them."""
    nodes, runner = field.nodes, runner_of(options)
    request = mean_request(options, field.learned.weights, bases.data.seed)
    residuals, rng = nodes.labels - nodes.blend, np.random.default_rng(bases.data.seed)
    plain, balanced = [], []
    for held_out, others, _ in field.trials:
        assert others is not None
        halves = np.array_split(rng.permutation(held_out), 2)
        for predicted, own_fold in (halves, halves[::-1]) if len(held_out) > 1 else ():
            trial = Trial(np.sort(predicted), np.union1d(own_fold, others))
            # The mean is linear in the residuals: scaled so, the two kinds count half each.
            factors = np.ones(len(nodes))
            for part in (own_fold, others):
                factors[part] = (len(own_fold) + len(others)) / (2 * len(part))
            reweighed = replace(nodes, y=nodes.blend + factors * residuals)
            for outcomes, labels in ((plain, nodes), (balanced, reweighed)):
                outcomes.append(run_trials(labels, [trial], request, runner, with_variances=False))
    if not plain:
        return np.inf
    outcome, shifted = Outcome.concatenate(plain), Outcome.concatenate(balanced)
    usual = np.abs(outcome.base_errors) <= outlier_limit(outcome.base_errors)
    errors, base, shifted_errors = np.array([*outcome[:2], shifted.errors])[:, usual]
    # Only the product of a correction with the row's own error is biased, not its square.
    return float((errors @ errors - 2 * base @ (errors - shifted_errors)) / (base @ base + 1e-30))
