"""A regression in the making: base predictions, and a field over them with some kernels."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ffccrf._base_models.adapter import Adapter
from ffccrf._base_models.prediction import BasePrediction
from ffccrf._base_models.rows import BaseRows
from ffccrf._estimators.inputs import Splits, TrainingTable
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import initial_weights, runner_of, searches
from ffccrf._estimators.regression.fitted import LabelScale
from ffccrf._estimators.regression.settings import (
    RegressionOptions,
    initial_alpha,
    learning_setting,
    mean_request,
)
from ffccrf._estimators.regression.uncertainty import counts_labels_alone
from ffccrf._gaussian.held_out import Outcome, run_trials
from ffccrf._gaussian.label_noise import with_counts
from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.weights import Learned, learn_weights
from ffccrf._kernels.coordinates import Coordinates, naming_the_cause
from ffccrf._learning.ascent import Schedule
from ffccrf._learning.trials import Trial, plan_trials
from ffccrf._support.sampling import folds_within
from ffccrf._support.types import Column, Floats, Fold, Mask

# An automatic kernel with less of the prediction than this is dropped.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True)
class Bases:
    """The fitted base models, and their out-of-fold predictions of the training rows."""

    data: TrainingTable
    rows: BaseRows
    splits: Splits
    models: list[Adapter]
    predictions: list[BasePrediction]
    label_scale: LabelScale

    @property
    def folds(self) -> list[Fold]:
        return self.splits.folds

    @property
    def estimators(self) -> list[tuple[str, Any]]:
        return [(model.name, model.model) for model in self.models]

    @property
    def blend(self) -> Floats:
        """The best mixture of the predictions, on the modelled scale."""
        return self.label_scale.restored(self.nodes(KernelSet([], "exact"))[0].blend)

    @property
    def coordinates(self) -> Coordinates:
        named = {m.name: p.values for m, p in zip(self.models, self.predictions, strict=True)}
        return Coordinates(self.data.table, named, self.data.schema.group_position)

    def nodes(self, kernels: KernelSet) -> tuple[Nodes, dict[Column, Floats]]:
        """Return the training rows under some kernels, and the columns that those read."""
        values = self.coordinates.read(kernels.named)
        rows = kernels.rows(values, len(self.data.y), self.data.groups)
        nodes, y_std = self.label_scale.nodes(rows, self.predictions, self.data.y), self.data.y_std
        noise = None if y_std is None else (y_std / self.label_scale.scale) ** 2
        with naming_the_cause(kernels.named, values):
            return with_counts(replace(nodes, noise=noise)), values


class CandidateField(NamedTuple):
    kernels: KernelSet
    nodes: Nodes
    values: dict[Column, Floats]
    learned: Learned
    # The trials of the first outcome.
    trials: list[Trial]
    outcomes: list[Outcome]


def learn_field(options: RegressionOptions, bases: Bases, kernels: KernelSet) -> CandidateField:
    """Learn the weights of some kernels, and try the result on held-out rows."""
    nodes, values = bases.nodes(kernels)
    alpha = initial_alpha(options, len(bases.models))
    beta = initial_weights("beta_init", options.beta_init, len(kernels.named))
    # A row's copies predict it perfectly, and new rows will have none.
    distinct = bases.splits.distinct
    with naming_the_cause(kernels.named, values):
        learned = learn_weights(
            nodes.take(distinct),
            folds_within(bases.folds, distinct, len(nodes)),
            learning_setting(options, bases.data.seed),
            np.append(alpha, beta) * bases.label_scale.scale**2,
            Schedule(options.optimizer, float(options.tol), int(options.max_iter)),
            runner_of(options),
        )
    if searches(options):
        kernels, learned = _without_idle_kernels(kernels, learned)
        nodes, values = bases.nodes(kernels)
    trials, outcomes = _try_out(options, bases, nodes, learned.weights)
    return CandidateField(kernels, nodes, values, learned, trials, outcomes)


def _without_idle_kernels(kernels: KernelSet, learned: Learned) -> tuple[KernelSet, Learned]:
    n_bases = len(learned.shares) - len(kernels.named)
    keep = (np.arange(len(learned.shares)) < n_bases) | (learned.shares >= _LEAST_SHARE)
    stays = dict(zip(dict(kernels.named), keep[n_bases:], strict=True))
    return kernels.where(lambda name, _: stays[name]), of_terms(learned, keep)


def of_terms(learned: Learned, keep: Mask) -> Learned:
    """Return what was learned of only some of the base models and kernels."""
    return learned._replace(
        weights=learned.weights[keep],
        shares=learned.shares[keep] / learned.shares[keep].sum(),
        mean_diagonals=learned.mean_diagonals[keep],
    )


def _try_out(
    options: RegressionOptions, bases: Bases, nodes: Nodes, weights: Floats
) -> tuple[list[Trial], list[Outcome]]:
    calibrates = options.variance == "calibrated"
    if not (calibrates or (searches(options) and nodes.rows.links)):
        return [], []
    request, runner = mean_request(options, weights, bases.data.seed), runner_of(options)
    from_labels = counts_labels_alone(bases.models, options.neighbors)
    plans = plan_trials(
        nodes.rows,
        bases.folds,
        sees_labels=options.neighbors != "batch",
        linked=request.linked and not from_labels,
        shuffled=bases.splits.shuffled,
        reveal=calibrates,
        seed=request.seed,
        sets=bases.splits.sets,
    )
    return plans[0], [
        run_trials(nodes, plan, request, runner, with_variances=calibrates, from_labels=from_labels)
        for plan in plans
    ]
