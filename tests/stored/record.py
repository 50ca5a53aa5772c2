"""Store small models of the current format, with their predictions: ``python record.py``.

Run this once for each new format. The folders of earlier formats are never written again.
"""

import lzma
import pickle
from datetime import timedelta
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._stored import FORMAT_VERSION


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


def record_given_parts(folder, X, y):
    recorded = X[160:].copy()
    for neighbors, backend in product(["all", "train", "batch"], ["exact", "lattice"]):
        model = FFCCRFRegressor(
            [("first", PredictionColumn("a")), ("second", PredictionColumn(4, confidence="trust"))],
            [
                (
                    "near",
                    GaussianKernel(["time"], [15.0, timedelta(days=3)], latlon=("lat", "lon")),
                ),
                ("errors", GaussianKernel(["lon"], 0.1, on="residuals", normalize=False)),
                ("alike", GaussianKernel([0, "first"], precision=[[30.0, 2.0], [2.0, 9.0]])),
            ],
            group_column="site",
            neighbors=neighbors,
            backend=backend,
            optimizer=None,
            alpha_init=[4.0, 0.5],
            beta_init=[2.0, 0.1, 0.5],
            solver_tol=1e-10,
            random_state=0,
        ).fit(X[:160], y[:160])
        name = f"{neighbors}_{backend}"
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=4))
        recorded[f"{name}_mean"], recorded[f"{name}_std"] = model.predict(X[160:], return_std=True)
    recorded.to_csv(folder / "predictions.csv", index=False)


def record_defaults(folder, X, y):
    """These hold scikit-learn's models, so they are tied to its version."""
    X = X.drop(columns=["a", "b"]).assign(kind=np.resize(["oak", "ash", None], len(X)))
    near = GaussianKernel(["time"], [25.0, timedelta(days=3)], latlon=("lat", "lon"))
    recorded = X[160:].assign(scikit_learn=sklearn.__version__)
    for name, options in {
        "default_models": {"kernels": [("near", near)], "group_column": "site"},
        "default_everything": {},
    }.items():
        model = FFCCRFRegressor(objective="pseudo_likelihood", random_state=0, **options)
        model.fit(X[:160], y[:160])
        (folder / f"{name}.pkl.xz").write_bytes(lzma.compress(pickle.dumps(model, protocol=4)))
        recorded[f"{name}_mean"], recorded[f"{name}_std"] = model.predict(X[160:], return_std=True)
    recorded.to_csv(folder / "default_predictions.csv", index=False)


def main():
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    record_given_parts(folder, *make_table())
    record_defaults(folder, *make_table())


if __name__ == "__main__":
    main()
