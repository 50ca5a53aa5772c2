"""Training rows, made ready to be predicted as if they were new."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ffccrf._discrete.field import ClassField
from ffccrf._discrete.nodes import UNKNOWN, ClassNodes
from ffccrf._discrete.predictive import HeldOutGraph
from ffccrf._estimators.classification.bases import ClassBases
from ffccrf._estimators.classification.revisits import Visits
from ffccrf._estimators.kernel_set import KernelSet
from ffccrf._estimators.parameters import Options
from ffccrf._graph.rows import Rows
from ffccrf._learning.trials import plan_trials, shares_groups
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices

# Whole graphs are held out until they have this many rows times classes.
_ENOUGH_NUMBERS = 4_000_000

# Gives every training row its (n, K) beliefs, from the labels that some of them have.
Complete = Callable[[ClassNodes], Floats]


class _Plan(NamedTuple):
    """Places among the training rows. Of the `scored` ones, those without a label do not count."""

    predicted: Indices
    scored: Indices
    neighbours: Indices | None = None
    # The rows whose labels the base models may have seen, if unlabelled rows take part.
    taught: Indices | None = None


class HeldOutRows(NamedTuple):
    graphs: list[HeldOutGraph]
    # Where `graphs` have no labelled neighbours: the same, with some of their labels known.
    revealed: list[HeldOutGraph]


def hold_out(
    options: Options,
    bases: ClassBases,
    kernels: KernelSet,
    visits: Visits,
    linking: list[int],
    complete: Complete | None = None,
) -> HeldOutRows:
    """Link held-out rows to labels, and through the kernels in `linking` to each other.

    Rows without a label are predicted beside them; with `complete`, they are neighbours instead.
    """
    nodes, unlabelled = bases.nodes(kernels)[0], np.flatnonzero(bases.data.y == UNKNOWN)

    def graphs(plan: _Plan) -> Iterator[HeldOutGraph]:
        own = nodes
        if plan.taught is not None and bases.learns and kernels.named:
            # A model that saw a held-out label would pass it on through the unlabelled rows.
            own = bases.taught_by(plan.taught, unlabelled).nodes(kernels)[0]
        new = own.take(plan.predicted)
        if plan.neighbours is not None and len(plan.neighbours) and kernels.named:
            old = own.take(plan.neighbours)
            new = new.linked_to(old.as_neighbours(complete(old) if complete else old.indicators))
        new = visits.parted(new, plan.predicted)
        truth = np.where(np.isin(plan.predicted, plan.scored, kind="table"), new.labels, UNKNOWN)
        for batch in new.rows.batches():
            if (truth[batch] != UNKNOWN).any():
                yield HeldOutGraph(ClassField.of_new_rows(new.take(batch), linking), truth[batch])

    if options.neighbors == "batch":
        lists = [_without_labels(bases, nodes.rows)]
    else:
        lists = _with_labels(options, bases, nodes.rows, bool(linking), complete is not None)
    plain, revealed, *_ = [[g for plan in plans for g in graphs(plan)] for plans in [*lists, []]]
    if not plain:
        raise ValueError("cv holds out no row that has a label. Use folds that do.")
    return HeldOutRows(plain, revealed)


def _without_labels(bases: ClassBases, rows: Rows) -> list[_Plan]:
    data, everything = bases.data, np.arange(len(rows))
    known, folds = np.flatnonzero(data.y != UNKNOWN), bases.splits.folds
    if bases.learns and 2 * len(known) < len(rows) and shares_groups(rows, folds[0]):
        return [_Plan(everything, test, taught=train) for train, test in folds]
    if data.groups is not None:
        enough = _ENOUGH_NUMBERS // len(bases.classes) * len(known) // len(rows) + 1
        chosen = known[sample_rows(len(known), enough, data.seed, data.groups[known])]
        everything = everything[np.isin(data.groups, data.groups[chosen])]
    return [_Plan(everything, everything)]


def _with_labels(
    options: Options, bases: ClassBases, rows: Rows, linked: bool, completes: bool
) -> list[list[_Plan]]:
    known, groups = bases.data.y != UNKNOWN, bases.data.groups
    # Folds are counted by their labels, so they are planned on the labelled rows alone.
    places, among = np.flatnonzero(known), np.cumsum(known) - 1
    folds = [(among[a[known[a]]], among[b[known[b]]]) for a, b in bases.splits.folds]
    if not (folds := [fold for fold in folds if len(fold[1])]):
        return [[]]
    lists = plan_trials(
        rows.take(places),
        folds,
        sees_labels=True,
        linked=False,
        shuffled=bases.splits.shuffled,
        reveal=True,
        seed=bases.data.seed,
        sets=None if bases.splits.sets is None else bases.splits.sets[places],
    )

    def planned(predicted: Indices, labelled: Indices | None) -> _Plan:
        test, train = places[predicted], None if labelled is None else places[labelled]
        extra = np.flatnonzero(~known if groups is None else ~known & np.isin(groups, groups[test]))
        if not len(extra) or not (linked or completes):
            return _Plan(test, test, train)
        if completes and train is not None:
            return _Plan(test, test, np.append(train, extra), train)
        shares_graph = len(lists) == 1 and train is not None
        return _Plan(np.append(test, extra), test, train, train if shares_graph else None)

    return [[planned(trial.predicted, trial.labelled) for trial in trials] for trials in lists]
