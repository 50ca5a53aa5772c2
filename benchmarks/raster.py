"""Predict made-up rasters into Zarr on a local Dask cluster, with `ffccrf.raster.predict`.

`column` is 10⁸ pixels over a PredictionColumn; `default` is 10⁷ with the default model, on one
worker and on two; `seams` compares chunks with one call. Peak memory is read as on Linux.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from tempfile import TemporaryDirectory
from time import perf_counter

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from _common import argument_parser, coverage, hardware, print_table, rmse
from _memory import _peak_bytes
from distributed import Client, LocalCluster

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf.raster import predict

COLUMNS = ["x", "y", "guess"]


def scene(side: int, chunk: int) -> xr.Dataset:
    """Return a lazy raster, 100 km wide: the truth, and a noisy guess that misses a pattern."""
    km, rng = np.linspace(0, 100, side), da.random.default_rng(0)
    x, y = da.meshgrid(*[da.from_array(km, chunk)] * 2)
    trend = np.sin(x / 11) * np.cos(y / 7)
    guess = trend + rng.normal(0, 0.5, trend.shape, chunk)
    truth = trend + 0.5 * np.sin(x / 3) * np.sin(y / 4) + rng.normal(0, 0.1, trend.shape, chunk)
    variables = {"guess": (("y", "x"), guess), "truth": (("y", "x"), truth)}
    return xr.Dataset(variables, {"y": km, "x": km})


def table_of(raster: xr.Dataset) -> pd.DataFrame:
    return raster.compute(scheduler="sync").to_dataframe(["y", "x"]).reset_index()


def fitted(n_labels: int, *models: list, **options: object) -> FFCCRFRegressor:
    labels = table_of(scene(300, 300)).sample(n_labels, random_state=0)
    model = FFCCRFRegressor(*models, random_state=0, **options)
    return model.fit(labels[COLUMNS], labels["truth"])


def column_model(n_labels: int, bandwidth: float = 1.0, **options: object) -> FFCCRFRegressor:
    kernels = [("near", GaussianKernel(["x", "y"], bandwidth))]
    return fitted(n_labels, [("guess", PredictionColumn("guess"))], kernels, **options)


@contextmanager
def cluster(n_workers: int, processes: bool) -> Iterator[Client]:
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    limit = "1.5GB" if processes else None
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=processes,
            memory_limit=limit,
            **local,
        ) as workers,
        Client(workers) as client,
    ):
        client.run(FFCCRFRegressor)  # imports the package off the clock
        yield client


def stored(model: FFCCRFRegressor, raster: xr.Dataset, n_workers: int, processes: bool) -> dict:
    """Write the map, and check a corner of the store that spans four chunks."""
    with cluster(n_workers, processes) as client, TemporaryDirectory() as folder:
        start = perf_counter()
        maps = predict(model, raster, return_std=True)
        maps.astype("float32").to_zarr(folder, consolidated=False)
        seconds, peak = perf_counter() - start, max(client.run(_peak_bytes).values())
        window = slice(raster.chunks["x"][0] // 2, 3 * raster.chunks["x"][0] // 2, 5)
        corner = {"x": window, "y": window}
        written = xr.open_zarr(folder, consolidated=False).isel(corner).to_dataframe(["y", "x"])
    table = table_of(raster.isel(corner))
    mean, std = written["mean"].to_numpy(), written["std"].to_numpy()
    one_call = model.predict(table[COLUMNS], return_std=True)
    return {
        "pixels": raster["guess"].size,
        "workers": n_workers,
        "seconds": seconds,
        "peak of a worker, GB": peak / 1e9,
        "from one call": np.abs(np.subtract([mean, std], one_call)).max(),
        "RMSE": rmse(table["truth"], mean),
        "90% coverage": coverage(table["truth"], mean, std),
    }


def seams(side: int, n_labels: int, overlaps: list[int]) -> None:
    """Compare four chunks with one call, at a bandwidth of two pixels."""
    raster, rows = scene(side, side // 2), []
    table = table_of(raster)[COLUMNS]
    for neighbors, backend in product(["all", "batch"], ["lattice", "grid"]):
        options = {"neighbors": neighbors, "backend": backend, "solver_tol": 1e-6}
        model = column_model(n_labels, 200 / (side - 1), **options)
        mean, std = model.predict(table, return_std=True)
        row = {"neighbors": neighbors, "backend": backend}
        for overlap in overlaps:
            with warnings.catch_warnings(action="ignore"):  # of the seams that are measured here
                maps = predict(model, raster, return_std=True, overlap=2 * overlap)
            result = maps.compute(scheduler="sync")
            changes = np.reshape(result.to_dataarray().data, (2, -1)) - [mean, std]
            row[str(overlap)] = "{:.2g} / {:.2g}".format(*np.abs(changes / std).max(axis=1))
        rows.append(row)
    title = "The largest change of mean / deviation, in deviations, by the overlap in bandwidths"
    print_table(rows, title=title)


def main() -> None:
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--only", choices=["column", "default", "seams"])
    parser.add_argument("--share", type=float, default=1.0, help="the share of the pixels to take")
    options = parser.parse_args()
    full, rows = not options.quick, []
    n_labels = 5000 if full else 150

    def raster_of(n_pixels: float, chunk: int) -> xr.Dataset:
        side = round((options.share * n_pixels) ** 0.5)
        return scene(side, chunk) if full else scene(40, 20)

    if options.only in (None, "column"):
        model = column_model(n_labels, neighbors="train")
        rows.append({"model": "column", **stored(model, raster_of(1e8, 1000), 2, full)})
    if options.only in (None, "default"):
        model = fitted(n_labels, neighbors="train", coordinates=["x", "y"])
        for n_workers in (1, 2):
            rows.append({"model": "default", **stored(model, raster_of(1e7, 400), n_workers, full)})
    if rows:
        title = f"{n_labels:,} labels, one thread a worker; {hardware()}"
        print_table(rows, title=title, floatfmt=["", ",", "", ".1f", ".2f", ".0e", ".3f", ".3f"])
    if options.only in (None, "default"):
        print(f"Two workers against one: {rows[-2]['seconds'] / rows[-1]['seconds']:.2f}\n")
    if options.only in (None, "seams"):
        seams(120 if full else 40, 2000 if full else n_labels, [0, 4, 8, 16] if full else [0, 8])


if __name__ == "__main__":
    main()
