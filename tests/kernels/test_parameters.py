"""Kernel parameters in NumPy's less common types, and kernels too wide for the lattice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import one_kernel_system

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

X = np.random.default_rng(0).uniform(0, 80, (60, 3))


def predictions(**parameters):
    kernels = [("near", GaussianKernel(**parameters))]
    fixed = {"optimizer": None, "variance": "marginal"}
    model = FFCCRFRegressor([("base", PredictionColumn(2))], kernels, **fixed).fit(X, X[:, 0])
    return model.predict(X[:9] + 1)


@pytest.mark.parametrize(
    ("small", "plain"),
    [
        ({"bandwidth": np.uint8(60)}, {"bandwidth": 60}),
        ({"bandwidth": np.ma.array([60, 9], np.int8)}, {"bandwidth": [60, 9]}),
        ({"bandwidth": np.float16(9), "order": np.uint8(2)}, {"bandwidth": 9, "order": 2}),
        ({"precision": np.array([[2, 1], [1, 1]], np.uint8)}, {"precision": [[2, 1], [1, 1]]}),
    ],
)
def test_small_types_act_as_their_values(small, plain):
    columns = [np.uint8(0), np.int8(-2)]
    assert_allclose(predictions(columns=columns, **small), predictions(columns=[0, 1], **plain))


@pytest.mark.parametrize(
    ("name", "value"),
    [("columns", [0, 1]), ("latlon", [0, 1]), ("bandwidth", [1.0, 9.0]), ("precision", np.eye(2))],
)
def test_masked_entries_are_refused(name, value):
    with pytest.raises(ValueError, match=f"'near' has masked entries in its {name}"):
        predictions(**{"columns": [0, 1], name: np.ma.masked_equal(value, 1)})


def test_the_exact_backend_solves_a_stiff_field_in_twenty_dimensions():
    time = np.random.default_rng(0).uniform(0, 100, 2000)
    wide = np.c_[np.outer(time, np.ones(20)), np.sin(time / 8)]
    kernels = [("wide", GaussianKernel(list(range(20)), 2.0))]
    fixed = {"optimizer": None, "alpha_init": 1, "beta_init": 300, "variance": "marginal"}
    model = FFCCRFRegressor([("base", PredictionColumn(20))], kernels, backend="exact", **fixed)
    model.set_params(neighbors="batch").fit(wide[:500], wide[:500, 20])
    A, b = one_kernel_system(wide[:, :20] / 2, wide[:, 20], 1, 300, normalize=True)
    assert_allclose(model.predict(wide), np.linalg.solve(A, b), atol=1e-3)
