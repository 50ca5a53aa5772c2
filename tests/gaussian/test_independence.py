"""A group's prediction does not depend on the other groups of the call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn


def group_of(label, n_rows, *, flat=False, spread=1.0):
    """Three coordinates, a prediction and the group."""
    rng = np.random.default_rng(label)
    X = np.c_[rng.uniform(0, 6, (n_rows, 3)), rng.normal(0, spread, n_rows), [label] * n_rows]
    X[:, 2] = label / 3 if flat else X[:, 2]
    return X


@pytest.fixture(scope="module")
def model():
    parts = [("base", PredictionColumn(3))], [("near", GaussianKernel([0, 1, 2], 1.0))]
    fixed = {"optimizer": None, "alpha_init": 1, "beta_init": 10, "variance": "marginal"}
    X = np.vstack([group_of(1, 50), group_of(2, 50)])
    return FFCCRFRegressor(*parts, group_column=4, random_state=0, **fixed).fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("own", "other"),
    [
        pytest.param(group_of(1, 60, flat=True), group_of(2, 60), id="an axis starts to vary"),
        pytest.param(group_of(1, 60, flat=True), group_of(2, 60, flat=True), id="between groups"),
        pytest.param(group_of(1, 60), group_of(2, 60, spread=1e6), id="larger residuals"),
        pytest.param(group_of(1, 60), group_of(2, 200), id="dense beside sampled"),
        pytest.param(group_of(2, 200), group_of(1, 200), id="both sampled"),
        pytest.param(group_of(7, 2000), group_of(1, 60), id="a coarse level"),
    ],
)
def test_another_group_joins_the_call(model, own, other):
    alone = model.predict(own, return_std=True)
    mean, std = model.predict(np.vstack([other, own]), return_std=True)
    assert_allclose(mean[len(other) :], alone[0], atol=3e-3)
    assert_allclose(std[len(other) :], alone[1], rtol=1e-6)


def test_equal_groups_get_independent_draws(model):
    twins = np.vstack([group_of(7, 200), group_of(7, 200)])
    twins[200:, 4] = 8
    noise = model.sample_y(twins, 20) - model.predict(twins)[:, None]
    assert abs(np.corrcoef(noise.reshape(2, -1))[0, 1]) < 0.2
