"""What a model learned, and how."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ffccrf._estimators.classifier import FFCCRFClassifier
from ffccrf._estimators.regressor import FFCCRFRegressor
from ffccrf.plotting._common import axes_or_new

Model = FFCCRFRegressor | FFCCRFClassifier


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
        estimator: Model,
        *,
        kind: Literal["shares", "weights"] = "shares",
        ax: Axes | None = None,
    ) -> Self:
        """Draw what a model has learned.

        Parameters
        ----------
        estimator : FFCCRFRegressor or FFCCRFClassifier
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
        ax = axes_or_new(ax)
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
        if not hasattr(estimator, "objective_history_"):
            raise TypeError(f"{type(estimator).__name__} keeps only its last objective_value_.")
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
        ax = axes_or_new(ax)
        (self.line_,) = ax.plot(self.history, **{"marker": ".", **kwargs})
        ax.set(xlabel="Optimiser step", ylabel=f"{self.objective} (higher is better)")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _check_model(estimator: object) -> None:
    if not isinstance(estimator, Model):
        raise TypeError(
            "This display needs an FFCCRFRegressor or FFCCRFClassifier, not a "
            f"{type(estimator).__name__}. Pass a pipeline's last step, or a search's "
            "best_estimator_."
        )
    check_is_fitted(estimator)
