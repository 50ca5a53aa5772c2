"""The classifier's kernels: the user's, or those that the search and the position offer."""

from dataclasses import replace
from itertools import count

import numpy as np
from sklearn.base import clone

from ffccrf._discrete.scorer import class_scorers_of
from ffccrf._estimators.classification.bases import ClassBases
from ffccrf._estimators.classification.position_kernels import position_kernels
from ffccrf._estimators.classification.settings import ClassificationOptions
from ffccrf._estimators.kernel_choice import choose_kernels, position_for_kernels
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import Options, searches
from ffccrf._graph.rows import Rows
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._learning.trials import shares_groups


def sees_labels(options: Options, bases: ClassBases) -> bool:
    """Whether held-out rows have labelled neighbours."""
    graph = Rows(len(bases.data.y), bases.data.groups)
    shared = (shares_groups(graph, fold) for fold in bases.splits.folds)
    return options.neighbors == "train" or (options.neighbors == "all" and any(shared))


def offer_kernels(options: ClassificationOptions, bases: ClassBases, given: KernelSet) -> KernelSet:
    """Fill in the given kernels' bandwidths, or find some. Learning will drop the idle ones."""
    data, to_labels = bases.data, sees_labels(options, bases)
    rows = np.arange(len(data.y))[bases.splits.distinct]
    rows = rows[data.y[rows] >= 0] if to_labels else rows
    splits = bases.splits._replace(distinct=rows)
    nodes = bases.nodes(replace(given, named=[]))[0].take(rows)
    if not searches(options):
        # Bandwidths serve the objective that will use them.
        is_gibbs = options.objective in ("pseudo_likelihood", "likelihood")
        scorers = class_scorers_of(nodes, to_labels or is_gibbs)
        return choose_kernels(options, data, given, bases.coordinates, splits, scorers)
    coordinates = Coordinates(data.table, bases.components, data.schema.group_position)
    scorers = class_scorers_of(nodes, to_labels)
    known = nodes.labelled()
    place = position_for_kernels(data, splits, rows[nodes.known], known.indicators, known.blend)
    found = choose_kernels(options, data, given, coordinates, splits, scorers, positions=place)
    family = position_kernels(place, coordinates, rows, data.groups, to_labels)
    targets = ("outputs", "residuals") if to_labels else ("outputs",)
    kernels = [kernel for _, kernel in found.named]
    kernels += [clone(kernel).set_params(on=on) for kernel in family for on in targets]
    return renamed(replace(given, named=[("", kernel) for kernel in kernels]), bases)


def renamed(kernels: KernelSet, bases: ClassBases) -> KernelSet:
    names = (f"kernel_{i}" for i in count() if f"kernel_{i}" not in dict(bases.estimators))
    return replace(kernels, named=[(next(names), kernel) for _, kernel in kernels.named])
