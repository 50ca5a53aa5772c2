import copy
import lzma
import pickle
import pkgutil
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from stored_models import FIRST_FORMATS, N_TRAIN, answer, further_models, layout_of

from ffccrf import FFCCRFRegressor, _stored

HERE = Path(__file__).parent
VERSIONS = range(1, _stored.FORMAT_VERSION + 1)
# The lattice is rebuilt on loading and may change from release to release, within its own error.
# In these models y has a deviation of 0.7.
TOLERANCES = {"exact": 1e-6, "lattice": 0.02}


def load(version, name):
    return pickle.loads((HERE / f"format_{version}" / f"{name}.pkl").read_bytes())


@pytest.mark.parametrize("backend", TOLERANCES)
@pytest.mark.parametrize("neighbors", ["all", "train", "batch"])
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_models_predict_their_recorded_values(version, neighbors, backend):
    name = f"{neighbors}_{backend}"
    recorded = pd.read_csv(HERE / f"format_{version}" / "predictions.csv", parse_dates=["time"])
    model = load(version, name)
    result = model.predict(recorded[model.feature_names_in_], return_std=True)
    expected = recorded[[f"{name}_mean", f"{name}_std"]].T
    assert_allclose(result, expected, rtol=0, atol=TOLERANCES[backend])
    assert "(lat, lon) ± 15 km" in model.summary()


@pytest.mark.parametrize("name", ["default_models", "default_everything"])
@pytest.mark.parametrize("version", VERSIONS)
def test_stored_default_models_predict_their_recorded_values(version, name):
    folder = HERE / f"format_{version}"
    data = lzma.decompress((folder / f"{name}.pkl.xz").read_bytes())
    recorded = pd.read_csv(folder / "default_predictions.csv", parse_dates=["time"])
    if recorded["scikit_learn"][0] != sklearn.__version__:
        pytest.skip("scikit-learn loads only the models of its own version")
    model = pickle.loads(data)
    for each in (model, pickle.loads(pickle.dumps(model))):
        result = each.predict(recorded[model.feature_names_in_], return_std=True)
        expected = recorded[[f"{name}_mean", f"{name}_std"]].T
        assert_allclose(result, expected, rtol=0, atol=TOLERANCES["lattice"])


@pytest.mark.parametrize(
    "name", ["FFCCRFRegressor", "GaussianKernel", "_stored.BoostedLinear", "_stored.TableEncoder"]
)
def test_the_names_in_format_1_still_resolve(name):
    data = lzma.decompress((HERE / "format_1" / "default_everything.pkl.xz").read_bytes())
    assert name.split(".")[-1].encode() in data
    assert isinstance(pkgutil.resolve_name(f"ffccrf.{name}"), type)


@pytest.mark.parametrize(
    ("version", "name"),
    [(v, name) for name in further_models() for v in VERSIONS if v >= FIRST_FORMATS.get(name, 2)],
)
def test_further_stored_models_predict_their_recorded_values(version, name):
    folder = HERE / f"format_{version}"
    recorded = np.load(folder / "further_predictions.npz")
    if (
        name not in ("curvature", "classes", "drift")
        and recorded["scikit_learn"] != sklearn.__version__
    ):
        pytest.skip("scikit-learn loads only the models of its own version")
    model = pickle.loads(lzma.decompress((folder / f"{name}.pkl.xz").read_bytes()))
    found = answer(model, further_models()[name][1])
    assert_allclose(found, recorded[name], rtol=TOLERANCES["lattice"], atol=TOLERANCES["lattice"])


@pytest.mark.parametrize("name", further_models())
def test_a_model_fitted_today_has_the_pinned_layout(name):
    model, X, y, options = further_models()[name]
    layout = layout_of(pickle.dumps(model.fit(X[:N_TRAIN], y[:N_TRAIN], **options)))
    assert {line for line in layout if line.startswith("ffccrf")} == {"ffccrf._stored.blank"}
    pinned = set((HERE / "layout.txt").read_text().split())
    classes = {line.split(".")[0] for line in layout}
    assert layout <= pinned
    # An estimator fitted on an array has no names, so only the frozen states are compared whole.
    states = {name for name in classes - {"ffccrf"} if is_dataclass(_stored.blank(name))}
    assert {line for line in pinned if line.split(".")[0] in states} <= layout


def test_every_pinned_class_still_exists():
    files = [HERE / "layout.txt", *HERE.glob("format_*/classes.txt")]
    lines = [line for file in files for line in file.read_text().split()]
    for name in {line.split(".")[0] for line in lines} - {"ffccrf"}:
        assert type(_stored.blank(name)).__name__ == name
    with pytest.raises(ValueError, match="Upgrade ffccrf"):
        _stored.blank("FromTheFuture")


class Subclass(FFCCRFRegressor):
    pass


def test_a_users_subclass_comes_back_as_itself():
    assert type(copy.deepcopy(Subclass(cv=3))) is Subclass


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ffccrf._estimators.base.FORMAT_VERSION", 99)
        data = pickle.dumps(FFCCRFRegressor())
    with pytest.raises(ValueError, match=r"stored in format 99.*Upgrade ffccrf"):
        pickle.loads(data)
