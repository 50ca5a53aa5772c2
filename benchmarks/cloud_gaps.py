"""Fill the cloud gaps in a satellite image of land-surface temperature (Heaton et al., 2019)."""

import time

import numpy as np
from _common import argument_parser, coverage, dataset_path, hardware, print_table, rmse
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import least_squares, minimize_scalar
from sklearn.linear_model import LinearRegression

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Split = tuple[NDArray[np.intp], NDArray[np.intp]]

# About the narrowest kernel that still joins a pixel to all eight neighbours, and its reach.
BANDWIDTH_PIXELS = 0.7
LAGS = np.array([(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)])
# Folds move the clouds by this many pixels, which is more than the depth of most.
DRIFT_PIXELS = 20
# Next to none, so that the middle of a wide gap follows its rim and not the trend.
TREND_WEIGHT = 1e-6
METHODS = ("linear trend", "FF-CCRF, first order", "FF-CCRF, both orders")


def grain(image: Floats) -> Floats:
    """Return the metric M, of determinant 1, in which the image is equally rough in all directions.

    The mean squared difference at the lag h is fitted as a power of ``hᵀ M h``.
    """
    moved = (ndimage.shift(image, lag, order=0, cval=np.nan) for lag in LAGS)
    variogram = np.log([np.nanmean((other - image) ** 2) for other in moved])

    def root(stretch: float, shear: float) -> Floats:
        return np.array([[np.exp(stretch), shear], [0, np.exp(-stretch)]])

    def misfit(parameters: Floats) -> Floats:
        level, power, *shape = parameters
        return level + power * np.log(np.linalg.norm(LAGS @ root(*shape).T, axis=1)) - variogram

    best = root(*least_squares(misfit, [0, 1, 0, 0]).x[2:])
    return best.T @ best


def cloud_folds(clear: Mask, drift: int) -> list[Split]:
    """Hide the clear pixels that the clouds would cover, had they drifted each of four ways."""
    steps = [(drift, 0), (-drift, 0), (0, drift), (0, -drift)]
    kept = (ndimage.shift(clear, step, order=0, cval=True)[clear] for step in steps)
    return [(np.flatnonzero(stays), np.flatnonzero(~stays)) for stays in kept if not stays.all()]


def field(precision: Floats, weights: dict[int, float], **options: object) -> FFCCRFRegressor:
    """Return a field on the residuals of the trend, with a fixed weight for each order."""
    kernels = [
        (f"order {n}", GaussianKernel([0, 1], precision=precision, on="residuals", order=n))
        for n in weights
    ]
    return FFCCRFRegressor(
        [("trend", PredictionColumn(2))],
        kernels,
        objective="pseudo_likelihood",
        optimizer=None,
        alpha_init=TREND_WEIGHT,
        beta_init=list(weights.values()),
        random_state=0,
        **options,
    )


def first_order_weight(X: Floats, y: Floats, precision: Floats, folds: list[Split]) -> float:
    """Return the weight, beside a second order of weight 1, that fills the folds' gaps best."""

    def error(log_weight: float) -> float:
        model = field(precision, {1: np.exp(log_weight), 2: 1.0}, variance="marginal")
        filled = ((model.fit(X[seen], y[seen]).predict(X[gaps]), y[gaps]) for seen, gaps in folds)
        return sum(np.sum((mean - truth) ** 2) for mean, truth in filled)

    found = minimize_scalar(error, bounds=np.log([0.01, 1]), options={"xatol": 0.3})
    return float(np.exp(found.x))


def fit_field(X: Floats, image: Floats, folds: list[Split], orders: int) -> FFCCRFRegressor:
    """Fit a field of the first `orders` orders to the pixels of `image` that are not NaN."""
    y, precision = image[np.isfinite(image)], grain(image) / BANDWIDTH_PIXELS**2
    weights = dict.fromkeys(range(1, orders + 1), 1.0)
    if orders == 2:
        weights[1] = first_order_weight(X, y, precision, folds)
    return field(precision, weights, cv=folds).fit(X, y)


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    step = 4 if arguments.quick else 1
    with np.load(dataset_path(arguments.data, "heaton_lst")) as arrays:
        width = len(np.unique(arrays["Lon"]))
        seen, truth = (
            arrays[name].reshape(-1, width)[::step, ::step] for name in ("MaskTemp", "TrueTemp")
        )
    clear = np.isfinite(seen)
    gaps = np.isfinite(truth) & ~clear
    # Three coefficients on so many pixels leak nothing, so the trend needs no folds.
    trend = LinearRegression().fit(np.argwhere(clear), seen[clear])
    X, X_new = (np.c_[pixels, trend.predict(pixels)] for pixels in map(np.argwhere, (clear, gaps)))

    image, folds = np.where(clear, seen, np.nan), cloud_folds(clear, DRIFT_PIXELS // step)

    rows = []
    for orders, name in enumerate(METHODS):
        start = time.process_time()
        model = fit_field(X, image, folds, orders)
        fitted = time.process_time()
        mean, std = model.predict(X_new, return_std=True)
        rows.append(
            {
                "method": name,
                "β": ", ".join(f"{weight:.2g}" for weight in model.beta_),
                "RMSE": rmse(truth[gaps], mean),
                "95% coverage": coverage(truth[gaps], mean, std, 0.95),
                "fit, CPU s": fitted - start,
                "predict, CPU s": time.process_time() - fitted,
            }
        )
    title = f"{clear.sum()} clear pixels, {gaps.sum()} to fill; °C; {hardware()}"
    print_table(rows, title=title, floatfmt=["", "", ".3f", ".3f", ".1f", ".1f"])


if __name__ == "__main__":
    main()
