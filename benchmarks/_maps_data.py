"""The sets of scattered points that the maps benchmark uses, each split as its protocol says."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _common import dataset_path
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

SEEDS = range(3)
HELD_OUT_STATIONS = 35
CROP_PIXELS = 160
EBERG_COVARIATES = ["DEMTOPx", "HBTSOLx", "TWITOPx", "NVILANx"]


class Split(NamedTuple):
    X: pd.DataFrame
    y: NDArray[np.float64]
    X_test: pd.DataFrame
    y_test: NDArray[np.float64]
    plane: list[str]  # the columns that run across and up a map
    groups: NDArray[Any] | None = None  # for ``fit``


def _split(
    frame: pd.DataFrame, features: list[str], target: str, is_test: Any, plane: list[str]
) -> Split:
    X, y, is_test = frame[features], frame[target].to_numpy(float), np.asarray(is_test, bool)
    train, test = (X[rows].reset_index(drop=True) for rows in (~is_test, is_test))
    return Split(train, y[~is_test], test, y[is_test], plane)


def _read(data: Path, name: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(dataset_path(data, name), **options)


def sic97(data: Path) -> list[Split]:
    frame = _read(data, "sic97")
    return [_split(frame, ["x", "y"], "rainfall", frame["test"], ["x", "y"])]


def sic2004(data: Path) -> list[Split]:
    frame = _read(data, "sic2004")
    return [_split(frame, ["x", "y"], "dayx", frame["test"], ["x", "y"])]


def eberg(data: Path) -> list[Split]:
    frame, features = _read(data, "eberg"), [*EBERG_COVARIATES, "x", "y"]
    tests = (np.random.default_rng(seed).random(len(frame)) < 0.3 for seed in SEEDS)
    return [_split(frame, features, "sand", is_test, ["x", "y"]) for is_test in tests]


def croatia(data: Path, months: tuple[int, ...] = (1, 2)) -> list[Split]:
    """Daily temperatures at stations that training never sees."""
    frame = _read(data, "croatia_temp_2008", parse_dates=["DATE"]).dropna()
    frame = frame[frame["DATE"].dt.month.isin(months)]
    stations, splits = np.unique(frame["NAME"].to_numpy(str)), []
    for seed in SEEDS:
        unseen = np.random.default_rng(seed).choice(stations, HELD_OUT_STATIONS, replace=False)
        is_test = frame["NAME"].isin(unseen)
        split = _split(frame, ["Lat", "Lon", "DATE"], "TEMP", is_test, ["Lon", "Lat"])
        splits.append(split._replace(groups=frame["NAME"][~is_test].to_numpy(str)))
    return splits


def landsat(data: Path, band: str = "b4") -> list[Split]:
    """One band of a satellite image, with a fifth of it hidden in cloud-like patches."""
    frame = _read(data, "landsat7_olinda").query(f"row < {CROP_PIXELS} and col < {CROP_PIXELS}")
    clouds = gaussian_filter(np.random.default_rng(0).normal(size=(CROP_PIXELS,) * 2), 4)
    is_test = (clouds > np.quantile(clouds, 0.8))[frame["row"], frame["col"]]
    return [_split(frame, ["row", "col"], band, is_test, ["col", "row"])]


def waves(data: Path | None = None, seed: int = 0) -> list[Split]:
    """sin x · cos y over [0, 20]², with noise of 0.05 on the 1,500 labels and the test rows."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(0, 20, (4500, 2)), columns=["x", "y"])
    frame["z"] = np.sin(frame["x"]) * np.cos(frame["y"]) + rng.normal(0, 0.05, len(frame))
    return [_split(frame, ["x", "y"], "z", frame.index >= 1500, ["x", "y"])]


LOADERS: dict[str, Callable[[Path], list[Split]]] = {
    "sic97": sic97,
    "sic2004": sic2004,
    "eberg": eberg,
    "croatia_temp_2008": croatia,
    "landsat7_olinda": landsat,
    "waves": waves,
}


def map_grid(split: Split, size: int) -> pd.DataFrame:
    """Return size² rows over the area. Other columns are those of the nearest test row."""
    places = pd.concat([split.X, split.X_test])[split.plane]
    across, up = np.meshgrid(*np.linspace(places.min(), places.max(), size).T)
    cells = np.column_stack([across.ravel(), up.ravel()])
    nearest = KDTree(split.X_test[split.plane]).query(cells)[1]
    grid = split.X_test.iloc[nearest].reset_index(drop=True)
    if "DATE" in grid:
        grid["DATE"] = split.X_test["DATE"].median().normalize()
    return grid.assign(**dict(zip(split.plane, cells.T, strict=True)))
