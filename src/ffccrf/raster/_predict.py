"""Predict every pixel of a raster, in one call or chunk by chunk."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ffccrf._base_models.kriging.estimator import LocalKriging
from ffccrf._estimators.base import FieldEstimator
from ffccrf._estimators.regression.distribution import normal_scores
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats
from ffccrf.raster._grid import Chunks, grid_chunks, grid_sizes, overlap_depths
from ffccrf.raster._layers import Layers, steps_of
from ffccrf.raster._pixels import PixelReader, pixel_reader
from ffccrf.raster._reference_system import grid_mappings, system_attributes

if TYPE_CHECKING:
    from xarray import DataArray, Dataset


def predict(
    model: Any,
    raster: "Dataset | DataArray",
    *,
    return_std: bool = False,
    quantiles: ArrayLike | None = None,
    return_proba: bool = False,
    nodata: Literal["any", "all"] | None = "any",
    overlap: int | Mapping[Hashable, int] = 0,
    columns: Sequence[Hashable] | None = None,
) -> "Dataset":
    """Predict every pixel of a raster with a fitted model.

    A raster in memory is predicted in one call. A raster of Dask arrays gives a lazy result with
    the same chunks, which is computed when you write or load it.

    Parameters
    ----------
    model : estimator
        A fitted regressor, classifier or `LocalKriging`, also within a pipeline or a search.
    raster : xarray.Dataset or xarray.DataArray
        It needs a variable or a coordinate for each column that the model was fitted on. They are
        broadcast against each other, so one may be a time axis or a scalar. If the model was
        fitted on a GeoDataFrame, the raster's x and y are converted to that frame's reference
        system. A raster that states no system is taken to have the frame's.
    return_std : bool, default=False
        Whether to give a regressor's standard deviations.
    quantiles : float or array-like, optional
        Probabilities strictly between 0 and 1, such as ``[0.05, 0.95]``. For a model without
        ``predict_quantiles``, such as `LocalKriging`, the errors are taken to be normal.
    return_proba : bool, default=False
        Whether to give a classifier's probabilities.
    nodata : {"any", "all", None}, default="any"
        A pixel is left empty if any, or all, of the variables that the model reads are missing
        there. If the model reads only coordinates, a pixel is left empty where all of the
        raster's variables are missing. None predicts every pixel.
    overlap : int or mapping, default=0
        How many pixels of its neighbours each chunk sees, along x and y or by dimension. It
        lessens the seams of a model that was not fitted with ``neighbors="train"``.
    columns : sequence of str, optional
        The raster's name for each column, in the order of ``fit``. It is needed only if the model
        was fitted on an array.

    Returns
    -------
    xarray.Dataset
        A regressor's ``mean`` and, on request, ``std`` and ``quantiles``; or a classifier's
        ``label`` and, on request, ``probability``. An empty pixel holds NaN, or an empty string if
        the labels are text. The raster's coordinates and reference system are kept.

    Warns
    -----
    UserWarning
        If the chunks would cut links between pixels, so that their borders may show.

    Examples
    --------
    >>> import numpy as np, pandas as pd, xarray as xr
    >>> import ffccrf
    >>> stations = pd.DataFrame(np.random.default_rng(0).uniform(0, 6, (99, 2)), columns=["x", "y"])
    >>> model = ffccrf.LocalKriging().fit(stations, np.sin(stations["x"]))
    >>> grid = xr.Dataset(coords={"y": np.linspace(0, 6, 20), "x": np.linspace(0, 6, 30)})
    >>> ffccrf.raster.predict(model, grid, return_std=True)["std"].sizes
    Frozen({'y': 20, 'x': 30})
    """
    import xarray as xr

    if isinstance(raster, xr.DataArray):
        raster = raster.to_dataset(name="unnamed" if raster.name is None else raster.name)
    if not isinstance(raster, xr.Dataset):
        raise ValueError(
            f"raster must be an xarray Dataset, not {type(raster).__name__}. Open a file with "
            "xarray.open_dataset, or pass a table to model.predict."
        )
    if nodata not in ("any", "all", None):
        raise ValueError(f"nodata={nodata!r} is not understood. Pass 'any', 'all' or None.")
    if quantiles is not None:
        normal_scores(quantiles)
        quantiles = np.array(quantiles, float, ndmin=1)
    check_is_fitted(model)
    layers = Layers(steps_of(model), bool(return_std), quantiles, bool(return_proba))
    names = _column_names(layers.steps[0], columns)
    has_names = hasattr(layers.steps[0], "feature_names_in_")
    reader = pixel_reader(raster, names, has_names, _geometries(layers.estimator), nodata)

    sizes = grid_sizes(raster, reader.variables)
    depths, chunks = (
        overlap_depths(overlap, raster, sizes),
        grid_chunks(raster, reader.variables, sizes),
    )
    if chunks is None:
        blocks = [raster.variables[name].set_dims(sizes).values for name in reader.variables]
        stack = _predict_blocks(layers, reader, *blocks)
    else:
        _warn_of_seams(layers.estimator, chunks, depths)
        stack = _predict_lazily(layers, reader, raster, chunks, depths)

    variables, added = layers.named(stack, tuple(sizes))
    mappings = grid_mappings(raster)
    kept = [name for name, coordinate in raster.coords.items() if {*coordinate.dims} <= {*sizes}]
    coords = {name: raster.variables[name] for name in [*kept, *mappings] if name not in variables}
    maps = xr.Dataset(variables, coords | added, system_attributes(raster))
    for name in variables if mappings else ():
        maps[name].attrs["grid_mapping"] = mappings[0]
    return maps


def _column_names(model: Any, columns: Sequence[Hashable] | None) -> list[Hashable]:
    if hasattr(model, "feature_names_in_"):
        if columns is not None and list(columns) != list(model.feature_names_in_):
            raise ValueError(
                f"The model knows its columns as {list(model.feature_names_in_)}. Leave out "
                "columns, and give the raster those names with raster.rename(...)."
            )
        return list(model.feature_names_in_)
    if columns is None or len(columns) != getattr(model, "n_features_in_", len(columns)):
        raise ValueError(
            "The model was fitted on columns without names. Pass columns=[...] with the raster's "
            "name for each of them, in their order, or fit on a data frame."
        )
    return list(columns)


def _geometries(estimator: Any) -> dict[Hashable, str | None]:
    """Return the reference system of each column that held geometries in ``fit``."""
    systems: dict[int, str | None] = {}
    if isinstance(estimator, LocalKriging):
        systems = estimator._systems
    elif isinstance(estimator, FieldEstimator):
        profile = estimator._fitted.schema.profile  # type: ignore[attr-defined]
        systems = {} if profile is None else profile.reference_systems
    return {estimator.feature_names_in_[j]: system for j, system in systems.items()}


def _warn_of_seams(model: Any, chunks: Chunks, depths: dict[Hashable, int]) -> None:
    if not isinstance(model, FieldEstimator) or any(depths.values()):
        return
    options: Any = model
    # Rows of different groups have no links to cut.
    cut = [dim for dim, lengths in chunks.items() if len(lengths) > 1]
    if options.neighbors != "train" and options.kernels_ and {*cut} - {options.group_column}:
        warn_user(
            f"The model has neighbors={options.neighbors!r}, which links pixels to each other, so "
            "the borders of the raster's chunks may show in the map. Fit with neighbors='train', "
            "or pass an overlap."
        )


def _predict_blocks(layers: Layers, reader: PixelReader, *blocks: NDArray[Any]) -> Floats:
    table, has_data = reader.read(blocks)
    stack = np.full((len(layers), len(has_data)), np.nan)
    if table is not None:
        stack[:, has_data] = layers.of(table)
    return stack.reshape(len(layers), *blocks[0].shape)


def _predict_lazily(
    layers: Layers, reader: PixelReader, raster: Any, chunks: Chunks, depths: dict[Hashable, int]
) -> Any:
    import dask
    import dask.array as da

    lengths = tuple(chunks.values())
    rims = {axis: depths[dim] if len(chunks[dim]) > 1 else 0 for axis, dim in enumerate(chunks)}
    padded = []
    for name in reader.variables:
        variable = raster.variables[name].to_base_variable()
        own = variable.chunk({dim: chunks[dim] for dim in variable.dims}).set_dims(list(chunks))
        spread = da.broadcast_to(own.data, tuple(map(sum, lengths)), lengths)
        padded.append(da.overlap.overlap(spread, rims, "none") if any(rims.values()) else spread)
    stack = da.map_blocks(
        _predict_blocks,
        # One task holds the model for all chunks. It is a copy, which a later fit cannot change.
        dask.delayed(deepcopy(layers), traverse=False),
        dask.delayed(reader, traverse=False),
        *padded,
        new_axis=0,
        chunks=((len(layers),), *padded[0].chunks),
        meta=np.empty((0,) * (1 + len(chunks))),
    )
    trimmed = da.overlap.trim_internal(stack, {axis + 1: rim for axis, rim in rims.items()}, "none")
    return trimmed.rechunk((-1, *lengths))
