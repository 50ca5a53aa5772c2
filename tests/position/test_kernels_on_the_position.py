"""The kernel search and the classifier ask the same stage for the position."""

import numpy as np
import pytest
from oracle import rmse

from ffccrf import FFCCRFClassifier, FFCCRFRegressor, PredictionColumn, ProbabilityColumns
from ffccrf._estimators.classification import training
from ffccrf._estimators.classification.position_kernels import position_kernels
from ffccrf._kernels.coordinates import Coordinates
from ffccrf._table.positions import Positions
from ffccrf._table.table import Table


def test_a_faint_field_gets_a_kernel_on_a_map_that_it_would_not_get_on_any_pair():
    def times_kept(**options):
        count = 0
        for seed in range(5):
            rng = np.random.default_rng(seed)
            X = rng.uniform(size=(250, 14))
            y = X[:, -1] + np.sin(6 * X[:, 0]) * np.cos(6 * X[:, 1]) + rng.normal(0, 1.15, 250)
            model = FFCCRFRegressor(
                [("base", PredictionColumn(-1))],
                objective="pseudo_likelihood",
                variance="marginal",
                random_state=0,
                **options,
            )
            count += bool(model.fit(X, y).kernels_)
        return count

    assert times_kept() >= times_kept(coordinates=[]) + 2


def test_beside_the_default_models_the_search_finds_what_they_miss():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1200, 4))
    y = np.sin(6 * X[:, 0]) * np.cos(6 * X[:, 1]) + np.sin(12 * X[:, 2]) * np.sin(12 * X[:, 3])
    y += rng.normal(0, 0.1, 1200)
    searched, plain = (
        FFCCRFRegressor(None, kernels, coordinates=[0, 1], cv=3, random_state=0).fit(
            X[:700], y[:700]
        )
        for kernels in ("auto", [])
    )
    assert any({2, 3} <= set(kernel.columns) for _, kernel in searched.kernels_)
    assert rmse(searched.predict(X[700:]), y[700:]) < 0.85 * rmse(plain.predict(X[700:]), y[700:])


@pytest.mark.parametrize("in_new_scenes", [False, True])
def test_the_classifier_is_offered_kernels_at_the_spacing_of_a_position_that_it_found(
    in_new_scenes, monkeypatch
):
    rng = np.random.default_rng(0)
    scene, row, column = np.indices((5, 12, 12)).reshape(3, -1)
    phase = rng.uniform(0, 7, 5)[scene]
    y = (np.sin(row / 2 + phase) * np.cos(column / 2 - phase) > 0).astype(int)
    guess = np.clip(0.4 + 0.2 * y + rng.normal(0, 0.2, len(y)), 0.01, 0.99)
    X = np.column_stack([1 - guess, guess, rng.normal(size=len(y)), 2 * row, 2 * column, scene])
    if not in_new_scenes:
        X[:, 3], X[:, 5] = X[:, 3] + 24 * scene, 0
    offered, learn = [], training.learn_field

    def spy(options, objective, bases, kernels):
        offered.extend(kernel for _, kernel in kernels.named)
        return learn(options, objective, bases, kernels)

    monkeypatch.setattr(training, "learn_field", spy)
    FFCCRFClassifier(
        [("guess", ProbabilityColumns([0, 1]))],
        group_column=5 if in_new_scenes else None,
        max_iter=20,
        tol=0.1,
        random_state=0,
    ).fit(X, y)
    widths = {
        (tuple(kernel.columns), tuple(np.round(kernel.bandwidth, 6)))
        for kernel in offered
        if np.ndim(kernel.bandwidth)
    }
    assert {((3, 4), (width, width)) for width in (2, 6, 18)} <= widths
    assert ((3, 4, "pc1"), (8, 8, 1)) in {(c[:3], w[:3]) for c, w in widths}
    assert any(w[0] == 54 for _, w in widths) == in_new_scenes


@pytest.mark.parametrize(("n_axes", "sizes"), [(2, {2, 5}), (4, {4, 6}), (7, set())])
def test_a_kernel_on_the_position_has_at_most_six_dimensions(n_axes, sizes):
    rng = np.random.default_rng(0)
    components = dict(zip(["pc1", "pc2", "pc3"], rng.normal(size=(3, 50)), strict=True))
    coordinates = Coordinates(Table(rng.normal(size=(50, n_axes))), components, None)
    positions = Positions(space=tuple(range(n_axes)))
    kernels = position_kernels(positions, coordinates, np.arange(50), None, True)
    assert {len(kernel.columns) for kernel in kernels} == sizes
