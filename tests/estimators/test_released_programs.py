"""What programs could do before some parameters existed."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from oracle import make_table
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score

from ffccrf import FFCCRFRegressor, GaussianKernel


def test_the_default_models_keep_their_names_and_take_three_initial_weights():
    X, y = make_table(150)
    model = FFCCRFRegressor(kernels=[], optimizer=None, alpha_init=[1, 2, 3], random_state=0)
    model.fit(X[["u", "v"]], y)
    assert [name for name, _ in model.estimators_][:3] == ["trees", "linear", "boosted_linear"]
    assert_allclose(model.alpha_[:3], [1, 2, 3])


@pytest.mark.parametrize(
    ("base", "kernel"), [("coordinates", "transformer"), ("transformer", "coordinates")]
)
def test_a_part_may_bear_the_name_of_a_newer_parameter(base, kernel):
    model = FFCCRFRegressor([(base, Ridge())], [(kernel, GaussianKernel(["u"], 1.0))])
    assert model.get_params()[base] is model.estimators[0][1]
    model = clone(model).set_params(**{base: Ridge(2), f"{kernel}__bandwidth": 0.5})
    model.set_params(**model.get_params()).set_params(**{f"{base}__tol": 0.1})
    assert (model.coordinates, model.transformer) == (None, None)
    model.fit(*make_table(60))
    assert (model.estimators_[0][1].alpha, model.estimators_[0][1].tol) == (2, 0.1)
    assert model.kernels_[0][1].bandwidth == 0.5


@pytest.mark.parametrize("n_groups", [2, 10])
def test_groups_for_a_splitter_alone_raise_nothing_under_routing(n_groups):
    X, y = make_table(100)
    model, params = FFCCRFRegressor([("ridge", Ridge())], []), {"groups": np.arange(100) % n_groups}
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y, cv=GroupKFold(2), params=params, error_score="raise")
    assert scores.min() > 0.5


def test_a_subclass_need_not_know_the_newer_parameters():
    class Own(FFCCRFRegressor):
        def __init__(self):
            released = FFCCRFRegressor([("ridge", Ridge())], []).get_params(deep=False)
            vars(self).update(released)
            del self.coordinates, self.transformer

    X, y = make_table(60)
    assert clone(Own()).fit(X, y).score(X, y) > 0.5
