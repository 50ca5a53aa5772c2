"""Our own versions of four published ways to downscale, and tobler's. All keep the cells' means."""

from itertools import product

import numpy as np
from _downscaling_cases import Case
from scipy import linalg, ndimage, signal
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor


class Peers:
    """The methods for one case. They share the work of spreading a residual smoothly."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._krige = _krige_raster if case.shape else _ZoneKriging(case)
        self._splines = [
            _spline_matrix(side // case.factor, case.factor) for side in case.shape or ()
        ]

    def kriging(self) -> np.ndarray:
        """Area-to-point kriging (Kyriakidis, 2004), with the covariates as a drift."""
        case = self.case
        return self._exact(self._krige(case, case.values, _with_ones(case.covariates)))

    def dissever(self) -> np.ndarray:
        """Refit trees to the current map, and restore its means (Malone et al., 2012)."""
        case, rng = self.case, np.random.default_rng(0)
        fine = case.values[case.cells]
        for _ in range(5):
            rows = rng.permutation(len(fine))[:8000]
            trees = ExtraTreesRegressor(10, min_samples_leaf=10, random_state=0)
            guess = trees.fit(case.covariates[rows], fine[rows]).predict(case.covariates)
            fine = self._exact(guess)
        return self._smoothly_exact(guess)

    def local_linear(self) -> np.ndarray:
        """Geographically weighted ridge regression, with the best of 16 settings on the truth."""
        maps = (
            self._local_linear(*pair) for pair in product([0.6, 1, 2, 4], [1e-4, 1e-3, 0.01, 0.1])
        )
        return min(maps, key=lambda fine: np.square(fine - self.case.truth).sum())

    def joint_bilateral(self) -> np.ndarray | None:
        """Upsampling from the nearest 5 × 5 cells (Kopf et al., 2007). It needs a raster."""
        case = self.case
        if case.shape is None:
            return None
        counts, coarse = np.array(case.shape) // case.factor, case.averages @ case.covariates
        places, sums, totals = (case.points + 0.5) / case.factor, 0.0, 0.0
        for offset in product(range(-2, 3), repeat=2):
            other = np.clip(places.astype(int) + offset, 0, counts - 1)
            cell = np.ravel_multi_index(other.T, counts)
            nearness = np.exp(-np.square(places - other - 0.5).sum(axis=1) / (2 * 0.7**2))
            likeness = np.exp(
                -np.square(case.covariates - coarse[cell]).mean(axis=1) / (2 * 0.5**2)
            )
            weights = nearness * (likeness + 1e-6)
            sums, totals = sums + weights * case.values[cell], totals + weights
        return self._smoothly_exact(sums / totals)

    def tobler(self) -> np.ndarray:
        """The package's pycnophylactic interpolation of a raster's sums. It takes no covariates."""
        import geopandas
        import shapely
        from tobler.pycno.pycno import pycno

        case, side = self.case, self.case.factor
        top, left = (case.averages @ case.points + 0.5 - side / 2).round().T
        boxes = shapely.box(left, -top - side, left + side, -top)
        zones = geopandas.GeoDataFrame({"sum": case.values * side**2}, geometry=boxes, crs=3857)
        return pycno(zones, "sum", 1, verbose=False)[0].ravel()

    def _local_linear(self, width: float, ridge: float) -> np.ndarray:
        case = self.case
        coarse = np.c_[case.averages @ case.covariates, case.values]
        moments = np.c_[coarse, (coarse[:, :, None] * coarse[:, None]).reshape(len(coarse), -1)]
        if case.shape is None:
            distances = cdist(*[case.averages @ case.points] * 2)
            weights = np.exp(-np.square(distances / (width * np.sort(distances)[:, 3:4])) / 2)
            moments = weights @ moments / weights.sum(axis=1, keepdims=True)
        else:
            counts = [side // case.factor for side in case.shape]
            moments = ndimage.gaussian_filter(moments.reshape(*counts, -1), (width, width, 0))
        k = coarse.shape[1]
        means, products = np.split(moments.reshape(len(coarse), -1), [k], axis=1)
        covariance = products.reshape(-1, k, k) - means[:, :, None] * means[:, None]
        penalised = covariance[:, :-1, :-1] + ridge * np.eye(k - 1)
        slopes = np.linalg.solve(penalised, covariance[:, :-1, -1:])[..., 0]
        lines = np.c_[means[:, -1] - (slopes * means[:, :-1]).sum(axis=1), slopes]
        if case.shape is None:
            at_rows = lines[case.cells]
        else:
            options = {"order": 1, "mode": "nearest", "grid_mode": True}
            layers = (
                ndimage.zoom(line.reshape(counts), case.factor, **options) for line in lines.T
            )
            at_rows = np.column_stack([layer.ravel() for layer in layers])
        return self._smoothly_exact((at_rows * _with_ones(case.covariates)).sum(axis=1))

    def _exact(self, fine: np.ndarray) -> np.ndarray:
        return fine + (self.case.values - self.case.averages @ fine)[self.case.cells]

    def _smoothly_exact(self, fine: np.ndarray) -> np.ndarray:
        """Add the cells' residuals, by a cubic spline on a raster and by kriging on zones."""
        residuals = self.case.values - self.case.averages @ fine
        if not self._splines:
            return self._exact(fine + self._krige(self.case, residuals, np.ones((len(fine), 1))))
        down, across = self._splines
        return self._exact(fine + (down @ residuals.reshape(down.shape[1], -1) @ across.T).ravel())


def _with_ones(columns: np.ndarray) -> np.ndarray:
    return np.c_[np.ones(len(columns)), columns]


def _spline_matrix(n_cells: int, factor: int) -> np.ndarray:
    """Return the matrix that enlarges a line of cells by a cubic spline with the same means."""
    options = {"order": 3, "mode": "reflect", "grid_mode": True}
    enlarged = np.column_stack([ndimage.zoom(unit, factor, **options) for unit in np.eye(n_cells)])
    return enlarged @ np.linalg.inv(enlarged.reshape(n_cells, factor, n_cells).mean(axis=1))


def _deviance(covariance: np.ndarray, blocks: list[np.ndarray]) -> tuple[float, np.ndarray]:
    """Return it, and the slopes, for independent blocks of [drift, value] with one covariance."""
    factor = linalg.cholesky(covariance + 1e-9 * np.eye(len(covariance)), lower=True)
    white = np.vstack([linalg.solve_triangular(factor, block, lower=True) for block in blocks])
    slopes = np.linalg.lstsq(white[:, :-1], white[:, -1], rcond=None)[0]
    variance = np.mean(np.square(white[:, -1] - white[:, :-1] @ slopes)) + 1e-300
    return len(white) * np.log(variance) + 2 * len(blocks) * np.log(factor.diagonal()).sum(), slopes


def _krige_raster(case: Case, values: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Choose the likeliest of ten Matérn covariances, and krige by convolutions."""
    factor, (height, width) = case.factor, case.shape
    counts, coarse = (height // factor, width // factor), np.c_[case.averages @ drift, values]
    side = min(16, *counts)
    corners = product(*(range(0, count - side + 1, side) for count in counts))
    grid = coarse.reshape(*counts, -1)
    blocks = [grid[i : i + side, j : j + side].reshape(side**2, -1) for i, j in corners]
    lags = [
        line[:, None] - line + count - 1
        for line, count in zip(np.indices((side, side)).reshape(2, -1), counts, strict=True)
    ]
    # The covariance of two cells is that of the points under a triangle along each axis.
    down, across = (
        np.maximum(factor - abs(np.arange(1 - n, n) - factor * np.arange(1 - m, m)[:, None]), 0)
        / factor**2
        for n, m in zip(case.shape, counts, strict=True)
    )
    distances, fits = np.hypot(*np.ogrid[1 - height : height, 1 - width : width]) / factor, []
    for is_smooth, reach in [
        *product([0], [0.25, 0.5, 1, 2, 4, 12]),
        *product([1], [0.25, 0.5, 1, 2]),
    ]:
        of_points = np.exp(-distances / reach) * (1 + is_smooth * distances / reach)
        of_cells = down @ of_points @ across.T
        fits.append((*_deviance(of_cells[tuple(lags)], blocks), of_points, of_cells))
    _, slopes, of_points, of_cells = min(fits, key=lambda fit: fit[0])

    def convolve(vector: np.ndarray) -> np.ndarray:
        return signal.fftconvolve(vector.reshape(counts), of_cells, "same").ravel()

    matrix = LinearOperator((len(values),) * 2, convolve, dtype=float)
    weights = cg(matrix, values - coarse[:, :-1] @ slopes, rtol=1e-4, maxiter=500)[0]
    spread = (case.averages.T @ weights).reshape(case.shape)
    return drift @ slopes + signal.fftconvolve(spread, of_points, "same").ravel()


class _ZoneKriging:
    """An exponential covariance and a nugget. The range is chosen on four rows of each zone."""

    def __init__(self, case: Case) -> None:
        n_zones, rng = len(case.values), np.random.default_rng(0)
        rows = np.ravel([rng.choice(np.flatnonzero(case.cells == j), 4) for j in range(n_zones)])
        distances = cdist(*[case.points[rows]] * 2)
        spacing = np.median(np.sort(cdist(*[case.averages @ case.points] * 2))[:, 1])
        self._sampled = {
            reach: np.exp(-distances / reach).reshape(n_zones, 4, n_zones, 4).mean(axis=(1, 3))
            for reach in spacing * np.array([1, 3, 10, 30])
        }
        self._with_zones: dict[float, np.ndarray] = {}

    def __call__(self, case: Case, values: np.ndarray, drift: np.ndarray) -> np.ndarray:
        blocks, noise = [np.c_[case.averages @ drift, values]], 1 / np.bincount(case.cells)
        reach = min(
            product(self._sampled, [0.01, 0.3, 3]),
            key=lambda pair: _deviance(self._sampled[pair[0]] + np.diag(pair[1] * noise), blocks)[
                0
            ],
        )[0]
        if reach not in self._with_zones:
            points = case.points / reach
            parts = np.array_split(points, len(points) // 16 + 1)
            sums = [
                case.averages @ np.exp(-cdist(points, part), dtype=np.float32) for part in parts
            ]
            self._with_zones[reach] = np.hstack(sums).T
        cross = self._with_zones[reach]
        covariance = case.averages @ cross
        fits = [
            (*_deviance(covariance + np.diag(t * noise), blocks), t)
            for t in (0.01, 0.03, 0.1, 0.3, 1, 3)
        ]
        _, slopes, nugget = min(fits, key=lambda fit: fit[0])
        weights = linalg.solve(
            covariance + np.diag(nugget * noise), values - blocks[0][:, :-1] @ slopes
        )
        return drift @ slopes + cross @ weights + nugget * (weights * noise)[case.cells]
