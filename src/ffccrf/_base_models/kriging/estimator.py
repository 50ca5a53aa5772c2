"""LocalKriging, which reads a table's columns and a trend for the core of kriging."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state, check_scalar, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ffccrf._base_models.kriging.doubts import warn_of_labels
from ffccrf._base_models.kriging.drift import check_slopes, choose_drift, read_drift
from ffccrf._base_models.kriging.places import (
    are_times,
    check_kinds,
    choose_positions,
    n_space_axes,
    read_points,
)
from ffccrf._base_models.kriging.report import column_name, describe_kriging
from ffccrf._base_models.kriging.trend import fit_trend, trend_values, trend_weight
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.description import describe_covariance
from ffccrf._kriging.labels import KrigingLabels, is_placed
from ffccrf._kriging.likelihood import learn_covariance
from ffccrf._kriging.predictor import Kriging
from ffccrf._kriging.solvers import MOST_NEIGHBORS
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Column, Floats, Indices, Seed
from ffccrf._table.extents import extent_of, extents_of, warn_of_new_values
from ffccrf._table.geometry import check_reference_system, reference_system
from ffccrf._table.new_rows import conformed
from ffccrf._table.table import Table
from ffccrf._table.targets import read_errors, read_target

# All labels at once take their square in memory.
MOST_LABELS_AT_ONCE = 10_000


class LocalKriging(Stored, RegressorMixin, BaseEstimator):
    """Kriging from the labels nearby, with a covariance learned by likelihood.

    It learns the ranges, the smoothness, the nugget, a rotation and stretch of the plane, and a
    scale for time and each further column. Repeated coordinates are pooled. A training row with a
    gap in its coordinates serves only the trend, and a new one gets the trend or the mean.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Names or positions of numeric or date columns. The first two numeric ones are the plane,
        unless `latlon` is given. By default a GeoDataFrame's geometry, or else every numeric and
        date column, or none beside `latlon`; the columns of `drift` are left out if two numeric
        ones remain. Dates alone are joined with a geometry.
    latlon : pair of str or int, optional
        The latitude and longitude columns, in degrees. Distances are then in kilometres.
    drift : sequence of str or int, optional
        Numeric columns in which the mean is linear, such as the elevation. Their slopes are
        fitted together with the covariance, and the deviation includes their uncertainty: this
        is universal kriging. A gap stands for the column's mean, and widens the deviation.
    trend : regressor, optional
        Fitted on all of X. It may be flexible: then its errors on held-out rows are kriged. By
        default the trend is an unknown constant.
    n_neighbors : int, optional
        The number of labels that predict a row: at most 1,000, unless it takes in all of at most
        10,000 labels. The map then has seams where a row's neighbours change. By default up to 600
        labels are all used, and more are kriged in overlapping patches, fast and without seams.
    random_state : int, RandomState or None, default=0
        Seeds the rows that the covariance is learned from, and the trend's folds.

    Attributes
    ----------
    nugget_ : float
        The variance that a label shares with no other, beyond `y_std`.
    sill_ : float
        The variance that it shares with its neighbours.
    smoothness_ : float
        The share of the sill that is smooth (Matérn 5/2) and not rough (exponential).
    ranges_ : ndarray of shape (n_axes,)
        The distances at which the shared correlation falls to 5%: along the plane's long axis,
        across it, and along each further column. In the columns' units, kilometres or seconds.
    angle_ : float
        The direction of the long axis, from 0 to 180 degrees: from the first column towards the
        second, or from east towards north.
    drift_coef_ : ndarray of shape (n_drift_columns,)
        The slopes, in units of y for each unit of the column, or each second of a date. With a
        `trend`, they are the slopes of what the trend leaves.
    smoothed_ : ndarray of shape (n_rows,)
        Only after ``fit(..., y_std=...)``: each training row's value without its measurement
        error, given all labels, its own included. It is computed when first read.
    smoothed_std_ : ndarray of shape (n_rows,)
        The standard deviations of `smoothed_`.
    trend_ : regressor or None
        The fitted trend.
    trend_weight_ : float
        From 0 to 1, how much of the trend's variation is kept. It falls below 1 where the trend
        credits its columns with what the neighbours explain better.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf import LocalKriging
    >>> X = np.random.default_rng(0).uniform(0, 6, (100, 2))
    >>> model = LocalKriging().fit(X, np.sin(X[:, 0]) + np.cos(X[:, 1]))
    >>> model.predict([[np.pi / 2, np.pi / 2]]).round(1)
    array([1.])
    """

    __metadata_request__fit = {"y_std": True}  # noqa: RUF012
    __metadata_request__predict = {"return_std": True}  # noqa: RUF012

    # What a model lacks that was stored before these existed.
    drift: Sequence[Column] | None = None
    _drift_columns: tuple[Column, ...] = ()
    _training_trend: Floats | float | None = None
    _extents: Floats | None = None

    def __init__(
        self,
        columns: Sequence[Column] | None = None,
        *,
        latlon: tuple[Column, Column] | None = None,
        drift: Sequence[Column] | None = None,
        trend: Any = None,
        n_neighbors: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.columns = columns
        self.latlon = latlon
        self.drift = drift
        self.trend = trend
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, *, y_std: ArrayLike | None = None) -> Self:
        """Fit the trend, learn the covariance, and keep the labels.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The coordinates, and whatever the trend reads.
        y : array-like of shape (n_rows,)
            The labels.
        y_std : float or array-like of shape (n_rows,), optional
            Each label's measurement error, as a standard deviation in the units of y.

        Returns
        -------
        self
            The fitted model.
        """
        table = self._read_training(X, y)
        y = read_target(y, table, "y", has_y_known=False)
        extent_of(y, "y", "drop those rows")
        self._fit_table(table, y, None, y_std)
        read = [table.position(column, "") for column in self._read_columns]
        self._extents = extents_of(table, read if self.trend is None else table.features())
        warn_of_labels(self._kriging)
        return self

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Floats: ...

    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Floats, Floats]: ...

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Predict each row, whatever other rows are asked for.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        return_std : bool, default=False
            Whether to return standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
            The prediction.
        std : ndarray of shape (n_rows,)
            Only if `return_std` is true. It is that of a new label, with the nugget but without
            a measurement error.
        """
        table = self._read_new(X)
        if self._extents is not None:
            table = conformed(table, self._extents, (self._positions.latlon or ())[1:])
            warn_of_new_values(table, self._extents, self._positions.columns)
        points, trend, drift = self._read_rows(table)
        if not return_std:
            return trend + self._kriging.predict_mean(points, drift=drift)
        mean, variance = self._kriging.predict(points, drift=drift)
        return trend + mean, np.sqrt(variance)

    @property
    def drift_coef_(self) -> Floats:
        check_is_fitted(self)
        return self._kriging.slopes.copy()

    @property
    def smoothed_(self) -> Floats:
        return self._smoothed()[0]

    @property
    def smoothed_std_(self) -> Floats:
        return np.sqrt(self._smoothed()[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.trend is None or (
            isinstance(self.trend, BaseEstimator) and get_tags(self.trend).input_tags.allow_nan
        )
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_kriging")

    def _read_training(self, X: Any, y: Any) -> Table:
        if hasattr(self, "_kriging"):
            delattr(self, "_kriging")  # a fit that fails leaves no half of an old one
        table = Table(X)
        validate_data(self, table.native(), y, skip_check_array=True)
        return table

    def _fit_table(
        self,
        table: Table,
        y: Floats,
        groups: Indices | None,
        y_std: Any,
        covariance: KrigingCovariance | None = None,
    ) -> Self:
        """Fit with `groups` that never touch; a given `covariance` is not learned again."""
        n_neighbors = _checked_neighbors(self.n_neighbors, table.n_rows)
        errors = read_errors(y_std, table)
        drift_columns = choose_drift(table, self.drift)
        positions = choose_positions(table, self.columns, self.latlon, drift_columns)
        points = read_points(table, positions)
        if not is_placed(points).any():
            raise ValueError(
                f"LocalKriging finds no row with a value in each of {list(positions.columns)}. "
                "Name only the columns of position and time."
            )
        seed = int(check_random_state(self.random_state).randint(2**31))
        noise = None if errors is None else np.minimum(errors, 1e100) ** 2
        labels = KrigingLabels.of(points, y, groups, noise, read_drift(table, drift_columns))
        n_space = n_space_axes(positions)
        if labels.drift is not None and covariance is None:
            check_slopes(labels.drift[labels.usable], drift_columns)

        def covariance_of(labels: KrigingLabels) -> KrigingCovariance:
            return covariance or learn_covariance(labels, n_space, seed=seed)

        self.trend_, self.trend_weight_ = None, 1.0
        if self.trend is not None:
            self.trend_, trend = fit_trend(self.trend, table, y, seed)
            labels, self._trend_mean = replace(labels, values=y - trend), float(trend.mean())
            self.trend_weight_ = trend_weight(covariance_of(labels), labels, trend)
            labels = replace(labels, values=y - self._weighted(trend, points))
        covariance = covariance_of(labels)
        self.nugget_, self.sill_ = covariance.nugget, covariance.sill
        self.smoothness_, self.ranges_, self.angle_ = describe_covariance(covariance)
        self._positions, self._drift_columns = positions, drift_columns
        self._is_time = are_times(table, self._read_columns)
        self._training_trend = None
        if y_std is not None:
            self._training_trend = 0.0 if self.trend is None else y - labels.values
        self._systems = {j: reference_system(shapes) for j, shapes in table.geometries.items()}
        self._kriging = Kriging.of(covariance, labels, n_neighbors)
        return self

    def _smoothed(self) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        if self._training_trend is None:
            raise AttributeError("smoothed_ and smoothed_std_ exist only after fit(y_std=...).")
        mean, variance = self._kriging.smoothed
        return self._training_trend + mean, variance

    @property
    def _read_columns(self) -> tuple[Column, ...]:
        return *self._positions.columns, *self._drift_columns

    def _read_new(self, X: Any) -> Table:
        check_is_fitted(self)
        table = Table(X, getattr(self, "feature_names_in_", None))
        validate_data(self, table.native(), reset=False, skip_check_array=True)
        for position, shapes in table.geometries.items():
            check_reference_system(shapes, self._systems.get(position), table.name(position))
        check_kinds(table, self._read_columns, self._is_time)
        return table

    def _read_rows(self, table: Table) -> tuple[Floats, Floats, Floats | None]:
        """Return the points of new rows, the trend there, and their drift."""
        points, drift = read_points(table, self._positions), read_drift(table, self._drift_columns)
        if self.trend_ is None:
            return points, np.zeros(table.n_rows), drift
        return points, self._weighted(trend_values(self.trend_, table.native()), points), drift

    def _weighted(self, trend: Floats, points: Floats) -> Floats:
        """A row without a place has no neighbours to take over from the trend, so it keeps all."""
        weights = np.where(is_placed(points), self.trend_weight_, 1)
        return self._trend_mean + weights * (trend - self._trend_mean)

    def _describe(self) -> str:
        names = ", ".join(map(column_name, self._positions.columns))
        trend = "" if self.trend is None else f", about a {type(self.trend).__name__}"
        learned = describe_kriging(self._kriging, self._positions, self._drift_columns)
        return f"kriging on {names}{trend}: {learned}"


def _checked_neighbors(n_neighbors: Any, n_rows: int) -> int | None:
    if n_neighbors is None:
        return None
    check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    if n_neighbors > MOST_NEIGHBORS and n_rows > min(n_neighbors, MOST_LABELS_AT_ONCE):
        raise ValueError(
            f"n_neighbors={n_neighbors} is too slow for {n_rows} rows. Use at most "
            f"{MOST_NEIGHBORS}, or all rows if there are at most {MOST_LABELS_AT_ONCE}."
        )
    return min(int(n_neighbors), MOST_LABELS_AT_ONCE)
