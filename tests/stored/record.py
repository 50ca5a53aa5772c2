"""Store small models of the current format, with their predictions: from ``tests``, run
``python -m stored.record``.

Run this once for each new format. The folders of earlier formats are never written again.
"""

import lzma
import pickle
from datetime import timedelta
from itertools import product
from pathlib import Path

import numpy as np
import sklearn
from stored_models import N_TRAIN, answer, further_models, layout_of, make_table

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._stored import FORMAT_VERSION
from ffccrf._support.pickling import _CLASSES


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


def record_further(folder):
    recorded = {"scikit_learn": sklearn.__version__}
    for name, (model, X, y, options) in further_models().items():
        model.fit(X[:N_TRAIN], y[:N_TRAIN], **options)
        (folder / f"{name}.pkl.xz").write_bytes(lzma.compress(pickle.dumps(model, protocol=4)))
        recorded[name] = answer(model, X)
    np.savez_compressed(folder / "further_predictions.npz", **recorded)


def main():
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    record_given_parts(folder, *make_table())
    record_defaults(folder, *make_table())
    record_further(folder)
    packed = [lzma.decompress(path.read_bytes()) for path in folder.glob("*.pkl.xz")]
    lines = set().union(*map(layout_of, [*packed, *map(Path.read_bytes, folder.glob("*.pkl"))]))
    for name, cls in _CLASSES.items():
        lines |= {f"{name}.{field}" for field in getattr(cls, "__dataclass_fields__", ())}
    (folder.parent / "layout.txt").write_text("\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main()
