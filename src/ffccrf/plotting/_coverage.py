"""Whether intervals hold what they promise."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.stats import norm
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from ffccrf._estimators.regressor import FFCCRFRegressor
from ffccrf._support.types import Floats
from ffccrf._table.columns import unmasked
from ffccrf._table.table import Table
from ffccrf._table.targets import read_target
from ffccrf.plotting._common import axes_or_new, known_labels

LEVELS = np.arange(1, 20) / 20


class CoverageDisplay:
    """The calibration of intervals: the share of values that each holds, against its level.

    A curve below the diagonal means that the intervals are too narrow.

    Parameters
    ----------
    levels : array-like of shape (n_levels,)
        The probabilities of central intervals.
    coverage : array-like of shape (n_levels,)
        The share of true values inside each.
    name : str, optional
        The curve's label.

    Attributes
    ----------
    line_ : matplotlib.lines.Line2D
        The curve.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        The figure.
    """

    def __init__(self, *, levels: ArrayLike, coverage: ArrayLike, name: str | None = None) -> None:
        self.levels = levels
        self.coverage = coverage
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        y_known: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Predict held-out rows, and draw the coverage of their intervals.

        The intervals are Gaussian, or those of ``predict_quantiles`` if the model has a
        `transformer`.

        Parameters
        ----------
        estimator : estimator
            A fitted model or pipeline whose ``predict`` takes ``return_std``.
        X : array-like or data frame of shape (n_rows, n_columns)
            Rows that the model was not fitted on.
        y : array-like of shape (n_rows,)
            Their true values.
        y_known : array-like of shape (n_rows,), optional
            Passed to ``predict``. The known rows are not counted.
        name : str, optional
            The curve's label.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        CoverageDisplay
            The drawn display.
        """
        if hasattr(estimator, "predict_proba"):
            raise TypeError(
                "A classifier has no intervals. Draw its probabilities with scikit-learn's "
                "CalibrationDisplay."
            )
        y = np.asarray(unmasked(y))
        check_consistent_length(X, y)
        rows: Any = slice(None)
        if y_known is not None:
            rows = np.isnan(read_target(y_known, Table(np.zeros((len(y), 1))), "y_known"))
            if not rows.any():
                raise ValueError("y_known gives every row. Put NaN in the rows to be counted.")
        truth = _vector(y[rows], "y")
        if (ends := _quantiles(estimator, X, y_known)) is None:
            mean, std = estimator.predict(X, return_std=True, **known_labels(y_known))
            return cls.from_predictions(truth, mean[rows], std[rows], name=name, ax=ax, **kwargs)
        low, high = np.split(ends[rows].T, 2)
        coverage = np.mean((low <= truth) & (truth <= high), axis=1)
        return cls(levels=LEVELS.copy(), coverage=coverage, name=name).plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y: ArrayLike,
        mean: ArrayLike,
        std: ArrayLike,
        *,
        name: str | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the coverage of given intervals, at levels from 5% to 95%.

        Parameters
        ----------
        y, mean, std : array-like of shape (n_rows,)
            The true values, their predictions, and the predictions' standard deviations.
        name : str, optional
            The curve's label.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        CoverageDisplay
            The drawn display.
        """
        check_consistent_length(y, mean, std)
        errors, spread = np.abs(_vector(y, "y") - _vector(mean, "mean")), _vector(std, "std")
        coverage = np.array([np.mean(errors <= z * spread) for z in norm.ppf(0.5 + LEVELS / 2)])
        return cls(levels=LEVELS.copy(), coverage=coverage, name=name).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the curve, and the diagonal unless the axes have it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        CoverageDisplay
            This display.
        """
        ax = axes_or_new(ax)
        if "ideal" not in (line.get_label() for line in ax.lines):
            ax.plot([0, 1], [0, 1], "k:", label="ideal")
        style = {"marker": ".", "label": self.name, **kwargs}
        (self.line_,) = ax.plot(self.levels, self.coverage, **style)
        ax.set(xlabel="Level of the interval", ylabel="Share of values inside")
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _quantiles(estimator: Any, X: Any, y_known: ArrayLike | None) -> Floats | None:
    """Return the lower and upper ends of the intervals if a transformer skews them, else None."""
    steps = []
    while isinstance(estimator, Pipeline):
        steps += [estimator[:-1]] if len(estimator) > 1 else []
        estimator = estimator[-1]
    if not isinstance(estimator, FFCCRFRegressor) or estimator.transformer is None:
        return None
    for step in steps:
        X = step.transform(X)
    return estimator.predict_quantiles(X, np.r_[1 - LEVELS, 1 + LEVELS] / 2, y_known)


def _vector(values: ArrayLike, name: str) -> Floats:
    return column_or_1d(
        check_array(unmasked(values), dtype=np.float64, ensure_2d=False, input_name=name)
    )
