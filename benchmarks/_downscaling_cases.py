"""Maps whose fine values are known, averaged over cells. "ls4/8" is band 4 in cells of 8 × 8."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from _common import dataset_path
from PIL import Image
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

DEVELOPMENT = [
    *("ls4/4", "ls4/8", "ls4/16", "ls5/8", "ip120/4", "ip120/8"),
    *("art/8", "ebTWI/8", "cal/200", "kc/zip"),
]
TEST = [
    *("ls5/4", "ls5/16", "ls7se/8", "ls1se/4", "ls4se/8", "ip170/4", "ip170/8", "books/8"),
    *("moebius/8", "moebius/16", "ebDEM/8", "ebNVI/8", "ebTWI/16", "cal/1000", "kc/500"),
]
UNEVEN = ["ls4/towns", "ls5/towns", "ip120/towns", "art/towns", "ebTWI/towns"]
# Each Landsat band that is sharpened, and the bands that guide it.
GUIDES = {"1": [3, 4], "4": [1, 2, 3], "5": [1, 2, 3, 4], "7": [1, 2, 3, 4]}


@dataclass
class Case:
    points: np.ndarray
    covariates: np.ndarray
    truth: np.ndarray
    cells: np.ndarray
    # Of a raster: its shape, and the side of a cell in pixels.
    shape: tuple[int, int] | None = None
    factor: int = 0

    def __post_init__(self) -> None:
        self.points, self.truth = self.points.astype(float), self.truth.astype(float)
        self.covariates = (self.covariates - self.covariates.mean(0)) / self.covariates.std(0)
        self.cells = np.unique(self.cells, return_inverse=True)[1]

    @cached_property
    def averages(self) -> csr_array:
        shares = 1 / np.bincount(self.cells)[self.cells]
        return csr_array((shares, (self.cells, np.arange(len(self.cells)))))

    @cached_property
    def values(self) -> np.ndarray:
        return self.averages @ self.truth


def has_new_truth(name: str) -> bool:
    """Whether no development case has the same fine values."""
    return name.split("/")[0] not in {other.split("/")[0] for other in DEVELOPMENT}


def raster_case(truth: np.ndarray, covariates: np.ndarray, factor: int) -> Case:
    height, width = (side // factor * factor for side in truth.shape)
    rows, columns = np.indices((height, width)).reshape(2, -1)
    cells = rows // factor * width + columns // factor
    layers = covariates[rows, columns].astype(float)
    return Case(np.c_[rows, columns], layers, truth[rows, columns], cells, (height, width), factor)


def town_case(truth: np.ndarray, covariates: np.ndarray) -> Case:
    """Return a raster in 400 districts, of which 360 crowd into four towns."""
    rng = np.random.default_rng(0)
    points = np.indices(truth.shape).reshape(2, -1).T
    towns = rng.uniform(0.2, 0.8, (4, 1, 2)) + rng.normal(0, 0.04, (4, 90, 2))
    seats = np.vstack([*towns, rng.uniform(size=(40, 2))]) * truth.shape
    cells = KDTree(seats).query(points)[1]
    return Case(points, covariates.reshape(len(points), -1).astype(float), truth.ravel(), cells)


def landsat(data: Path) -> np.ndarray:
    table = pd.read_csv(dataset_path(data, "landsat7_olinda")).sort_values(["row", "col"])
    return table.to_numpy()[:, :6].reshape(table["row"].max() + 1, -1, 6)


def load_case(data: Path, name: str) -> Case:
    scene, size = name.split("/")
    if scene in ("cal", "kc"):
        return _houses(data, scene, size)
    if scene.startswith("ls"):  # "se" is the south-east corner, with the sea
        bands = landsat(data)[np.s_[-256:, -256:] if scene.endswith("se") else np.s_[:256, :256]]
        band = min(int(scene[2]), 6)  # the file has no band 6
        truth, covariates = bands[..., band - 1], bands[..., np.subtract(GUIDES[scene[2]], 1)]
    elif scene.startswith("ip"):
        cube = np.load(dataset_path(data, "indian_pines"))["cube"]
        truth, covariates = cube[..., int(scene[2:])], cube[..., [8, 16, 27, 48]]
    elif scene.startswith("eb"):
        file = dataset_path(data, "eberg").with_name("eberg_grid25.csv.gz")
        table = pd.read_csv(file)[["DEMTOPx", "TWITOPx", "NVILANx"]]
        layers = table.fillna(table.median()).to_numpy().reshape(400, 400, 3)[:256, :256]
        target = ["DEM", "TWI", "NVI"].index(scene[2:])
        truth, covariates = layers[..., target], np.delete(layers, target, axis=2)
    else:
        part = np.s_[:1024, :1024] if scene.endswith("1024") else np.s_[::4, ::4]
        stem = dataset_path(data, "middlebury") / scene.removesuffix("1024")
        truth, covariates = (
            np.atleast_3d(Image.open(f"{stem}_{kind}.png"))[part] for kind in ("disparity", "color")
        )
        truth, covariates = truth[..., 0], covariates[..., :3]
    if size == "towns":
        return town_case(truth, covariates)
    return raster_case(truth, covariates, int(size))


def _houses(data: Path, scene: str, zones: str) -> Case:
    """Return log prices in postal codes, or in some number of k-means zones."""
    if scene == "cal":
        table = pd.read_csv(dataset_path(data, "california_housing"))
        table = table.fillna({"total_bedrooms": table["total_bedrooms"].median()})
        lon, lat, middle, price = (
            table["longitude"],
            table["latitude"],
            36,
            table["median_house_value"],
        )
        totals = table[["total_rooms", "total_bedrooms", "population"]]
        logged = [
            table["median_income"],
            totals.div(table["households"], axis=0),
            table["households"],
        ]
        plain = ["housing_median_age"]
    else:
        table = pd.read_csv(dataset_path(data, "king_county"))
        lon, lat, middle, price = table["long"], table["lat"], 47.5, table["price"]
        logged = [table["sqft_living"], table["sqft_lot"]]
        plain = ["grade", "yr_built", "view", "waterfront", "condition", "bathrooms"]
    points = np.c_[lon * 111 * np.cos(np.radians(middle)), lat * 111]
    if zones == "zip":
        cells = table["zipcode"].to_numpy()
    else:
        cells = KMeans(
            int(zones), init="random", n_init=1, max_iter=20, random_state=0
        ).fit_predict(points)
    covariates = np.c_[np.log(np.column_stack(logged)), table[plain].to_numpy(float)]
    return Case(points, covariates, np.log(price.to_numpy()), cells)
