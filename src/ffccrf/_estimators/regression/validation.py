"""Whether automatic kernels make held-out predictions worse than the base models alone.

A trial is unfair to kernels. A fitted model takes up part of each label's noise, so the errors of
two rows in different folds, each of whose models saw the other's label, oppose each other. Within a
fold they agree, since they share one model's mistakes. A new row's error does neither. Before
kernels are dropped, the two kinds of neighbour are weighed so that these biases cancel.
"""

from dataclasses import replace

import numpy as np

from ffccrf._estimators.parameters import runner_of
from ffccrf._estimators.regression.candidates import Bases, CandidateField, learn_field
from ffccrf._estimators.regression.settings import RegressionOptions, mean_request
from ffccrf._gaussian.held_out import Outcome, run_trials
from ffccrf._learning.outliers import outlier_limit
from ffccrf._learning.trials import Trial
from ffccrf._support.significance import standard_error

# The factor by which the kernels may raise the held-out squared error: a tie, to a trial's noise.
_TOLERATED_RATIO = 1.002


def validated(
    options: RegressionOptions, bases: Bases, field: CandidateField, shuffled: bool
) -> CandidateField:
    """Return the field, or else the first with fewer kernels that does held-out rows no harm.

    Only `shuffled` folds are corrected: in others, few of a row's neighbours are in another fold.
    """
    learns = not all(model.is_fitted for model in bases.models)
    while field.kernels.named and field.outcomes[0].error_ratio() > _TOLERATED_RATIO:
        leaks = shuffled and learns and all(trial.labelled is not None for trial in field.trials)
        if leaks and _least_fair_ratio(options, bases, field) <= _TOLERATED_RATIO:
            break
        # Kernels on residuals act only through labels, so they are the last to go.
        safer = field.kernels.where(lambda _, kernel: kernel.on == "residuals")
        if len(safer.named) == len(field.kernels.named):
            safer = replace(safer, named=[])
        field = learn_field(options, bases, safer)
    return field


def _least_fair_ratio(options: RegressionOptions, bases: Bases, field: CandidateField) -> float:
    """Return the field's squared error over the blend's on new rows, less a standard error.

    The correction is noisy, and the search has already found a significant gain.
    """
    nodes, runner = field.nodes, runner_of(options)
    request = mean_request(options, field.learned.weights, bases.data.seed)
    residuals, rng = nodes.labels - nodes.blend, np.random.default_rng(bases.data.seed)
    plain, balanced = list[Outcome](), list[Outcome]()
    for held_out, others, _ in field.trials:
        assert others is not None
        # The bias between folds is the one within them, over the share of rows that a model sees.
        own_share = 1 / (1 + len(others) / (len(others) + len(held_out)))
        halves = np.array_split(rng.permutation(held_out), 2)
        for predicted, own_fold in (halves, halves[::-1]) if len(held_out) > 1 else ():
            trial = Trial(np.sort(predicted), np.union1d(own_fold, others))
            # The mean is linear in the residuals, so scaling them shifts weight between the kinds.
            factors = np.ones(len(nodes))
            for part, share in ((own_fold, own_share), (others, 1 - own_share)):
                factors[part] = share * (len(own_fold) + len(others)) / len(part)
            reweighed = replace(nodes, y=nodes.blend + factors * residuals)
            for outcomes, labels in ((plain, nodes), (balanced, reweighed)):
                outcomes.append(run_trials(labels, [trial], request, runner, with_variances=False))
    if not plain:
        return np.inf
    outcome, shifted = Outcome.concatenate(plain), Outcome.concatenate(balanced)
    usual = np.abs(outcome.base_errors) <= outlier_limit(outcome.base_errors)
    errors, base, shifted_errors = np.array([*outcome[:2], shifted.errors])[:, usual]
    # Only the product of a correction with the row's own error is biased, not its square.
    harm = errors**2 - 2 * base * (errors - shifted_errors) - base**2
    return 1 + float((harm.sum() - standard_error(harm)) / (base @ base + 1e-30))
