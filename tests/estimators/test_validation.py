import numpy as np
import pytest
from oracle import rmse
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from ffccrf import FFCCRFRegressor, GaussianKernel

N_ROWS = 3000


def rippled_surface(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (n_rows, 3))
    waves, ripples = (np.sin(f * X[:, 0]) * np.sin(f * X[:, 1]) for f in (8, 40))
    return X, 3 * X[:, 2] + waves + 0.1 * ripples + 0.1 * rng.standard_t(4, n_rows)


class DemandingRidge(Ridge):
    """Takes the user's five folds, but nothing smaller."""

    def fit(self, X, y):
        if len(y) < 0.75 * N_ROWS:
            raise ValueError("too few rows")
        return super().fit(X, y)


def fitted(ridge=Ridge, **options):
    """The base model follows the waves so closely that each label moves its neighbours' errors."""
    features = RBFSampler(gamma=60, n_components=200, random_state=0)
    base = make_pipeline(
        make_column_transformer((features, [0, 1]), remainder="passthrough"), ridge(0.1)
    )
    model = FFCCRFRegressor([("base", base)], variance="marginal", random_state=0, **options)
    return model.fit(*rippled_surface(N_ROWS, seed=0))


def error_over_the_bases(model):
    X, y = rippled_surface(4000, seed=9)
    return rmse(model.predict(X), y) / rmse(model.estimators_[0][1].predict(X), y)


@pytest.mark.parametrize("options", [{}, {"cv": 2}, {"ridge": DemandingRidge}])
def test_kernels_that_help_new_rows_are_kept_though_labels_leak_between_folds(options):
    assert error_over_the_bases(fitted(**options)) < 0.99


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_leak_does_not_excuse_kernels_that_do_harm(monkeypatch):
    too_fine = [("kernel_0", GaussianKernel([0, 1], [0.004, 0.004], on="residuals"))]
    monkeypatch.setattr("ffccrf._estimators.kernel_choice._Chooser.search", lambda *_: too_fine)
    untrained = {"beta_init": 1e3, "max_iter": 1}
    assert fitted(**untrained).kernels_ == []
    monkeypatch.setattr("ffccrf._estimators.regression.validation._TOLERATED_RATIO", np.inf)
    assert error_over_the_bases(fitted(**untrained)) > 1.02
