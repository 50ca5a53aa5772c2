"""Which training rows to predict as if they were new, to see how wrong a model will be."""

from typing import NamedTuple, TypeVar

import numpy as np

from ffccrf._graph.rows import Rows
from ffccrf._support.types import Fold, Indices, Mask

# A few numbers need no more held-out rows than this, if they come from so many independent sets.
_ENOUGH_ROWS, _ENOUGH_SETS = 6_000, 1_000
_MAX_PARTS = 100
_REVEALED_SHARE = 0.3
_THINNED_SHARES = (0.25, 0.06)

Part = TypeVar("Part")


class Trial(NamedTuple):
    """One call of ``predict``, in places among the training rows."""

    predicted: Indices
    # The rows that stand in for the training set, if the predicted ones are linked to any.
    labelled: Indices | None = None
    # Which of the predicted rows come with their labels, as through ``y_known``.
    known: Mask | None = None


def plan_trials(
    rows: Rows,
    folds: list[Fold],
    *,
    sees_labels: bool,
    linked: bool,
    shuffled: bool,
    reveal: bool,
    seed: int,
    sets: Indices | None = None,
) -> list[list[Trial]]:
    """Return trials that predict as the model will: `linked` to each other, or seeing labels.

    Where held-out rows have no labelled neighbours (new images, new days), they say nothing of
    rows that do. With `reveal`, a second list then follows in which some labels are known.

    The folds hold out `shuffled` rows, or whole `sets`. Of any others, each counts as one set.
    """
    n_tested = sum(len(test) for _, test in folds) / len(folds)
    if sets is not None:
        n_sets: float = len(np.unique(sets[folds[0][1]]))
    else:
        n_sets = n_tested if shuffled and shares_groups(rows, folds[0]) else 1
    folds = _enough(folds, n_tested, n_sets)
    within_groups = any(shares_groups(rows, fold) for fold in folds)
    if sees_labels and within_groups:
        return [[fold_trial(rows, fold) for fold in folds]]
    # Whole graphs. Their base predictions are out of fold, so their errors are fair.
    graphs = _some_batches(rows) if within_groups else [test for _, test in folds]
    plain = [Trial(graph) for graph in graphs]
    if not (reveal and rows.links):
        return [plain]
    if within_groups:
        return [plain, [_given_the_rest(fold) for fold in folds]]
    rng = np.random.default_rng(seed)
    return [plain, [_partly_revealed(rows, graph, linked, rng) for graph in graphs]]


def other_densities(rows: Rows, trials: list[Trial], seed: int) -> list[Trial]:
    """Return a few trials again, with far fewer and far more rows in the call."""
    rng, varied = np.random.default_rng(seed), []
    n_predicted = sum(len(trial.predicted) for trial in trials) / len(trials)
    for predicted, labelled, _ in _enough(trials, n_predicted, n_predicted):
        for share in _THINNED_SHARES:
            count = int(np.ceil(share * len(predicted)))
            varied.append(Trial(np.sort(rng.choice(predicted, count, replace=False)), labelled))
    if trials[0].labelled is not None:
        # The many rows that were trained on, beside the labels of the few that were held out.
        varied.append(fold_trial(rows, (trials[0].predicted, trials[0].labelled)))
    return varied


def fold_trial(rows: Rows, fold: Fold) -> Trial:
    """Predict a fold's test rows, linked to its training rows if they share a graph."""
    train, test = fold
    return Trial(test, train if len(train) and shares_groups(rows, fold) else None)


def shares_groups(rows: Rows, fold: Fold) -> bool:
    """Whether any held-out row is in a graph with rows that the fold trains on."""
    train, test = fold
    return rows.groups is None or bool(np.isin(rows.groups[test], rows.groups[train]).any())


def _enough(parts: list[Part], rows_each: float, sets_each: float) -> list[Part]:
    """Pick parts, evenly spaced, that hold enough rows and enough sets."""
    count = min(np.ceil(max(_ENOUGH_ROWS / rows_each, _ENOUGH_SETS / sets_each)), _MAX_PARTS)
    return [
        parts[i] for i in np.unique(np.linspace(0, len(parts) - 1, int(count)).round().astype(int))
    ]


def _some_batches(rows: Rows) -> list[Indices]:
    batches, places = rows.batches(), np.arange(len(rows))
    size = len(rows) / len(batches)
    return [places[batch] for batch in _enough(batches, size, 1)]


def _given_the_rest(fold: Fold) -> Trial:
    both = np.concatenate(fold)
    return Trial(both, known=np.arange(len(both)) < len(fold[0]))


def _partly_revealed(rows: Rows, graph: Indices, linked: bool, rng: np.random.Generator) -> Trial:
    known = rng.random(len(graph)) < _REVEALED_SHARE
    known[0] = False
    return Trial(graph, known=known) if linked else fold_trial(rows, (graph[known], graph[~known]))
