"""What a model is asked about each pixel, as a stack of layers, and their names in the result."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ffccrf._support.types import Floats


def steps_of(model: Any) -> list[Any]:
    """Return a model's transformers and then its estimator, out of any pipeline or search."""
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    if isinstance(model, Pipeline):
        used = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [*used[:-1], *steps_of(used[-1])]
    return steps_of(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


@dataclass(frozen=True)
class Layers:
    """The mean or the class's index, and then any deviation, quantiles or probabilities."""

    steps: list[Any]
    return_std: bool
    quantiles: Floats | None
    return_proba: bool

    def __post_init__(self) -> None:
        if is_classifier(self.estimator) and (self.return_std or self.quantiles is not None):
            raise ValueError(
                "A classifier has no standard deviation or quantiles. Pass return_proba=True."
            )
        if self.return_proba and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"{type(self.estimator).__name__} gives no probabilities. Leave out return_proba; "
                "for a regressor's uncertainty, pass return_std=True or quantiles."
            )

    @property
    def estimator(self) -> Any:
        return self.steps[-1]

    def __len__(self) -> int:
        if self.return_proba:
            return 1 + len(self.estimator.classes_)
        return 1 + self.return_std + (0 if self.quantiles is None else len(self.quantiles))

    def of(self, table: Any) -> Floats:
        """Return the (n_layers, n_rows) values of a table."""
        for transformer in self.steps[:-1]:
            table = transformer.transform(table)
        is_discrete = is_classifier(self.estimator)
        return np.vstack(self._of_classifier(table) if is_discrete else self._of_regressor(table))

    def named(
        self, stack: Any, dims: tuple[Hashable, ...]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the variables of a NumPy or Dask stack, and the coordinates that they add."""
        if is_classifier(self.estimator):
            classes = np.asarray(self.estimator.classes_.tolist())
            variables = {"label": (dims, _labels(stack[0], classes))}
            if not self.return_proba:
                return variables, {}
            return variables | {"probability": (("class", *dims), stack[1:])}, {"class": classes}
        variables = {"mean": (dims, stack[0])}
        if self.return_std:
            variables["std"] = dims, stack[1]
        if self.quantiles is None:
            return variables, {}
        variables["quantiles"] = ("quantile", *dims), stack[-len(self.quantiles) :]
        return variables, {"quantile": self.quantiles}

    def _of_classifier(self, table: Any) -> list[NDArray[Any]]:
        if self.return_proba:
            probabilities = self.estimator.predict_proba(table)
            return [probabilities.argmax(axis=1), probabilities.T]
        classes = self.estimator.classes_
        order = np.argsort(classes)
        return [order[np.searchsorted(classes, self.estimator.predict(table), sorter=order)]]

    def _of_regressor(self, table: Any) -> list[NDArray[Any]]:
        model, quantiles = self.estimator, self.quantiles
        if quantiles is not None and not hasattr(model, "predict_quantiles"):
            mean, std = model.predict(table, return_std=True)
            return [*[mean, std][: 1 + self.return_std], mean + np.outer(ndtri(quantiles), std)]
        layers = (
            model.predict(table, return_std=True) if self.return_std else [model.predict(table)]
        )
        if np.size(layers[0]) != table.shape[0]:
            raise ValueError("The model predicts several outputs. Fit one model for each.")
        layers = [np.ravel(layer) for layer in layers]
        return (
            layers if quantiles is None else [*layers, model.predict_quantiles(table, quantiles).T]
        )


def _labels(places: Any, classes: NDArray[Any]) -> Any:
    """Look classes up, with NaN or an empty string for nodata: those are what a file can hold."""
    is_number = classes.dtype.kind in "fiub"
    options = (
        np.append(classes.astype(float), np.nan)
        if is_number
        else np.append(classes.astype(str), "")
    )
    codes = np.where(np.isnan(places), len(classes), places).astype(np.intp)
    if isinstance(codes, np.ndarray):
        return options[codes]
    return codes.map_blocks(options.take, meta=options[:0].reshape((0,) * codes.ndim))
