"""A prediction and its uncertainty, side by side."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import ArrayLike

from ffccrf._support.types import Column
from ffccrf._table.columns import unmasked
from ffccrf.plotting._common import known_labels
from ffccrf.plotting._panels import draw_panel, read_places

# These set a scale in the prediction's units, which would hide the second panel.
SCALE_KEYWORDS = ("vmin", "vmax", "norm")


class MapDisplay:
    """Two maps side by side: the prediction and its standard deviation.

    For classes they show the most probable class and its probability.

    Parameters
    ----------
    mean, std : array-like of shape (n_rows,) or (height, width)
        A value for each point, or two images.
    coordinates : array-like of shape (n_rows, 2), GeoSeries or GeoDataFrame, optional
        The rows' horizontal and vertical positions, or their shapes. Images have none.
    classes : array-like of shape (n_classes,), optional
        If given, `mean` holds positions in `classes`, and `std` their probabilities.

    Attributes
    ----------
    artists_ : list of matplotlib artists
        The two images or collections of points or shapes.
    ax_ : list of matplotlib.axes.Axes
        The two axes.
    figure_ : matplotlib.figure.Figure
        The figure.
    """

    def __init__(
        self,
        *,
        mean: ArrayLike,
        std: ArrayLike,
        coordinates: Any = None,
        classes: ArrayLike | None = None,
    ) -> None:
        self.mean = mean
        self.std = std
        self.coordinates = coordinates
        self.classes = classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        columns: tuple[Column, Column] | None = None,
        *,
        y_known: ArrayLike | None = None,
        ax: Sequence[Axes] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Predict rows, and draw each as a point or as its shape.

        Parameters
        ----------
        estimator : estimator
            A fitted model or pipeline whose ``predict`` takes ``return_std``, or a classifier.
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows to predict.
        columns : pair of str or int, optional
            The horizontal and the vertical column, such as longitude and latitude, or a date and
            a depth. By default a GeoDataFrame's geometry is drawn.
        y_known : array-like of shape (n_rows,), optional
            Passed to ``predict``.
        ax : pair of matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            As in `plot`.

        Returns
        -------
        MapDisplay
            The drawn display.
        """
        places, known = read_places(X, columns), known_labels(y_known)
        if hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(X, **known)
            best, probability = probabilities.argmax(axis=1), probabilities.max(axis=1)
            display = cls(
                mean=best, std=probability, coordinates=places, classes=estimator.classes_
            )
        else:
            mean, std = estimator.predict(X, return_std=True, **known)
            display = cls(mean=mean, std=std, coordinates=places)
        display.plot(ax, **kwargs)
        if columns is not None and all(isinstance(column, str) for column in columns):
            for axes in display.ax_:
                axes.set(xlabel=columns[0], ylabel=columns[1])
        return display

    @classmethod
    def from_predictions(
        cls,
        mean: ArrayLike,
        std: ArrayLike,
        coordinates: Any = None,
        *,
        ax: Sequence[Axes] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw given predictions, as points or as images.

        Parameters
        ----------
        mean, std : array-like of shape (n_rows,) or (height, width)
            A value for each point, or two images.
        coordinates : array-like of shape (n_rows, 2), GeoSeries or GeoDataFrame, optional
            The rows' horizontal and vertical positions, or their shapes. Images have none.
        ax : pair of matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        **kwargs : dict
            As in `plot`.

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
            Passed to matplotlib's ``scatter`` or ``imshow``, or for shapes to geopandas' ``plot``.
            ``vmin``, ``vmax`` and ``norm`` go to the prediction's panel alone.

        Returns
        -------
        MapDisplay
            This display.
        """
        mean, std, places = (
            np.asarray(unmasked(self.mean)),
            np.asarray(unmasked(self.std)),
            self.coordinates,
        )
        if hasattr(places, "geom_type"):
            places = places.geometry
            fits = mean.shape == places.shape
        else:
            fits = mean.ndim == 2 if places is None else np.shape(places) == (*mean.shape, 2)
            fits &= places is None or mean.ndim == 1
        if not fits or mean.shape != std.shape:
            raise ValueError(
                "A map needs mean and std as two images of one shape, or as two vectors with "
                "coordinates of shape (n_rows, 2) or a geometry for each row."
            )
        if ax is None:
            ax = plt.subplots(1, 2, figsize=(10, 4), layout="compressed")[1]
        if np.shape(np.asarray(ax, dtype=object)) != (2,):
            raise ValueError("A map needs two axes, for the prediction and its deviation.")
        titles, first = ("Prediction", "Standard deviation"), {"cmap": "viridis", **kwargs}
        second = {"cmap": "magma"} | {k: v for k, v in kwargs.items() if k not in SCALE_KEYWORDS}
        if self.classes is not None:
            titles, count = ("Most probable class", "Its probability"), np.size(self.classes)
            first |= {"cmap": _class_colors(kwargs.get("cmap"), count)}
            first |= {"vmin": -0.5, "vmax": count - 0.5}
            second |= {"cmap": "magma", "vmin": 1 / max(count, 2), "vmax": 1}
        self.artists_: list[Any] = []
        for axes, title, values, style in zip(
            ax, titles, (mean, std), (first, second), strict=True
        ):
            self.artists_.append(draw_panel(axes, values, places, style))
            axes.set_title(title)
            bar = axes.figure.colorbar(self.artists_[-1], ax=axes)
            if self.classes is not None and style is first:
                bar.set_ticks(range(count), labels=list(map(str, np.ravel(self.classes))))
        self.ax_, self.figure_ = list(ax), ax[0].figure
        return self


def _class_colors(cmap: Any, count: int) -> ListedColormap:
    colors = plt.get_cmap(cmap or ("tab10" if count <= 10 else "tab20" if count <= 20 else "turbo"))
    is_palette = count <= colors.N <= 20
    return ListedColormap(colors(np.arange(count) if is_palette else np.linspace(0, 1, count)))
