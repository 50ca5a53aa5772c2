import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold

from ffccrf._graph.rows import Link, Rows
from ffccrf._learning.trials import Trial, other_densities, plan_trials

N_ROWS = 300_000


@pytest.mark.parametrize(
    ("n_sets", "shuffled", "n_trials"),
    [(None, True, 1), (None, False, 5), (10, False, 5), (2_500, False, 2), (10_000, False, 1)],
)
def test_enough_folds_are_tried_to_hold_many_independent_sets(n_sets, shuffled, n_trials):
    sets = n_sets and np.arange(N_ROWS) % n_sets
    splitter = GroupKFold(5) if n_sets else KFold(5)
    folds = list(splitter.split(np.empty(N_ROWS), groups=sets))
    options = {"sees_labels": True, "linked": False, "reveal": False, "seed": 0}
    (trials,) = plan_trials(Rows(N_ROWS), folds, shuffled=shuffled, sets=sets, **options)
    assert len(trials) == n_trials


def test_other_densities_are_thinner_and_denser():
    trials = other_densities(Rows(1000), [Trial(np.arange(200), np.arange(200, 1000))], 0)
    sizes = [(len(trial.predicted), len(trial.labelled)) for trial in trials]
    assert sizes == [(50, 800), (12, 800), (800, 200)]


def test_new_graphs_are_also_tried_with_some_labels_revealed():
    groups = np.arange(5000) // 50
    rows = Rows(5000, groups, links=(Link(0, on_residuals=False),))
    folds = list(GroupKFold(5).split(groups, groups=groups))
    options = {"sees_labels": False, "linked": True, "shuffled": False, "seed": 0}
    plain, revealed = plan_trials(rows, folds, reveal=True, sets=groups, **options)
    assert all(trial.known is None for trial in plain)
    assert np.mean([trial.known for trial in revealed]) == pytest.approx(0.3, abs=0.03)
