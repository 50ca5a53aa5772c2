"""Running trials on the Gaussian field: its errors on rows whose labels it did not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Request, infer
from ffccrf._gaussian.spread import Spread
from ffccrf._learning.outliers import outlier_limit
from ffccrf._learning.trials import Trial
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Indices

# The sampling error allowed in a trial's deviations, which are only ever averaged.
_TRIAL_TOL = 0.1


class Outcome(NamedTuple):
    """For rows whose labels were hidden: the errors of the field and of the blend of the bases."""

    errors: Floats
    base_errors: Floats
    # Their places among the training rows.
    rows: Indices
    # How much each label counts, given its measurement error.
    counts: Floats
    spread: Spread | None = None

    @classmethod
    def concatenate(cls, parts: "list[Outcome]") -> "Outcome":
        errors, base_errors, rows, counts, spreads = zip(*parts, strict=True)
        spread = spreads[0] and Spread(*map(np.hstack, zip(*spreads, strict=True)))
        return cls(
            np.hstack(errors), np.hstack(base_errors), np.hstack(rows), np.hstack(counts), spread
        )

    def error_ratio(self) -> float:
        """Return the field's squared error over the blend's, on the rows that are not wild."""
        errors, base_errors = np.sqrt(self.counts) * [self.errors, self.base_errors]
        usual = np.abs(base_errors) <= outlier_limit(base_errors)
        return float(np.sum(errors[usual] ** 2) / (np.sum(base_errors[usual] ** 2) + 1e-30))


def run_trials(
    nodes: Nodes,
    trials: list[Trial],
    request: Request,
    runner: Runner,
    *,
    with_variances: bool,
    from_labels: bool = False,
) -> Outcome:
    samples = with_variances and not from_labels
    request = replace(request, marginal_tol=_TRIAL_TOL if samples else None, rough=True)
    tasks = ((nodes, trial, request, with_variances) for trial in trials)
    return Outcome.concatenate(runner.map(_run, tasks, len(trials), "calibration"))


def as_new(nodes: Nodes, trial: Trial) -> Nodes:
    """Return the rows that a trial predicts, with only the labels that they may see."""
    new = nodes.take(trial.predicted)
    new = replace(new, y=None if trial.known is None else np.where(trial.known, new.labels, np.nan))
    if trial.labelled is None:
        return new
    return new.linked_to(nodes.take(trial.labelled).as_neighbours())


def _run(nodes: Nodes, trial: Trial, request: Request, with_variances: bool) -> Outcome:
    new, labels = as_new(nodes, trial), nodes.labels[trial.predicted]
    posterior = infer(new, request, Runner())
    spread, useful = None, np.ones(len(labels), dtype=bool)
    if trial.known is not None:
        useful &= ~trial.known
    if with_variances:
        spread = Spread.of(new, request, None if request.marginal_tol is None else posterior)
        # Rows that nothing informs will be capped, whatever the calibration says.
        useful &= ~new.lacks_prediction() | (spread.variance < 1)
        spread = Spread(*(values[useful] for values in spread))
    counts = np.ones(len(labels)) if nodes.counts is None else nodes.counts[trial.predicted]
    errors, base_errors = (labels - posterior.mean)[useful], (labels - new.blend)[useful]
    return Outcome(errors, base_errors, trial.predicted[useful], counts[useful], spread)
