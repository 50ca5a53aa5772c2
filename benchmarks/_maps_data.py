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
from sklearn.model_selection import GroupKFold, KFold

SEEDS = range(3)
HELD_OUT_STATIONS = 35
CROP_PIXELS = 160
HIGHEST_STATION_M = 2500
KM_PER_DEGREE = 111.2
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


def colorado(data: Path) -> list[Split]:
    """Spring's daily maximum temperature, which falls with elevation."""
    frame = _read(data, "colorado").dropna(subset="tmax").reset_index(drop=True)
    folds = KFold(5, shuffle=True, random_state=0).split(frame)
    return [_stations(frame, frame.index.isin(test)) for _, test in folds]


def colorado_peaks(data: Path) -> list[Split]:
    """The same, with no training station as high as any test station."""
    frame = _read(data, "colorado").dropna(subset="tmax")
    return [_stations(frame, frame["elev"] > HIGHEST_STATION_M)]


def _stations(frame: pd.DataFrame, is_test: Any) -> Split:
    return _split(frame, ["lon", "lat", "elev"], "tmax", is_test, ["lon", "lat"])


def ozone(data: Path) -> list[Split]:
    """Daily ozone at stations that training never sees, from kilometres and the date."""
    frame = _read(data, "ozone_midwest_1987", parse_dates=["date"]).dropna()
    frame["x"], frame["y"] = in_kilometres(frame[["lon", "lat"]].to_numpy()).T
    frame["DATE"], stations, splits = frame["date"], frame["station"].to_numpy(), []
    for train, _ in GroupKFold(4, shuffle=True, random_state=0).split(frame, groups=stations):
        is_test = ~np.isin(stations, stations[train])
        split = _split(frame, ["x", "y", "DATE"], "ozone", is_test, ["x", "y"])
        splits.append(split._replace(groups=stations[train]))
    return splits


def in_kilometres(lon_lat: NDArray[np.float64], latitude: float | None = None) -> Any:
    """Project degrees onto a plane that is true at this latitude, by default the mean one."""
    latitude = lon_lat[:, 1].mean() if latitude is None else latitude
    return lon_lat * KM_PER_DEGREE * [np.cos(np.radians(latitude)), 1]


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
    "colorado": colorado,
    "colorado_peaks": colorado_peaks,
    "ozone_midwest_1987": ozone,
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
