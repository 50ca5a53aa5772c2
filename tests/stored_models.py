"""The table of the stored models, and one model for each further class that a pickle can hold."""

import io
import pickle

import geopandas
import numpy as np
import pandas as pd
from scipy.sparse import diags_array
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

from ffccrf import (
    FFCCRFClassifier,
    FFCCRFRegressor,
    GaussianKernel,
    GraphKernel,
    LocalKriging,
    PredictionColumn,
    ProbabilityColumns,
    _stored,
)

N_TRAIN = 160
# The first format of the further models that format 2 lacks.
FIRST_FORMATS = {"drift": 3, "slopes": 3}


def make_table():
    rng = np.random.default_rng(0)
    lat, lon, days, error = rng.uniform(0, 1, (4, 200))
    y = np.sin(4 * lat) * np.cos(3 * lon) + days + rng.normal(0, 0.3, 200)
    X = pd.DataFrame(
        {
            "lat": 50 + lat,
            "lon": lon,
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta((240 * days).round(), "h"),
            "a": y + 0.3 * np.sin(5 * lon) + rng.normal(0, 0.3, 200),
            "b": np.where(error < 0.8, y + rng.normal(0, 0.3 + error), np.nan),
            "trust": 1 / (0.3 + error) ** 2,
            "site": rng.choice(["north", "south"], 200),
        }
    ).round(dict.fromkeys(["lat", "lon", "a", "b", "trust"], 4))
    return X, y


def further_models():
    """Return, by name, a model with its table, its labels and the other arguments of `fit`."""
    X, y = make_table()
    places = geopandas.points_from_xy(X["lon"], X["lat"], crs="EPSG:4326")
    mapped = geopandas.GeoDataFrame(X[["time", "site"]], geometry=places)
    chain = diags_array([np.ones(19)] * 2, offsets=[-1, 1], format="csr")
    high = 1 / (1 + np.exp(y.mean() - X["a"]))
    X = X.assign(node=(20 * X["lon"]).astype(int), low=1 - high, high=high)
    bands = X[["lat", "lon"]].assign(**{f"band{k}": np.sin(k + X["a"]) for k in range(8)})
    kernels = [("bent", GaussianKernel(["lat", "lon"], 0.1)), ("chain", GraphKernel(chain, "node"))]
    curved = [("bent", GaussianKernel(["lat", "lon"], 0.1, order=2)), kernels[1]]
    labels, errors = np.where(y > y.mean(), "up", "down"), {"y_std": np.resize([0, 0.2], N_TRAIN)}
    seed = {"random_state": 0}
    regressor = FFCCRFRegressor([("one", PredictionColumn("a"))], curved, backend="grid", **seed)
    columns = [("one", ProbabilityColumns(["low", "high"]))]
    return {
        "curvature": (regressor, X, y, errors),
        "map": (FFCCRFRegressor(transformer="log", cv=2, **seed), mapped, np.exp(y), {}),
        "kriging": (LocalKriging(["lat", "lon"], trend=Ridge()), bands, y, errors),
        "drift": (LocalKriging(latlon=("lat", "lon"), drift=["a"]), X, y, errors),
        "slopes": (
            FFCCRFRegressor(coordinates=["lat", "lon"], transformer="sqrt", cv=2, **seed),
            X[["lat", "lon", "a"]].assign(a=X["a"] + 3.0 * (X.index >= 190)),
            (y + 3) ** 2,
            errors,
        ),
        "classes": (
            FFCCRFClassifier(columns, kernels, compatibility="learned", **seed),
            X,
            labels,
            {},
        ),
        "default_classes": (
            FFCCRFClassifier(coordinates=["lat", "lon"], cv=2, **seed),
            bands,
            labels,
            {},
        ),
    }


def answer(model, X):
    new = X[N_TRAIN:]
    return model.predict_proba(new) if is_classifier(model) else model.predict(new, return_std=True)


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
