"""The classifier's ``fit``, as a row of stages. Each takes values and returns values."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from ffccrf._discrete.calibration import is_clearly_above
from ffccrf._discrete.inference import ClassInference
from ffccrf._estimators.classification.bases import (
    ClassBases,
    column_names,
    fit_bases,
    fit_components,
    listed_models,
)
from ffccrf._estimators.classification.fitted import FittedClassification, KeptRows
from ffccrf._estimators.classification.kernel_offers import offer_kernels, renamed
from ffccrf._estimators.classification.learning import LearnedField, completed, learn_field
from ffccrf._estimators.classification.settings import ClassificationOptions, objective_of
from ffccrf._estimators.inputs import check_given_kernels, read_training_table, split_rows
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import searches
from ffccrf._graph.edges import edges_among
from ffccrf._kernels.checks import warn_of_bandwidth
from ffccrf._kernels.coordinates import naming_the_cause
from ffccrf._kernels.gaussian_kernel import used_columns
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Indices
from ffccrf._table.table import Table

# Automatic kernels must raise the held-out log-score by this many nats. Chance gives them about
# half a nat for each weight.
_LEAST_GAIN = 4.0


class TrainedClassifier(NamedTuple):
    estimators: list[tuple[str, Any]]
    fitted: FittedClassification
    objective: str
    learned: LearnedField


def train(
    options: ClassificationOptions, table: Table, classes: NDArray[Any], y: Indices, groups: Any
) -> TrainedClassifier:
    data = read_training_table(options, table, y, groups)
    listed = listed_models(options, data)
    components = fit_components(options, data, listed)
    given = check_given_kernels(
        options, data, column_names(options, listed, components, len(classes))
    )
    splits = split_rows(options, data, given, options.neighbors != "batch", stratify=True)
    bases = fit_bases(options, data, splits, classes, listed, components)
    objective = objective_of(options, data, splits)
    kernels = offer_kernels(options, bases, given)
    with naming_the_cause(kernels.named, bases.coordinates.read(kernels.named)):
        learned = learn_field(options, objective, bases, kernels)
        if searches(options):
            kernels, learned = _pruned(options, objective, bases, kernels, learned)
        _warn(options, bases, given, learned)
        inference = learned.verdict.inference
        kept = _kept_rows(options, objective, bases, kernels, inference)
    used = {column for _, kernel in kernels.named for column in used_columns(kernel)}
    components = components if used & bases.components.keys() else None
    fitted = FittedClassification(
        data.schema, classes, bases.blend, components, kernels, inference, kept
    )
    return TrainedClassifier(bases.estimators, fitted, objective, learned)


def _pruned(
    options: ClassificationOptions,
    objective: str,
    bases: ClassBases,
    kernels: KernelSet,
    learned: LearnedField,
) -> tuple[KernelSet, LearnedField]:
    """Drop the automatic kernels that got no weight, or all if held-out rows gain nothing."""
    if not kernels.named:
        return kernels, learned
    verdict = learned.verdict
    if verdict.scores.sum() < learned.plain.scores.sum() + _LEAST_GAIN:
        kernels = replace(kernels, named=[])
        return kernels, learn_field(options, objective, bases, kernels)
    keep, n_bases = verdict.inference.coupling.active(), len(bases.estimators)
    return renamed(
        replace(kernels, named=[kernels.named[k] for k in keep]), bases
    ), learned._replace(
        verdict=verdict._replace(inference=verdict.inference.with_kernels(keep)),
        shares=np.append(learned.shares[:n_bases], learned.shares[n_bases:][keep]),
    )


def _kept_rows(
    options: ClassificationOptions,
    objective: str,
    bases: ClassBases,
    kernels: KernelSet,
    inference: ClassInference,
) -> KeptRows | None:
    if options.neighbors == "batch" or not kernels.named:
        return None
    nodes, values = bases.nodes(kernels)
    # Only the likelihood's weights belong to a graph that includes the unlabelled rows.
    rows = np.flatnonzero(nodes.known | (objective == "likelihood"))
    nodes, columns = nodes.take(rows), {column: each[rows] for column, each in values.items()}
    return KeptRows(columns, nodes.rows.groups, completed(inference.coupling, nodes), nodes.blend)


def _warn(
    options: ClassificationOptions, bases: ClassBases, given: KernelSet, learned: LearnedField
) -> None:
    if given.named and not searches(options):
        _warn_of_bandwidths(bases, given)
    if not learned.optimum.converged:
        warn_user(
            f"The optimiser stopped at max_iter={options.max_iter}. Raise max_iter or tol.",
            ConvergenceWarning,
        )
    if options.objective == "pseudo_likelihood" and (n_missing := np.sum(bases.data.y < 0)):
        warn_user(
            f"Pseudo-likelihood leaves out the {n_missing} unlabelled rows, so beta_ describes the "
            "labelled rows alone, and is biased as an estimate for the whole field. Use "
            "objective='likelihood' for that, or 'predictive' for the best predictions."
        )
    field, plain = learned.verdict.hits, learned.plain.hits
    is_gibbs = learned.verdict.inference.is_gibbs and options.optimizer is not None
    if is_gibbs and options.neighbors == "batch" and is_clearly_above(plain, field):
        warn_user(
            f"With objective={options.objective!r}, held-out accuracy is {field.mean():.1%}, below "
            f"the base models' {plain.mean():.1%}: it learns from true neighbours, which new rows "
            "lack under neighbors='batch'. Use objective='predictive'."
        )


def _warn_of_bandwidths(bases: ClassBases, given: KernelSet) -> None:
    fixed = given.where(lambda _, k: not isinstance(getattr(k, "bandwidth", "auto"), str))
    values, groups = bases.coordinates.read(fixed.named), bases.data.groups
    rows = fixed.rows(values, len(bases.data.y), groups)
    for (name, kernel), link in zip(fixed.named, rows.links, strict=True):
        edges = edges_among(rows.geometries[link.geometry])
        degrees = 0.0 if edges is None else edges.product(np.ones(len(rows))) - edges.self_weights
        warn_of_bandwidth(name, kernel, float(np.mean(degrees)), bases.coordinates, values, groups)
