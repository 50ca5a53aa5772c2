"""Pictures of a fitted model, in the style of scikit-learn's displays. Needs matplotlib."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from ffccrf._estimators.regressor import FFCCRFRegressor
from ffccrf._support.types import Column, Floats
from ffccrf._table.table import Table

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError as error:
    raise ImportError(
        "ffccrf.plotting needs matplotlib. Run 'pip install matplotlib', or install ffccrf with "
        "its 'plot' extra."
    ) from error

__all__ = ["CoverageDisplay", "MapDisplay", "ObjectiveDisplay", "WeightsDisplay"]


class WeightsDisplay:
    """A bar for each base model and kernel.

    Parameters
    ----------
    names : sequence of str
        The base models' names, then the kernels'.
    alpha, beta : array-like
        The weights of the base models and of the kernels.
    shares : array-like
        The share of each name in a prediction.

    Attributes
    ----------
    bars_ : list of matplotlib.patches.Rectangle
        A bar for each name.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        The figure.
    """

    def __init__(
        self, *, names: Sequence[str], alpha: ArrayLike, beta: ArrayLike, shares: ArrayLike
    ) -> None:
        self.names = names
        self.alpha = alpha
        self.beta = beta
        self.shares = shares

    @classmethod
    def from_estimator(
        cls,
        estimator: FFCCRFRegressor,
        *,
        kind: Literal["shares", "weights"] = "shares",
        ax: Axes | None = None,
    ) -> Self:
        """Draw what a model has learned.

        Parameters
        ----------
        estimator : FFCCRFRegressor
            A fitted model; of a pipeline, pass the last step.
        kind : {"shares", "weights"}, default="shares"
            Whether to draw ``shares_``, or ``alpha_`` and ``beta_``. Only the shares of a base
            model and a kernel can be compared.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        WeightsDisplay
            The drawn display.
        """
        _check_model(estimator)
        names, shares = zip(*estimator.shares_.items(), strict=True)
        display = cls(names=names, alpha=estimator.alpha_, beta=estimator.beta_, shares=shares)
        return display.plot(ax, kind=kind)

    def plot(
        self, ax: Axes | None = None, *, kind: Literal["shares", "weights"] = "shares"
    ) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        kind : {"shares", "weights"}, default="shares"
            What the bars' lengths are.

        Returns
        -------
        WeightsDisplay
            This display.
        """
        if kind not in ("shares", "weights"):
            raise ValueError(f"kind={kind!r} is unknown. Use one of ['shares', 'weights'].")
        ax = _axes(ax)
        lengths = np.asarray(self.shares) if kind == "shares" else np.append(self.alpha, self.beta)
        places = np.arange(len(lengths))
        parts = np.split(places, [np.size(self.alpha)])
        self.bars_: list[Any] = []
        for part, label in zip(parts, ("base models (α)", "kernels (β)"), strict=True):
            if len(part):
                self.bars_ += ax.barh(part, lengths[part], label=label)
        ax.set_yticks(places, self.names)
        ax.yaxis.set_inverted(True)
        ax.set_xlabel("Share of a prediction" if kind == "shares" else "Weight")
        if kind == "shares":
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self


class ObjectiveDisplay:
    """The objective at each step of learning.

    Parameters
    ----------
    history : array-like of shape (n_steps + 1,)
        The objective at the start and after each step.
    objective : str
        Its name.

    Attributes
    ----------
    line_ : matplotlib.lines.Line2D
        The curve.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        The figure.
    """

    def __init__(self, *, history: ArrayLike, objective: str) -> None:
        self.history = history
        self.objective = objective

    @classmethod
    def from_estimator(
        cls, estimator: FFCCRFRegressor, *, ax: Axes | None = None, **kwargs: Any
    ) -> Self:
        """Draw a model's ``objective_history_``.

        Parameters
        ----------
        estimator : FFCCRFRegressor
            A fitted model; of a pipeline, pass the last step.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        ObjectiveDisplay
            The drawn display.
        """
        _check_model(estimator)
        display = cls(history=estimator.objective_history_, objective=estimator.objective)
        return display.plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        ObjectiveDisplay
            This display.
        """
        ax = _axes(ax)
        (self.line_,) = ax.plot(self.history, **{"marker": ".", **kwargs})
        ax.set(xlabel="Optimiser step", ylabel=f"{self.objective} (higher is better)")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        self.ax_, self.figure_ = ax, ax.figure
        return self


class CoverageDisplay:
    """The calibration of intervals: the share of values that each holds, against its level.

    A curve below the diagonal means that the intervals are too narrow.

    Parameters
    ----------
    levels : array-like of shape (n_levels,)
        The probabilities of central Gaussian intervals.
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
        mean, std = _predict(estimator, X, y_known)
        if y_known is not None:
            check_consistent_length(y, mean)
            unknown = np.isnan(np.asarray(y_known, dtype=np.float64))
            y, mean, std = np.asarray(y)[unknown], mean[unknown], std[unknown]
        return cls.from_predictions(y, mean, std, name=name, ax=ax, **kwargs)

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
        levels = np.arange(1, 20) / 20
        coverage = np.array([np.mean(errors <= z * spread) for z in norm.ppf(0.5 + levels / 2)])
        return cls(levels=levels, coverage=coverage, name=name).plot(ax, **kwargs)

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
        ax = _axes(ax)
        if "ideal" not in (line.get_label() for line in ax.lines):
            ax.plot([0, 1], [0, 1], "k:", label="ideal")
        style = {"marker": ".", "label": self.name, **kwargs}
        (self.line_,) = ax.plot(self.levels, self.coverage, **style)
        ax.set(xlabel="Level of the interval", ylabel="Share of values inside")
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self


class MapDisplay:
    """Two maps side by side: the prediction and its standard deviation.

    Parameters
    ----------
    mean, std : array-like of shape (n_rows,) or (height, width)
        A value for each point, or two images.
    coordinates : array-like of shape (n_rows, 2), optional
        The points' horizontal and vertical positions. Images have none.

    Attributes
    ----------
    artists_ : list of matplotlib artists
        The two images or collections of points.
    ax_ : list of matplotlib.axes.Axes
        The two axes.
    figure_ : matplotlib.figure.Figure
        The figure.
    """

    def __init__(
        self, *, mean: ArrayLike, std: ArrayLike, coordinates: ArrayLike | None = None
    ) -> None:
        self.mean = mean
        self.std = std
        self.coordinates = coordinates

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        columns: tuple[Column, Column],
        *,
        y_known: ArrayLike | None = None,
        ax: Sequence[Axes] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Predict rows, and draw each as a point.

        Parameters
        ----------
        estimator : estimator
            A fitted model or pipeline whose ``predict`` takes ``return_std``.
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows to predict.
        columns : pair of str or int
            The horizontal and the vertical column, such as longitude and latitude.
        y_known : array-like of shape (n_rows,), optional
            Passed to ``predict``.
        ax : pair of matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``scatter``.

        Returns
        -------
        MapDisplay
            The drawn display.
        """
        table, user = Table(X), "MapDisplay"
        places = np.column_stack([table.numbers(table.position(c, user), user) for c in columns])
        return cls.from_predictions(*_predict(estimator, X, y_known), places, ax=ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        mean: ArrayLike,
        std: ArrayLike,
        coordinates: ArrayLike | None = None,
        *,
        ax: Sequence[Axes] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw given predictions, as points or as images.

        Parameters
        ----------
        mean, std : array-like of shape (n_rows,) or (height, width)
            A value for each point, or two images.
        coordinates : array-like of shape (n_rows, 2), optional
            The points' horizontal and vertical positions. Images have none.
        ax : pair of matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``scatter`` or ``imshow``.

        Returns
        -------
        MapDisplay
            The drawn display.
        """
        return cls(mean=mean, std=std, coordinates=coordinates).plot(ax, **kwargs)

    def plot(self, ax: Sequence[Axes] | None = None, **kwargs: Any) -> Self:
        """Draw the maps, each with a colour bar.

        Parameters
        ----------
        ax : pair of matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's ``scatter`` or ``imshow``.

        Returns
        -------
        MapDisplay
            This display.
        """
        mean, std = np.asarray(self.mean), np.asarray(self.std)
        places = None if self.coordinates is None else np.asarray(self.coordinates)
        fits = (
            mean.ndim == 2 if places is None else mean.ndim == 1 and places.shape == (len(mean), 2)
        )
        if not fits or mean.shape != std.shape:
            raise ValueError(
                "A map needs mean and std as two images of one shape, or as two vectors with "
                "coordinates of shape (n_rows, 2)."
            )
        if ax is None:
            ax = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1]
        if np.shape(np.asarray(ax, dtype=object)) != (2,):
            raise ValueError("A map needs two axes, for the prediction and its deviation.")
        self.artists_: list[Any] = []
        panels = ("Prediction", mean, "viridis"), ("Standard deviation", std, "magma")
        for axes, (title, values, colours) in zip(ax, panels, strict=True):
            style = {"cmap": colours, **kwargs}
            if places is None:
                self.artists_.append(axes.imshow(values, **style))
            else:
                style.setdefault("s", np.clip(30_000 / len(values), 1, 30))
                self.artists_.append(axes.scatter(places[:, 0], places[:, 1], c=values, **style))
            axes.set_title(title)
            axes.figure.colorbar(self.artists_[-1], ax=axes)
        self.ax_, self.figure_ = list(ax), ax[0].figure
        return self


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _check_model(estimator: object) -> None:
    if not isinstance(estimator, FFCCRFRegressor):
        raise TypeError(
            f"This display needs an FFCCRFRegressor, not a {type(estimator).__name__}. Pass a "
            "pipeline's last step, or a search's best_estimator_."
        )
    check_is_fitted(estimator)


def _predict(estimator: Any, X: Any, y_known: ArrayLike | None) -> tuple[Floats, Floats]:
    # Other libraries' models know no y_known.
    known = {} if y_known is None else {"y_known": y_known}
    return estimator.predict(X, return_std=True, **known)


def _vector(values: ArrayLike, name: str) -> Floats:
    return column_or_1d(check_array(values, dtype=np.float64, ensure_2d=False, input_name=name))
