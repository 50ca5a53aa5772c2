"""Running trials on the Gaussian field: its errors on rows whose labels it did not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Request, infer
from ffccrf._learning.outliers import outlier_limit
from ffccrf._learning.trials import Trial
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats

# The sampling error allowed in a trial's deviations, which are only ever averaged.
_TRIAL_TOL = 0.1


class Outcome(NamedTuple):
    """For rows whose labels were hidden: the errors of the field and of the blend of the bases."""

    errors: Floats
    base_errors: Floats
    variances: Floats

    def error_ratio(self) -> float:
        """Return the field's squared error over the blend's, on the rows that are not wild."""
        usual = np.abs(self.base_errors) <= outlier_limit(self.base_errors)
        return float(
            np.sum(self.errors[usual] ** 2) / (np.sum(self.base_errors[usual] ** 2) + 1e-30)
        )


def run_trials(
    nodes: Nodes, trials: list[Trial], request: Request, runner: Runner, *, with_variances: bool
) -> Outcome:
    request = replace(request, marginal_tol=_TRIAL_TOL if with_variances else None, rough=True)
    tasks = ((nodes, trial, request) for trial in trials)
    return Outcome(*np.hstack(runner.map(_run, tasks, len(trials), "calibration")))


def as_new(nodes: Nodes, trial: Trial) -> Nodes:
    """Return the rows that a trial predicts, with only the labels that they may see."""
    new = nodes.take(trial.predicted)
    new = replace(new, y=None if trial.known is None else np.where(trial.known, new.labels, np.nan))
    if trial.labelled is None:
        return new
    return new.linked_to(nodes.take(trial.labelled).as_neighbours())


def _run(nodes: Nodes, trial: Trial, request: Request) -> Floats:
    """Return the rows of an `Outcome`."""
    new, labels = as_new(nodes, trial), nodes.labels[trial.predicted]
    posterior = infer(new, request, Runner())
    variances = posterior.marginal if len(posterior.marginal) else np.zeros(len(labels))
    outcome = np.array([labels - posterior.mean, labels - new.blend, variances])
    # Rows that nothing informs will be capped, whatever the calibration says.
    useful = ~new.lacks_prediction() | (variances < 1)
    return outcome[:, useful if new.y is None else useful & np.isnan(new.y)]
