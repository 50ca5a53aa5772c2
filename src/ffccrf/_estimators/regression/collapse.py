"""Whether a mean-field coupling that ran to its bound costs any accuracy."""

from dataclasses import replace

import numpy as np

from ffccrf._estimators.parameters import runner_of, searches
from ffccrf._estimators.regression.candidates import Bases, CandidateField
from ffccrf._estimators.regression.settings import RegressionOptions, learning_setting, mean_request
from ffccrf._gaussian.held_out import Outcome, run_trials
from ffccrf._gaussian.weights import learn_weights
from ffccrf._learning.ascent import Schedule
from ffccrf._learning.trials import plan_trials
from ffccrf._support.sampling import sample_rows
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Floats

# The squared error must exceed a rival's by this factor, and by so many standard errors.
_LEAST_RATIO, _LEAST_T = 1.1, 2.0
_MIN_ROWS = 20


def cost_of_collapse(
    options: RegressionOptions, bases: Bases, field: CandidateField
) -> float | None:
    """Return the held-out squared error over that of a clearly better rival, if there is one.

    The rivals: these kernels weighed by pseudo-likelihood, the blend, and the mean of y.
    """
    nodes, seed, runner = field.nodes, bases.data.seed, runner_of(options)
    if not (field.learned.at_bound and options.objective == "mean_field") or len(nodes) < _MIN_ROWS:
        return None
    hidden = sample_rows(len(nodes), len(nodes) // 5, seed)
    trials = (
        field.trials
        or plan_trials(
            nodes.rows,
            bases.folds or [(np.delete(np.arange(len(nodes)), hidden), hidden)],
            sees_labels=options.neighbors != "batch",
            linked=options.neighbors != "train",
            shuffled=False,
            reveal=False,
            seed=seed,
        )[0]
    )

    def outcome(weights: Floats) -> Outcome:
        request = mean_request(options, weights, seed)
        return run_trials(nodes, trials, request, runner, with_variances=False)

    setting = replace(learning_setting(options, seed), objective="pseudo_likelihood")
    start = np.full(len(field.learned.weights), np.nan)
    rival = learn_weights(nodes, [], setting, start, Schedule("lbfgs", 1e-3, 20), runner).weights
    found = outcome(field.learned.weights)
    own = found.errors**2
    rivals = [outcome(rival).errors, nodes.labels[found.rows]]
    # Automatic kernels have beaten the base models already, in a trial that allows for the leak.
    if not searches(options):
        rivals.append(found.base_errors)
    ratios = [
        own.sum() / other.sum()
        for other in np.square(rivals) + 1e-30
        if is_significant(own - other, _LEAST_T)
    ]
    return float(max(ratios)) if max(ratios, default=0.0) > _LEAST_RATIO else None
