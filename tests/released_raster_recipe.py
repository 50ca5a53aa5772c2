"""The lines that the manual of release 80cbe05 told users to copy. They must keep working."""

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr


def predict_chunk(block, model):
    table = pd.DataFrame(block.reshape(len(block), -1).T, columns=model.feature_names_in_)
    return np.reshape(model.predict(table, return_std=True), (2, *block.shape[1:]))


def predict_raster(client, model, raster, overlap=0):
    blank = xr.zeros_like(next(iter(raster.values())))  # spreads a coordinate over the chunks
    columns = da.stack([(blank + raster[name]).data for name in model.feature_names_in_])
    padded = da.overlap.overlap(columns.rechunk({0: -1}), (0, overlap, overlap), "none")
    client.amm.stop()  # or Dask may drop a worker's copy of the model, and send it again
    sent = client.scatter(model, broadcast=True, hash=False)  # once to each worker
    result = padded.map_blocks(
        predict_chunk, model=sent, chunks=(2, *padded.chunks[1:]), meta=np.empty((0, 0, 0))
    )
    mean, std = da.overlap.trim_overlap(result, (0, overlap, overlap), "none")
    maps = xr.Dataset({"mean": (blank.dims, mean), "std": (blank.dims, std)}, blank.coords)
    return maps.chunk(blank.chunksizes)
