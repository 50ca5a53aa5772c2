import copy
import io
import lzma
import pickle
import pkgutil
from pathlib import Path

import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from oracle import make_table

from ffccrf import FFCCRFRegressor, _stored

HERE = Path(__file__).parent
VERSIONS = [1]
# The lattice is rebuilt on loading and may change from release to release, within its own error.
# In these models y has a deviation of 0.7.
TOLERANCES = {"exact": 1e-6, "lattice": 0.02}


def load(version, name):
    return pickle.loads((HERE / f"format_{version}" / f"{name}.pkl").read_bytes())


def layout_of(data):
    """Return the globals of ours that a pickle names, and the attributes of our classes."""
    lines, built = set(), []

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found = super().find_class(module, name)
            if module.startswith("ffccrf"):
                lines.add(f"{module}.{name}")
            if found is not _stored.blank:
                return found
            return lambda name: built.append(found(name)) or built[-1]

    Recorder(io.BytesIO(data)).load()
    return lines | {f"{type(part).__name__}.{name}" for part in built for name in vars(part)}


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


def test_pickles_name_one_path_that_stays():
    fresh = FFCCRFRegressor(cv=2, random_state=0).fit(*make_table(300))
    named = {line for line in layout_of(pickle.dumps(fresh)) if line.startswith("ffccrf")}
    assert named == {"ffccrf._stored.blank"}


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
