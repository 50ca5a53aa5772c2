"""Run all native code. Save the results to a new file, or compare them with an existing one."""

import pickle
import sys
from pathlib import Path

import numpy as np

from ffccrf import (
    FFCCRFRegressor,
    GaussianKernel,
    LocalKriging,
    PermutohedralLattice,
    PredictionColumn,
    RegularGrid,
)
from ffccrf.image import denoise, dense_crf, nl_means, refine

# Compilers may fuse and order float32 operations differently, also within a float64 result.
TOLERANCE = 1e-6
# The likelihood's optimiser magnifies rounding.
LOOSER = {"kriging, covariance": 1e-3}


def results(first_kriging):
    rng = np.random.default_rng(0)
    for d in 1, 2, 3, 5, 8, 12:
        # Enough points for two threads.
        lattice = PermutohedralLattice(rng.normal(size=(200_000 // d, d)))
        values = rng.random((lattice.shape[0], 3))
        yield f"diagonal, d={d}", lattice.diagonal()
        yield f"three channels, d={d}", lattice @ values
        yield f"float32, d={d}", lattice @ values[:, 0].astype(np.float32)
        yield f"21 float32 channels, d={d}", (lattice @ np.tile(values, 7).astype(np.float32))[::50]

    for d, tol in (1, 1e-8), (2, 1e-3), (3, 1e-5):
        grid = RegularGrid(rng.normal(size=(100_000, d)), tol)
        yield f"grid, diagonal, d={d}", grid.diagonal()
        for n_channels in 1, 5:
            yield f"grid, {n_channels} channels, d={d}", grid @ rng.random((100_000, n_channels))

    image = rng.normal(100 * np.tri(200), 25)
    yield "non-local means", nl_means(image, 25)
    yield "denoise", denoise(image, 25)
    yield "refine", refine(image[::4, ::4], 100 * np.tri(200) + 0.1 * image)
    probabilities, table = rng.dirichlet(np.ones(5), image.shape), rng.random((5, 5)) / 4
    for dtype in np.float32, np.float64:
        # One step: later ones would magnify the rounding.
        given = probabilities.astype(dtype), image.clip(0, 255)
        yield f"dense CRF, {dtype.__name__}", dense_crf(*given, n_steps=1, compatibility=table)
        yield f"dense CRF, Potts, {dtype.__name__}", dense_crf(*given, n_steps=1)

    places = rng.uniform(0, 20, (4000, 2))
    y = np.sin(places).prod(axis=1) + rng.normal(0, 0.3, 4000)
    X = np.column_stack([places, y + rng.normal(0, 0.4, 4000)])
    kriging = LocalKriging(n_neighbors=24).fit(places[:3000], y[:3000])
    yield "kriging, covariance", np.log([kriging.nugget_, kriging.sill_, *kriging.ranges_.ravel()])
    # The least change of the covariance picks other neighbours, so all builds predict with one.
    if not first_kriging.exists():
        first_kriging.write_bytes(pickle.dumps(kriging))
    kriging = pickle.loads(first_kriging.read_bytes())
    mean, std = kriging.predict(places[3000:], return_std=True)
    yield "kriging, mean", mean
    yield "kriging, std", std
    yield "kriging, dense map", kriging.predict(np.mgrid[:3:0.03, :3:0.03].reshape(2, -1).T)

    model = FFCCRFRegressor(
        [("sensor", PredictionColumn(2))],
        [("near", GaussianKernel([0, 1], 0.4))],
        objective="pseudo_likelihood",
        random_state=0,
    ).fit(X[:3000], y[:3000])
    yield "weights", np.append(model.alpha_, model.beta_)
    yield from zip(("mean", "std"), model.predict(X[3000:], return_std=True), strict=True)


def main(path):
    computed = results(path.with_suffix(".pkl"))
    if not path.exists():
        np.savez(path, **dict(computed))
        return
    saved = np.load(path)
    errors = {
        name: np.linalg.norm(values - saved[name]) / np.linalg.norm(saved[name])
        for name, values in computed
    }
    worst = sorted(errors, key=errors.get, reverse=True)[:4]
    print("Largest relative differences:", *(f"{errors[n]:.1e} ({n})" for n in worst), sep="\n  ")
    failed = [name for name, error in errors.items() if not error <= LOOSER.get(name, TOLERANCE)]
    if failed:
        sys.exit(f"These differ from the first build: {failed}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
